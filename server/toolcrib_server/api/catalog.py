"""Toolkits, tools, configurations, sessions and saved state."""

from toolcrib import NotFoundError
from toolcrib._protocol.wire import (
    SCOPES,
    encode_configuration,
    encode_configure_result,
    encode_tool,
    encode_toolkit,
)
from toolcrib.v1 import gateway_pb2 as pb
from toolcrib.v1.types_pb2 import Problem
from toolcrib_server.api.paging import page, page_size, page_start
from toolcrib_server.catalog.drafts import Rejected, find_toolkit
from toolcrib_server.catalog.editing import (
    Configurer,
    ConfigureRequest,
    Editor,
    list_configurations,
)
from toolcrib_server.catalog.listing import list_toolkits, list_tools
from toolcrib_server.catalog.session_setup import Choice, Opener
from toolcrib_server.catalog.sessions import Sessions
from toolcrib_server.catalog.states import States
from toolcrib_server.catalog.view import Views
from toolcrib_server.identity.caller import Caller


class CatalogApi:
    def __init__(
        self, views: Views, configurer: Configurer, opener: Opener, sessions: Sessions
    ) -> None:
        self._views = views
        self._configurer = configurer
        self._opener = opener
        self._sessions = sessions

    async def list_toolkits(
        self, caller: Caller, request: pb.ListToolkitsRequest
    ) -> pb.ListToolkitsResponse:
        view = await self._views.of(caller, request.session_id)
        offers = list_toolkits(view, request.filter_tags, request.category)
        toolkits, token = page(offers, request, lambda offer: encode_toolkit(view.describe(offer)))
        return pb.ListToolkitsResponse(toolkits=toolkits, next_page_token=token)

    async def get_toolkit(
        self, caller: Caller, request: pb.GetToolkitRequest
    ) -> pb.GetToolkitResponse:
        view = await self._views.of(caller, request.session_id)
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
        return encode_configure_result(await self._configurer.configure(caller, wanted))

    async def list_tools(
        self, caller: Caller, request: pb.ListToolsRequest
    ) -> pb.ListToolsResponse:
        view = await self._views.of(caller, request.session_id)
        targets = await list_tools(
            view, request.tags, request.query, include_deferred=request.include_deferred
        )
        tools, token = page(targets, request, lambda target: encode_tool(target.definition))
        return pb.ListToolsResponse(tools=tools, next_page_token=token, total=len(targets))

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
        session = await self._opener.open(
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
        await self._sessions.chain(caller, request.session_id or "none")
        return pb.KeepSessionAliveResponse()

    async def close_session(
        self, caller: Caller, request: pb.CloseSessionRequest
    ) -> pb.CloseSessionResponse:
        await self._sessions.close(caller, request.session_id)
        return pb.CloseSessionResponse()


class ConfigurationApi:
    def __init__(self, views: Views, editor: Editor, states: States) -> None:
        self._views = views
        self._editor = editor
        self._states = states

    async def list_configurations(
        self, caller: Caller, request: pb.ListConfigurationsRequest
    ) -> pb.ListConfigurationsResponse:
        found = list_configurations(await self._views.of(caller, request.session_id))
        configurations, token = page(found, request, encode_configuration)
        return pb.ListConfigurationsResponse(configurations=configurations, next_page_token=token)

    async def update_configuration(
        self, caller: Caller, request: pb.UpdateConfigurationRequest
    ) -> pb.UpdateConfigurationResponse:
        enabled = request.enabled if request.HasField("enabled") else None
        outcome = await self._editor.update(
            caller, request.session_id, request.name, request.changes_json, enabled
        )
        return pb.UpdateConfigurationResponse(outcome=encode_configure_result(outcome))

    async def refresh_configuration(
        self, caller: Caller, request: pb.RefreshConfigurationRequest
    ) -> pb.RefreshConfigurationResponse:
        outcome = await self._editor.refresh(caller, request.session_id, request.name)
        return pb.RefreshConfigurationResponse(outcome=encode_configure_result(outcome))

    async def remove_configuration(
        self, caller: Caller, request: pb.RemoveConfigurationRequest
    ) -> pb.RemoveConfigurationResponse:
        removed = await self._editor.remove(caller, request.session_id, request.name)
        return pb.RemoveConfigurationResponse(removed=removed)

    async def save_state(
        self, caller: Caller, request: pb.SaveStateRequest
    ) -> pb.SaveStateResponse:
        names = await self._states.save(caller, request.session_id, request.key)
        return pb.SaveStateResponse(names=names)

    async def list_states(
        self, caller: Caller, request: pb.ListStatesRequest
    ) -> pb.ListStatesResponse:
        keys = await self._states.keys(caller)
        start = page_start(request.page_token)
        end = start + page_size(request)
        token = str(end) if end < len(keys) else ""
        return pb.ListStatesResponse(keys=keys[start:end], next_page_token=token)

    async def restore_state(
        self, caller: Caller, request: pb.RestoreStateRequest
    ) -> pb.RestoreStateResponse:
        result = await self._states.restore(
            caller, request.session_id, request.key, request.secrets_json
        )
        return pb.RestoreStateResponse(
            restored=result.restored,
            needed=[
                Problem(field=f"{name}.{setting}", message="is a secret, and is needed again")
                for name, settings in result.needed.items()
                for setting in settings
            ],
            failed=[Problem(field=name, message=why) for name, why in result.failed.items()],
        )

    async def clear_state(
        self, caller: Caller, request: pb.ClearStateRequest
    ) -> pb.ClearStateResponse:
        return pb.ClearStateResponse(cleared=await self._states.clear(caller, request.key))
