"""What an upstream answered. No header, however malformed, keeps it from being read."""

import contextlib
import email.message
import email.utils
import re
from dataclasses import dataclass
from functools import cached_property

import httpx2

from toolcrib_worker import TextEncoding, detect_encoding
from toolcrib_worker.toolkits.sources._credentials import Stamp

_UNPRINTABLE = re.compile(r"[^ -~\xa0-\ud7ff]")


@dataclass
class Reply:
    url: httpx2.URL
    """What answered, after any redirects."""
    status: int
    headers: httpx2.Headers
    body: bytes
    truncated: bool
    stamp: Stamp
    """What the request carried. Pass an error's text through its `scrub`."""

    @property
    def charset(self) -> str:
        return self._parameter("content-type", "charset")

    @property
    def filename(self) -> str:
        named = self._parameter("content-disposition", "filename")
        return named or self._parameter("content-type", "name")

    @cached_property
    def encoding(self) -> TextEncoding | None:
        """Servers mislabel UTF-8, so the charset counts where the bytes leave a doubt."""
        found = detect_encoding(self.body)
        if found is None or found.guessed:
            is_json = "json" in self.headers.get("content-type", "").lower()
            declared = self.charset or ("utf-8" if is_json else "")
            with contextlib.suppress(ValueError):
                return TextEncoding(TextEncoding.named(declared).name)
        return found

    def text(self) -> str | None:
        """None if the body is not text in its `encoding`."""
        with contextlib.suppress(UnicodeError):
            if self.encoding:
                return self.encoding.decode(self.body, final=not self.truncated)
        return None

    def _parameter(self, header: str, name: str) -> str:
        about = email.message.Message()
        about[header] = _UNPRINTABLE.sub("", self.headers.get(header, ""))
        try:
            return email.utils.collapse_rfc2231_value(about.get_param(name, "", header)).strip()
        except (TypeError, ValueError):  # What the library raises for a malformed `name*=`.
            return ""
