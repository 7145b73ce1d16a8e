"""An OpenAPI document, and the other files that its references lead to."""

import re
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urldefrag, urljoin, urlsplit

import httpx2

from toolcrib_worker import ConfigError, follow_ref
from toolcrib_worker.toolkits.sources._documents import MAX_DOCUMENT_BYTES, SourceText
from toolcrib_worker.toolkits.sources._importing import Unimportable
from toolcrib_worker.toolkits.sources._openapi._parser import parse
from toolcrib_worker.toolkits.sources._openapi._toolkit import OpenapiSettings
from toolcrib_worker.toolkits.sources._openapi._values import mapping, text
from toolcrib_worker.toolkits.sources._settings import MIB
from toolcrib_worker.toolkits.sources._upstream import same_origin

MAX_FILES = 5000

_MAX_HOPS = 50
_VERSION = re.compile(r"\s*v?([23])(?:\.(\d))?(?!\d)")


class Document:
    def __init__(self, settings: OpenapiSettings, read: Callable[[str], SourceText]) -> None:
        """`read` gives the text at a path or a URL. Raises `Unimportable`."""
        spec, self._folder = settings.spec, settings.spec_folder
        self.is_file = spec.startswith("/")
        self._given = Path(spec).as_uri() if self.is_file else urldefrag(spec).url
        self._read: Callable[[str], SourceText] | None = read
        self.repeated_keys: dict[str, None] = {}
        content, self.address = read(spec)
        if content.lstrip().startswith("<"):
            raise Unimportable("it is HTML or XML. Name the JSON or YAML file that the page shows")
        self.root = mapping(parse(content, self.repeated_keys.setdefault))
        self.version = _version(self.root)
        self._chars = len(content)
        self._files: dict[str, Any] = dict.fromkeys(("", self._given, self.address), self.root)
        self._followed: dict[str, Any] = {}

    @property
    def is_swagger(self) -> bool:
        return self.version < (3, 0)

    @cached_property
    def named_schemas(self) -> dict[str, Any]:
        named = mapping(self.root.get("components")).get("schemas")
        return mapping(self.root.get("definitions")) | mapping(named)

    def close(self) -> None:
        """From now on, no further file is read."""
        self._read = None

    def resolved(self, value: Any) -> dict[str, Any]:
        """An object other than a schema. What is said beside a `$ref` wins."""
        found, beside = mapping(value), dict[str, Any]()
        for _ in range(_MAX_HOPS):
            if not isinstance(reference := found.get("$ref"), str):
                return found | beside if beside else found
            beside = {key: item for key, item in found.items() if key != "$ref"} | beside
            found = mapping(self.follow(reference))
        raise Unimportable(f'the reference "{reference}" leads round in a circle')

    def follow(self, reference: str) -> Any:
        """What a `$ref` points at. Raises `Unimportable`."""
        if reference not in self._followed:
            self._followed[reference] = self._find(reference)
        return self._followed[reference]

    def _find(self, reference: str) -> Any:
        if reference in self.named_schemas:  # As a discriminator's mapping may have it.
            return self.named_schemas[reference]
        address, _, pointer = reference.strip().partition("#")
        try:
            node = self._file(address and urljoin(self.address, address))
        except (Unimportable, httpx2.InvalidURL, ValueError) as error:
            raise Unimportable(f'it refers to "{_shown(address)}", and {error}') from None
        found = follow_ref(node, f"#/{pointer.removeprefix('/')}" if pointer else "#")
        if found is None:
            raise Unimportable(f'the reference "{_shown(reference)}" leads nowhere')
        return found

    def _file(self, address: str) -> Any:
        if address not in self._files:
            try:
                self._files[address] = self._load(address)
            except Unimportable as error:
                self._files[address] = Unimportable(str(error))
        if isinstance(found := self._files[address], Unimportable):
            raise Unimportable(str(found))
        return found

    def _load(self, address: str) -> Any:
        place = self._permitted(address)
        if self._read is None:
            raise Unimportable("it was not read at set-up")
        content, found_at = self._read(place)
        self._chars += len(content)
        if self._chars > MAX_DOCUMENT_BYTES or len(self._files) > MAX_FILES:
            limits = f"{MAX_FILES:,} files or {MAX_DOCUMENT_BYTES // MIB} MiB"
            raise ConfigError(f"The document has more than {limits}. Split it.", field="spec")
        base = address if self.is_file else found_at  # Not where a symbolic link led.
        return _with_whole_references(parse(content, self.repeated_keys.setdefault), base)

    def _permitted(self, address: str) -> str:
        """The path or URL to read. A document does not get to choose just any."""
        parts = urlsplit(address)
        if not self.is_file:
            url, homes = httpx2.URL(address), map(httpx2.URL, (self._given, self.address))
            if parts.username or not any(same_origin(home, url) for home in homes):
                raise Unimportable("only the document's own host is asked for its parts")
            return address
        if parts.scheme != "file" or parts.netloc:
            raise Unimportable("a file's references to URLs are not followed. Save that part too")
        path = Path(unquote(parts.path)).resolve()
        if self._folder is None or not path.is_relative_to(self._folder.resolve()):
            raise Unimportable("that file is read only if `spec_folder` names a folder above it")
        return str(path)


def _shown(reference: str) -> str:
    """Without a query, which may hold a token."""
    return re.sub(r"\?[^#]*", "", reference).removeprefix("file://")[-200:]


def _version(root: dict[str, Any]) -> tuple[int, int]:
    said = text(root.get("openapi") or root.get("swagger") or root.get("swaggerVersion"))
    if found := _VERSION.match(said):
        return int(found[1]), int(found[2] or 0)
    if said:
        raise Unimportable(f"its version is {said[:20]}. Convert it to Swagger 2.0 or OpenAPI 3")
    raise Unimportable("it has no `openapi` or `swagger` member. Name an OpenAPI document")


def _with_whole_references(root: Any, address: str) -> Any:
    """Once a part is followed into, nothing else says which file its references start from."""
    pending = [root]
    while pending:
        if isinstance(node := pending.pop(), list):
            pending += node
        elif isinstance(node, dict):
            pending += node.values()
            if isinstance(node.get("$ref"), str):
                node["$ref"] = urljoin(address, node["$ref"])
            targets = mapping(mapping(node.get("discriminator")).get("mapping"))
            for tag, target in targets.items():
                if re.search(r"[#/]|\.(json|ya?ml)$", text(target)):
                    targets[tag] = urljoin(address, target)
    return root
