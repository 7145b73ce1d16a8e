"""The toolkit's settings, and the URLs that stand for them."""

import re
from typing import Any

from pydantic import Field

from toolcrib_worker.toolkits.sql._connecting import bad_url, split_credentials, tidy_url, unescape
from toolcrib_worker.toolkits.sql._settings import ServerAddress, SqlConfig

_FORMS = "Write mysql://user:password@host:3306/database."
_SCHEME = re.compile(r"(?:jdbc:)?(?:mysql2?|mariadb|trilogy)(?:\+\w+)?://", re.IGNORECASE)
_QUERY = re.compile(r"\?(?=(?:[\w.-]+=[^&@]*(?:&|\Z))+\Z|(?:[\w.-]+=[^&@]*&)*(?:user|password)=)")
"""Otherwise a `?` may be part of a password."""
_ADDRESS = re.compile(
    r"(?:tcp\()?(?P<host>\[[^\]]+\]|[^:/?()]*)(?::(?P<port>[0-9]{1,5}))?\)?"
    r"(?:/(?P<database>[^?]*))?(?:\?(?P<query>.*))?",
    re.DOTALL,
)
_PARAMETERS = {
    **dict.fromkeys(["user", "username"], "username"),
    **dict.fromkeys(["socket", "unixsocket", "socketpath"], "host"),
    **dict.fromkeys(["sslca", "sslrootcert"], "ssl_root_cert"),
    **dict.fromkeys(["ssl", "tls", "usessl", "sslaccept", "sslmode"], "ssl_mode"),
    "password": "password",
}
"""In lower case and without `_` or `-`. Any other is for another client, and is ignored."""
_SSL_MODES = {
    **dict.fromkeys(["true", "1", "strict", "verify-identity"], "verify-full"),
    **dict.fromkeys(["false", "0", "disabled"], "disable"),
    **dict.fromkeys(["required", "skip-verify", "accept-invalid-certs"], "require"),
    "preferred": "prefer",
    '{"rejectunauthorized":true}': "verify-full",
    '{"rejectunauthorized":false}': "require",
}


class MysqlConfig(SqlConfig, ServerAddress):
    """Give host, database, username and password, or a url in their place."""

    port: int = Field(3306, ge=1, le=65535, description="The server's port.")

    @classmethod
    def from_url(cls, url: str, given: dict[str, Any]) -> dict[str, Any]:
        url = tidy_url(url, _FORMS)
        scheme = _SCHEME.match(url)
        credentials, rest = split_credentials(url[scheme.end() if scheme else 0 :], _QUERY)
        address = _ADDRESS.fullmatch(rest)
        if not (address and (scheme or rest.startswith("tcp("))):  # The second is Go's form.
            raise bad_url(f"The url cannot be read. {_FORMS}")
        found = {"username": credentials.get("user"), "password": credentials.get("password")}
        found |= {part: unescape(address[part] or "") for part in ("host", "port", "database")}
        pairs = [pair.partition("=") for pair in (address["query"] or "").split("&")]
        # `ssl=true` says less than a mode beside it, so the mode is read last.
        for key, _, value in sorted(pairs, key=lambda pair: "mode" in pair[0].lower()):
            if setting := _PARAMETERS.get(re.sub("[_-]", "", key.lower())):
                found[setting] = unescape(value)
        if mode := (found.get("ssl_mode") or "").lower().replace("_", "-"):
            found["ssl_mode"] = _SSL_MODES.get(mode, mode)
        return {name: value for name, value in found.items() if value}
