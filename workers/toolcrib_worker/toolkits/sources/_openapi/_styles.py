"""Values as text, in the styles that OpenAPI takes from RFC 6570."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any
from urllib.parse import quote

from toolcrib_worker import to_json
from toolcrib_worker.toolkits.sources._openapi._values import flag, word

Escape = Callable[[str], str]

escape_all: Escape = partial(quote, safe="")
_escape_few: Escape = partial(quote, safe=":/?@!$'()*,=[]")
"""For `allowReserved`. What would end the value, or read as a space, is still escaped."""

_DELIMITERS = {
    **dict.fromkeys(("ssv", "spacedelimited"), " "),
    **dict.fromkeys(("pipes", "pipedelimited"), "|"),
    "tsv": "\t",
}


@dataclass(frozen=True)
class Style:
    kind: str = "form"
    """Or `simple`, `label`, `matrix`, `deepobject`, or `json` for a value that is sent as that."""
    explode: bool = True
    delimiter: str = ","
    allows_reserved: bool = False

    @classmethod
    def read(cls, said: dict[str, Any], default: str, *, is_swagger: bool) -> "Style":
        """From a parameter, or from the encoding of a form's field."""
        kind = word(said.get("style")) or default
        layout = word(said.get("collectionFormat"))
        if (explode := flag(said.get("explode"))) is None:
            explode = layout == "multi" if is_swagger or layout else kind == "form"
        reserved = bool(flag(said.get("allowReserved")))
        return cls(kind, explode, _DELIMITERS.get(layout or kind, ","), reserved)

    def expand(self, name: str, value: Any, escape: Escape) -> str:
        """For a path or a header."""
        if self.kind == "matrix":
            found = self.pairs(name, value, escape) or [(name, "")]
            return "".join(f";{escape(key)}={item}".removesuffix("=") for key, item in found)
        start = "." if self.kind == "label" else ""
        if self.kind == "json" or not (self.explode and isinstance(value, dict | list)):
            return start + self._joined(value, escape)
        if isinstance(value, list):
            items = [escape(as_text(item)) for item in value]
        else:
            items = [f"{escape(key)}={escape(as_text(item))}" for key, item in value.items()]
        return start + (start or ",").join(items)

    def pairs(self, name: str, value: Any, escape: Escape) -> list[tuple[str, str]]:
        """For a query, a form or cookies. Only the values are escaped."""
        if self.kind == "deepobject":
            return [(key, escape(as_text(item))) for key, item in _bracketed(name, value)]
        if self.kind == "json" or not (self.explode and isinstance(value, dict | list)):
            return [(name, self._joined(value, escape))]
        members = value if isinstance(value, dict) else {name: value}
        return [
            (key, escape(as_text(item)))
            for key, member in members.items()
            if member is not None
            for item in (member if isinstance(member, list) else [member])
        ]

    def query_pairs(self, name: str, value: Any) -> list[tuple[str, str]]:
        return self.pairs(name, value, _escape_few if self.allows_reserved else escape_all)

    def _joined(self, value: Any, escape: Escape) -> str:
        if self.kind == "json":
            return escape(to_json(value))
        if isinstance(value, dict):
            value = [item for pair in value.items() for item in pair]
        items = value if isinstance(value, list) else [value]
        delimiter = "," if self.delimiter == "," else escape(self.delimiter)
        return delimiter.join(escape(as_text(item)) for item in items)


def as_text(value: Any) -> str:
    """Numbers keep their digits, and what is nested deeper than a style can say is JSON."""
    return value if isinstance(value, str) else "" if value is None else to_json(value)


def query_text(pairs: list[tuple[str, str]]) -> str:
    # Some OData servers do not know `%24filter` for `$filter`.
    return "&".join(f"{quote(key, safe='$')}={value}" for key, value in pairs)


def _bracketed(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """The standard stops at one level. Below it, this is what Rails, PHP and Express read."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _bracketed(f"{name}[{key}]", item)
    elif isinstance(value, list):
        numbered = any(isinstance(item, dict | list) for item in value)
        for at, item in enumerate(value):
            yield from _bracketed(f"{name}[{at if numbered else ''}]", item)
    else:
        yield name, value
