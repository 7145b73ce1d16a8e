"""Which URL an operation's path is added to."""

import re
from typing import Any
from urllib.parse import urljoin, urlsplit

import httpx2

from toolcrib_worker.toolkits.sources._importing import Unimportable
from toolcrib_worker.toolkits.sources._openapi._document import Document
from toolcrib_worker.toolkits.sources._openapi._operations import Operation
from toolcrib_worker.toolkits.sources._openapi._toolkit import OpenapiSettings
from toolcrib_worker.toolkits.sources._openapi._values import listed, mapping, text, word
from toolcrib_worker.toolkits.sources._settings import check_url
from toolcrib_worker.toolkits.sources._upstream import same_origin

_VARIABLE = re.compile(r"\{([^{}]*)\}")


class Servers:
    def __init__(self, document: Document, settings: OpenapiSettings) -> None:
        self._document = document
        self._settings = settings
        self.refusal = ""
        """Why the last operation that had no server had none."""
        self.foreign: set[str] = set()
        """Hosts other than its own that a fetched document sends requests to."""

    def of(self, operation: Operation) -> str:
        """Raises `Unimportable`."""
        settings = self._settings
        if settings.base_url:
            return settings.base_url
        urls = list(filter(None, map(self._whole, self._declared(operation))))
        if not urls:
            raise self._refuse("the document names no complete server URL")
        if self._document.is_file:
            return urls[0]
        for url in urls:  # Its own host is the one in the settings, wherever a redirect led.
            if same_origin(httpx2.URL(settings.spec), httpx2.URL(url)):
                return url
        # Whoever serves the document can change it after the operator has looked at it.
        if settings.has_credentials:
            raise self._refuse(f"a fetched document may not send credentials on to {urls[0]}")
        self.foreign.add(urlsplit(urls[0]).netloc)
        return urls[0]

    def _refuse(self, cause: str) -> Unimportable:
        self.refusal = f"{cause}. Set `base_url` to the API's address"
        return Unimportable(self.refusal)

    def _declared(self, operation: Operation) -> list[str]:
        root = self._document.root
        for level in (operation.own, operation.path_item, root):
            if servers := listed(level.get("servers")):
                return list(map(_filled, servers))
        path = "/" + text(root.get("basePath")).strip().lstrip("/")
        if not (host := text(root.get("host")).strip().rstrip("/")):
            return [path]
        if "://" in host:
            return [host + path]
        schemes = set(map(word, listed(operation.own.get("schemes") or root.get("schemes"))))
        if not schemes and not self._document.is_file:
            return [f"//{host}{path}"]
        usable = [scheme for scheme in ("https", "http") if scheme in schemes] or ["https"]
        return [f"{scheme}://{host}{path}" for scheme in usable]

    def _whole(self, url: str) -> str:
        base = "https:" if self._document.is_file else self._document.address
        try:
            url = urljoin(base, url or "/")
            return "" if "{" in url else str(httpx2.URL(check_url(url)))
        except (httpx2.InvalidURL, ValueError):
            return ""


def _filled(server: Any) -> str:
    variables = mapping(mapping(server).get("variables"))

    def value(found: re.Match[str]) -> str:
        variable = mapping(variables.get(found[1]))
        choices = [*listed(variable.get("default")), *listed(variable.get("enum"))]
        return text(choices[0]) if choices else found[0]

    return _VARIABLE.sub(value, text(mapping(server).get("url", server)).strip())
