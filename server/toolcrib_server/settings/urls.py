"""URLs in the settings."""

from urllib.parse import urlsplit

from toolcrib._protocol.channel import is_local


def check_url(text: str) -> str:
    """For an address that credentials are sent to, or keys are trusted from."""
    parts = urlsplit(text)
    if parts.scheme != "https" and not (
        parts.scheme == "http" and is_local(f"[{parts.hostname}]:0")
    ):
        raise ValueError("must be an https:// URL, or http:// on this machine")
    return text


def check_endpoint(text: str) -> str:
    parts = urlsplit(check_url(text))
    if not parts.hostname or parts.port == 0 or "@" in parts.netloc or "#" in text:
        raise ValueError("must name a host, and have no user name or fragment")
    if not (text.isascii() and text.isprintable()) or " " in text:
        raise ValueError("must be ASCII without spaces. Percent-encode the rest")
    return text


def check_base_url(text: str) -> str:
    """For an address that paths are appended to."""
    if "?" in check_endpoint(text):
        raise ValueError("must have no query")
    return text.rstrip("/")
