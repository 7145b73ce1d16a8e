"""The headers in which a stateless HTTP request repeats parts of its body. Stdio has none."""

import base64
import re
from collections.abc import Iterator
from typing import Any

from toolcrib._formats.jsonrpc import Message, member

_NAMED_BY = {"tools/call": "name", "prompts/get": "name", "resources/read": "uri"}
_MARK = "x-mcp-header"
_PLAIN = re.compile(r"(?!=\?base64\?.*\?=$)([!-~]([ -~]*[!-~])?)?")
_TOKEN = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")


def header_value(text: str) -> str:
    if _PLAIN.fullmatch(text):
        return text
    return f"=?base64?{base64.b64encode(text.encode(errors='replace')).decode()}?="


class RoutingHeaders:
    def __init__(self) -> None:
        self._marked: dict[str, list[tuple[str, tuple[str, ...]]]] = {}
        """For each tool, the headers that its schema asks for, with their arguments' paths."""

    def learn(self, listing: Message) -> None:
        """Take note of an answer to `tools/list`."""
        for tool in member(listing.body, "result", "tools") or ():
            self._marked[member(tool, "name")] = list(_marks(member(tool, "inputSchema"), ()))

    def of(self, request: Message) -> dict[str, str]:
        values = {"mcp-protocol-version": request.revision, "mcp-method": request.method}
        name = request.param(key) if (key := _NAMED_BY.get(request.method)) else None
        if isinstance(name, str):
            values["mcp-name"] = name
            for header, path in (
                self._marked.get(name, ()) if request.method == "tools/call" else ()
            ):
                value = request.param("arguments", *path)
                if isinstance(value, str | int | float):
                    shown = str(value).lower() if isinstance(value, bool) else str(value)
                    values[f"mcp-param-{header}"] = shown
        return {header: header_value(value) for header, value in values.items()}


def _marks(schema: Any, path: tuple[str, ...]) -> Iterator[tuple[str, tuple[str, ...]]]:
    if isinstance(header := member(schema, _MARK), str) and _TOKEN.fullmatch(header):
        yield header, path
    if isinstance(properties := member(schema, "properties"), dict):
        for name, inner in properties.items():
            yield from _marks(inner, (*path, name))
