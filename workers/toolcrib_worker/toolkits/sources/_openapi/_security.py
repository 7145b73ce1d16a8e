"""Where an operation's credentials go, and so which names a caller may not use."""

import contextlib
import re
from collections.abc import Iterator
from typing import Any, NamedTuple
from urllib.parse import parse_qs, urlsplit

from toolcrib_worker.toolkits.sources._importing import Unimportable
from toolcrib_worker.toolkits.sources._openapi._document import Document
from toolcrib_worker.toolkits.sources._openapi._operations import Operation
from toolcrib_worker.toolkits.sources._openapi._toolkit import OpenapiSettings
from toolcrib_worker.toolkits.sources._openapi._values import listed, mapping, text, word
from toolcrib_worker.toolkits.sources._settings import Auth
from toolcrib_worker.toolkits.sources._upstream import Upstream

Place = tuple[str, str]
"""A location, and a name in it."""

_BEARER, _OAUTH = ("bearer", ""), ("oauth", "")
"""A key goes as a bearer token, but for OAuth only if the document has no place for keys."""
_TRANSPORT_HEADERS = (
    *("accept-encoding", "connection", "content-length", "expect", "host", "keep-alive", "te"),
    *("proxy-authorization", "trailer", "transfer-encoding", "upgrade"),
)
_OWN_HEADERS = ("accept", "authorization", "content-type", "cookie")
_METHOD_OVERRIDES = ("x-http-method", "x-http-method-override", "x-method-override")
_CREDENTIAL_NAME = re.compile(r"(x[-_])?((api|auth)[-_]?)?(key|token)", re.IGNORECASE)
_CREDENTIAL_NOTE = re.compile(r"(your |the )?(authentication|authorization) (key|token)", re.I)


def folded(location: str, name: str) -> Place:
    """A place as the least exacting server reads it."""
    return location, name.partition("[")[0].strip().lower().replace("_", "-")


class Access(NamedTuple):
    upstream: Upstream
    reserved: frozenset[Place]
    """What no argument may set, `folded`."""


class Security:
    def __init__(self, document: Document, settings: OpenapiSettings, upstream: Upstream) -> None:
        self._root = document.root
        self._settings = settings
        self._upstream = upstream
        self._places = dict(_places(document))
        self._fixed = {
            *(folded("header", name) for name in settings.headers),
            *(folded("query", name) for name in settings.query),
        }
        self._known: dict[tuple[Place | None, bool], Access] = {}
        self.missing: set[Place] = set()
        """Keys that must go with those that the settings have."""

    def of(self, operation: Operation) -> Access:
        key = (self._place(operation), operation.safe)
        if key not in self._known:
            self._known[key] = self._access(*key)
        self.missing |= self._lacking(operation, key[0] or self._settings.auth.place)
        return self._known[key]

    def _lacking(self, operation: Operation, main: Place | None) -> set[Place]:
        """What is lacking of the requirement that the settings come nearest to, if any."""
        settings = self._settings
        in_url = parse_qs(urlsplit(settings.base_url or "").query)
        given = [("query", name) for name in in_url] + ([main] if main else [])
        have = self._fixed | {folded(*place) for place in given}
        if settings.auth.type != "none" and not (main and main[1]):
            have |= {_BEARER, _OAUTH}
        gaps = []
        for requirement in listed(operation.own.get("security") or self._root.get("security")):
            places = {self._places.get(name, _BEARER) for name in mapping(requirement)}
            if (gap := {place for place in places if folded(*place) not in have}) != places:
                has_cookies = ("header", "cookie") in have
                gaps.append({p for p in gap if p[1] and not (p[0] == "cookie" and has_cookies)})
        return min(gaps, key=len, default=set())

    def provides(self, parameter: dict[str, Any]) -> bool:
        """Whether `auth` stands in for it. Slack, for one, declares its token as a parameter."""
        return bool(
            self._settings.auth.type != "none"
            and _CREDENTIAL_NAME.fullmatch(text(parameter.get("name")))
            and _CREDENTIAL_NOTE.match(text(parameter.get("description")))
        )

    def _place(self, operation: Operation) -> Place | None:
        """Where the document wants the API key, as far as the settings leave that open."""
        auth = self._settings.auth
        if auth.type != "api_key":
            return None
        required = listed(operation.own.get("security") or self._root.get("security"))
        names = [name for requirement in required for name in mapping(requirement)]
        fitting = (
            (place == _OAUTH, name not in names, place == _BEARER, at, place)
            for at, name in enumerate((*names, *self._places))
            if (place := self._places.get(name))
            and auth.location in (None, place[0])
            and word(auth.name) in ("", word(place[1]))
            and (auth.name or folded(*place) not in self._fixed)
        )
        return min(fitting, default=(None,))[-1]

    def _access(self, place: Place | None, safe: bool) -> Access:
        settings, upstream = self._settings, self._upstream
        auth = settings.auth
        if place:
            named = {"key": auth.key, "location": place[0], "name": auth.name or place[1]}
            auth = Auth.model_validate(named if place[1] else {"token": auth.key})
            upstream = Upstream(settings.model_copy(update={"auth": auth}), upstream.client)
        headers = [*_TRANSPORT_HEADERS, *_OWN_HEADERS]
        reserved = [*self._fixed, *(("header", name) for name in headers)]
        if safe:
            reserved += [*(("header", name) for name in _METHOD_OVERRIDES), ("query", "_method")]
        if auth.type != "none":
            reserved += [
                *self._places.values(),
                ("query", "access_token"),
                ("query", "oauth_token"),
            ]
        if auth.place:
            reserved.append(auth.place)
        return Access(upstream, frozenset(folded(*each) for each in reserved))


def _places(document: Document) -> Iterator[tuple[str, Place]]:
    root = document.root
    schemes: Any = mapping(root.get("components")).get("securitySchemes")
    for title, given in mapping(schemes or root.get("securityDefinitions")).items():
        with contextlib.suppress(Unimportable, ValueError):
            scheme = document.resolved(given)
            kind = word(scheme.get("type"))
            if kind == "apikey":
                location, name = word(scheme.get("in")) or "header", text(scheme.get("name"))
                Auth.model_validate({"key": "", "location": location, "name": name})
                if word(name) not in _TRANSPORT_HEADERS:
                    yield title, (location, name)
            elif kind in ("oauth2", "openidconnect"):
                yield title, _OAUTH
            elif word(scheme.get("scheme")) == "bearer":
                yield title, _BEARER
