"""What an upstream answered. No header, however malformed, keeps it from being read."""

import codecs
import contextlib
import email.message
import email.utils
import re
from dataclasses import dataclass

import httpx2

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

    def text(self) -> str | None:
        """None if the body is neither in the encoding that it names nor in UTF-8."""
        is_wide = self.body.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        for encoding in ("utf-16" if is_wide else self.charset or "utf-8", "utf-8"):
            with contextlib.suppress(LookupError, ValueError):
                " ".encode(encoding)  # It refuses the codecs that are not for text, such as zlib.
                decoder = codecs.getincrementaldecoder(encoding)()
                return decoder.decode(self.body, final=not self.truncated).removeprefix("\ufeff")
        return None

    def _parameter(self, header: str, name: str) -> str:
        about = email.message.Message()
        about[header] = _UNPRINTABLE.sub("", self.headers.get(header, ""))
        try:
            return email.utils.collapse_rfc2231_value(about.get_param(name, "", header)).strip()
        except (TypeError, ValueError):  # What the library raises for a malformed `name*=`.
            return ""
