"""The RPCs that list, configure, and open and close sessions."""

from toolcrib import NotFoundError
from toolcrib._protocol.wire import SCOPES, encode_configure_result, encode_tool, encode_toolkit
from toolcrib.v1 import gateway_pb2 as pb
from toolcrib_server.catalog.configure import ConfigureRequest
from toolcrib_server.catalog.drafts import Rejected, find_toolkit
from toolcrib_server.catalog.listing import list_toolkits, list_tools
from toolcrib_server.catalog.session_setup import Choice
from toolcrib_server.api.paging import page
from toolcrib_server.identity.caller import Caller
from toolcrib_server.app.services import Services


class CatalogRpcs:
    def __init__(self, services: Services) -> None:
        self._services = services

    async def list_toolkits(
        self, caller: Caller, request: pb.ListToolkitsRequest
    ) -> pb.ListToolkitsResponse:
        view = await self._services.views.of(caller, request.session_id)
        offers = list_toolkits(view, request.filter_tags, request.category)
        toolkits, token = page(offers, request, lambda offer: encode_toolkit(view.describe(offer)))
        return pb.ListToolkitsResponse(toolkits=toolkits, next_page_token=token)

    async def get_toolkit(
        self, caller: Caller, request: pb.GetToolkitRequest
    ) -> pb.GetToolkitResponse:
        view = await self._services.views.of(caller, request.session_id)
        try:
            offer = find_toolkit(view.toolkits(), request.toolkit)
        except Rejected as error:
            raise NotFoundError(str(error)) from None
        return pb.GetToolkitResponse(toolkit=encode_toolkit(view.describe(offer)))

    async def configure_toolkit(
        self, caller: Caller, request: pb.ConfigureToolkitRequest
    ) -> pb.ConfigureToolkitResponse:
        wanted = ConfigureRequest(
            toolkit=request.toolkit,
            config_json=request.config_json,
            session_id=request.session_id,
            name=request.name,
            scope=SCOPES.word.get(request.scope),
            ensure=request.ensure,
        )
        return encode_configure_result(await self._services.configurer.configure(caller, wanted))

    async def list_tools(
        self, caller: Caller, request: pb.ListToolsRequest
    ) -> pb.ListToolsResponse:
        view = await self._services.views.of(caller, request.session_id)
        targets = await list_tools(
            view, request.tags, request.query, include_deferred=request.include_deferred
        )
        tools, token = page(targets, request, lambda target: encode_tool(target.definition))
        return pb.ListToolsResponse(tools=tools, next_page_token=token)

    async def open_session(
        self, caller: Caller, request: pb.OpenSessionRequest
    ) -> pb.OpenSessionResponse:
        choices = [
            Choice(
                toolkit=entry.toolkit,
                config_json=entry.config_json,
                name=entry.name,
                use=entry.use,
                tools=entry.tools[:],
            )
            for entry in request.toolkits
        ]
        session = await self._services.opener.open(
            caller,
            choices,
            parent_id=request.parent_session_id,
            isolated=request.isolated,
            idle_seconds=request.idle_timeout_ms / 1000,
            record=request.record,
            replay=request.replay,
        )
        idle_ms = int(session.idle_seconds * 1000)
        return pb.OpenSessionResponse(session_id=session.id, idle_timeout_ms=idle_ms)

    async def keep_session_alive(
        self, caller: Caller, request: pb.KeepSessionAliveRequest
    ) -> pb.KeepSessionAliveResponse:
        await self._services.sessions.chain(caller, request.session_id or "none")
        return pb.KeepSessionAliveResponse()

    async def close_session(
        self, caller: Caller, request: pb.CloseSessionRequest
    ) -> pb.CloseSessionResponse:
        await self._services.sessions.close(caller, request.session_id)
        return pb.CloseSessionResponse()
