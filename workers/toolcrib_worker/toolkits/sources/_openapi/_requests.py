"""A call's arguments as an HTTP request."""

import re
from dataclasses import dataclass
from functools import partial
from typing import Any
from urllib.parse import quote, urlsplit

import httpx2

from toolcrib_worker.toolkits.sources._openapi._bodies import Media
from toolcrib_worker.toolkits.sources._openapi._encoding import encode
from toolcrib_worker.toolkits.sources._openapi._parameters import Parameter
from toolcrib_worker.toolkits.sources._openapi._responses import ExpectedReply
from toolcrib_worker.toolkits.sources._openapi._routes import Route, Routes, invalid
from toolcrib_worker.toolkits.sources._openapi._security import Place, folded
from toolcrib_worker.toolkits.sources._openapi._styles import escape_all, query_text

_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
_escape_cookie = partial(quote, safe="!#$&'()*+/:<=>?@[]^`{|}~")
"""Servers disagree on whether to decode a cookie, so only what must be escaped is."""


@dataclass
class Plan:
    """All that a call needs to know of its operation."""

    server: str
    route: Route
    routes: Routes
    parameters: list[Parameter]
    fixed_query: list[str]
    reserved: frozenset[Place]
    media: list[Media]
    expected: ExpectedReply

    def request(self, arguments: dict[str, Any]) -> httpx2.Request:
        """Raises `ToolError`."""
        accept = arguments.get(self.expected.argument) or self.expected.accept
        headers, content = {"accept": accept} | self._headers(arguments), None
        if self.media and "body" in arguments:
            wanted = arguments.get("content_type")
            media = next((one for one in self.media if one.type == wanted), self.media[0])
            headers["content-type"], content = encode(media, arguments["body"])
        server = urlsplit(self.server)
        path = server.path.rstrip("/") + self.route.fill(self._path(arguments), self.routes)
        query = [*self.fixed_query, query_text(self._pairs("query", arguments))]
        url = server._replace(path=path, query="&".join(filter(None, query)), fragment="").geturl()
        raw = [(name.encode(), value.encode()) for name, value in headers.items()]
        try:
            return httpx2.Request(self.route.method, url, headers=raw, content=content)
        except httpx2.InvalidURL as error:
            raise invalid("the path and query", f"they make no URL ({error})") from None

    def _given(self, location: str, arguments: dict[str, Any]) -> list[tuple[Parameter, Any]]:
        return [
            (parameter, value)
            for parameter in self.parameters
            if parameter.location == location
            and (value := arguments.get(parameter.argument, parameter.default)) is not None
        ]

    def _path(self, arguments: dict[str, Any]) -> dict[str, tuple[str, str]]:
        values = {}
        for parameter in self.parameters:
            if parameter.location == "path":
                value, escape = arguments[parameter.argument], escape_all
                if parameter.spans_segments and isinstance(value, str):
                    value, escape = value.removeprefix("/"), partial(quote, safe="/:@")
                text = parameter.style.expand(parameter.name, value, escape)
                values[parameter.name] = parameter.argument, text
        return values

    def _pairs(self, location: str, arguments: dict[str, Any]) -> list[tuple[str, str]]:
        pairs = []
        for parameter, value in self._given(location, arguments):
            if location == "query":
                pairs += parameter.style.query_pairs(parameter.name, value)
            else:
                pairs += parameter.style.pairs(parameter.name, value, _escape_cookie)
        # The members of an exploded object have names that the caller picks.
        return [(key, text) for key, text in pairs if folded(location, key) not in self.reserved]

    def _headers(self, arguments: dict[str, Any]) -> dict[str, str]:
        headers = {}
        for parameter, value in self._given("header", arguments):
            text = parameter.style.expand(parameter.name, value, str)
            if _CONTROL.search(text):
                raise invalid(parameter.argument, "a header cannot hold a control character")
            headers[parameter.name] = text.strip(" \t")
        if cookies := self._pairs("cookie", arguments):
            headers["cookie"] = "; ".join(f"{escape_all(key)}={text}" for key, text in cookies)
        return headers
