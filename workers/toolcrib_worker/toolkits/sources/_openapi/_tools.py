"""Making a tool of each operation."""

import asyncio
from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import unquote, urlsplit

import httpx2

from toolcrib_worker import ConfigError, Context, Output, SetupContext, Tool
from toolcrib_worker.toolkits.sources._documents import SourceText, Unreachable, read_document
from toolcrib_worker.toolkits.sources._importing import MAX_REPORTED, Import, Unimportable
from toolcrib_worker.toolkits.sources._names import Patterns
from toolcrib_worker.toolkits.sources._openapi._bodies import body_of
from toolcrib_worker.toolkits.sources._openapi._document import Document
from toolcrib_worker.toolkits.sources._openapi._input_schema import write_schema
from toolcrib_worker.toolkits.sources._openapi._operations import (
    SAFE_METHODS,
    Operation,
    names_of,
    operations_in,
)
from toolcrib_worker.toolkits.sources._openapi._parameters import Parameters, declared_in
from toolcrib_worker.toolkits.sources._openapi._requests import Plan
from toolcrib_worker.toolkits.sources._openapi._responses import expected_of, result_of
from toolcrib_worker.toolkits.sources._openapi._routes import Route, Routes
from toolcrib_worker.toolkits.sources._openapi._schemas import Node, Schemas
from toolcrib_worker.toolkits.sources._openapi._security import Security
from toolcrib_worker.toolkits.sources._openapi._servers import Servers
from toolcrib_worker.toolkits.sources._openapi._toolkit import OpenapiSettings
from toolcrib_worker.toolkits.sources._openapi._values import flag, shortened, text
from toolcrib_worker.toolkits.sources._settings import MIB
from toolcrib_worker.toolkits.sources._upstream import Upstream, keep_to, same_origin

MAX_SCHEMAS_BYTES = 64 * MIB
"""Of all tools together."""
MAX_DESCRIPTION_CHARS = 4000


async def import_tools(setup: SetupContext[OpenapiSettings], upstream: Upstream) -> None:
    """Raises `ConfigError`."""
    settings, loop = setup.config, asyncio.get_running_loop()
    imported, servers = Import(setup), set[str]()

    def read(place: str) -> SourceText:
        # A part on a host that only a redirect has named gets no credentials, as the redirect did.
        named = place.startswith("/") or same_origin(httpx2.URL(settings.spec), httpx2.URL(place))
        api_url = settings.base_url if named else None
        reading = read_document(setup, upstream, "spec", api_url=api_url or "", place=place)
        try:
            return asyncio.run_coroutine_threadsafe(reading, loop).result()
        except ConfigError as error:
            # A host that is down fails the set-up, which is tried again. A wrong reference stays.
            if place == settings.spec or isinstance(error, Unreachable):
                raise
            raise Unimportable(f"that cannot be read. {error}") from None

    def work() -> list[str]:
        try:
            document = Document(settings, read)
            try:
                return list(_Importer(document, settings, upstream, imported, servers).run())
            finally:
                document.close()
        except Unimportable as error:
            raise ConfigError(f"The document cannot be used: {error}.", field="spec") from None

    # In a thread, it can wait for another file wherever a reference turns out to need one.
    for warning in await asyncio.to_thread(work):
        setup.warn(warning)
    keep_to(setup, sorted(servers))
    imported.finish()


class _Importer:
    def __init__(
        self,
        document: Document,
        settings: OpenapiSettings,
        upstream: Upstream,
        imported: Import,
        used_servers: set[str],
    ) -> None:
        self._used_servers = used_servers
        self._document = document
        self._imported = imported
        self._operations = operations_in(document, imported)
        self._routes = Routes(Route(each.method, each.path) for each in self._operations)
        self._schemas = Schemas(document)
        self._security = Security(document, settings, upstream)
        self._servers = Servers(document, settings)
        self._reads = Patterns(settings.reads)
        self._schemas_bytes = 0

    def run(self) -> Iterator[str]:
        """Yields warnings, other than those of skipped operations."""
        imported, faults = self._imported, self._schemas.faults
        names, loosened = names_of(self._operations), dict[str, str]()
        for operation in self._operations:
            name = names[operation.route]
            labels = [name, operation.id, operation.route, operation.path, *operation.tags]
            known_as = list(filter(None, labels))
            operation.safe |= operation.method in SAFE_METHODS and self._reads.match(known_as)
            if imported.filter.keeps(known_as, changes_nothing=operation.safe):
                with imported.operation(operation.label):
                    imported.tools.append(self._tool(operation, name))
                    loosened |= dict.fromkeys(faults, operation.label)
                faults.clear()
        if self._servers.refusal and not imported.tools:
            cause = self._servers.refusal
            raise ConfigError(f"Nothing can be called: {cause}.", field="base_url")
        if not (self._operations or self._document.root.get("paths")):
            yield "The document has no operations under `paths`."
        for fault, label in list(loosened.items())[:MAX_REPORTED]:
            yield f"In {label[:200]}, {fault[:500].removesuffix('.')}. That value is not checked."
        if keys := [f'"{key[:100]}"' for key in self._document.repeated_keys][:MAX_REPORTED]:
            yield f"The document gives these keys twice, and the last counts: {', '.join(keys)}."
        for location, name in sorted(self._security.missing)[:MAX_REPORTED]:
            setting = {"query": f"query.{name}", "cookie": "headers.Cookie"}.get(location)
            setting = setting or f"headers.{name}"
            yield f'The API also needs the key "{name}". Give it in `{setting}`.'
        if hosts := ", ".join(sorted(self._servers.foreign)[:MAX_REPORTED]):
            yield f"The document sends calls to {hosts}. Set `base_url` so that it cannot change."

    def _tool(self, operation: Operation, name: str) -> Tool:
        document, server = self._document, self._servers.of(operation)
        self._used_servers.add(server)
        declared = {
            place: said
            for place, said in declared_in(document, operation).items()
            if not self._security.provides(said)
        }
        in_path = [name for location, name in declared if location == "path"]
        route = Route(operation.method, operation.path, in_path, urlsplit(server).query)
        if ".." in unquote(route.path).split("/"):
            raise Unimportable("its path leads out of the server's")
        access = self._security.of(operation)
        body = body_of(document, self._schemas, operation, declared)
        expected = expected_of(document, operation, declared)
        for_body = (body.arguments if body else {}) | expected.nodes
        parameters = Parameters(route, declared, access.reserved, set(for_body))
        required = parameters.required + (["body"] if body and body.required else [])
        plan = Plan(
            server,
            route,
            self._routes,
            list(parameters.written(is_swagger=document.is_swagger)),
            parameters.fixed_query,
            parameters.reserved,
            body.choices if body else [],
            expected,
        )
        return Tool(
            _caller(plan, access.upstream, expected.headers, operation.safe),
            name=name,
            title=shortened(" ".join(text(operation.own.get("summary")).split()), 200),
            description=_description(operation),
            side_effects="read" if operation.safe else "write",
            idempotent=operation.safe or operation.method in ("PUT", "DELETE"),
            tags=operation.tags[:20],
            input_schema=self._input_schema(parameters.nodes(self._schemas) | for_body, required),
        )

    def _input_schema(self, arguments: dict[str, Node], required: list[str]) -> dict[str, Any]:
        members = {"properties": arguments} | ({"required": required} if required else {})
        root = Node({"type": "object"}, members | {"additionalProperties": False})
        schema, size = write_schema(root)
        self._schemas_bytes += size
        if self._schemas_bytes > MAX_SCHEMAS_BYTES:
            limit = f"{MAX_SCHEMAS_BYTES // MIB} MiB"
            message = f"The tools' schemas take more than {limit}. Pick fewer operations."
            raise ConfigError(message, field="include")
        return dict(self._imported.bound(schema))


def _description(operation: Operation) -> str:
    summary, detail = (
        text(operation.own.get(key) or operation.path_item.get(key)).strip()
        for key in ("summary", "description")
    )
    parts = ["Deprecated."] if flag(operation.own.get("deprecated")) else []
    parts += [detail] if detail.startswith(summary) else [summary, detail]
    prose = shortened("\n\n".join(filter(None, parts)), MAX_DESCRIPTION_CHARS)
    return f"{prose}\n\n{operation.route[:500]}".lstrip()


def _caller(
    plan: Plan, upstream: Upstream, headers: frozenset[str], safe: bool
) -> Callable[..., Any]:
    # No argument can have the context's name, so it is one that no API would use.
    async def call(_toolcrib_context: Context, /, **arguments: Any) -> Output:
        request = plan.request(arguments)
        reply = await upstream.send(_toolcrib_context, request, safe=safe)
        return result_of(request, reply, headers, safe)

    return call
