"""The RPCs for configurations that exist, and for saved state."""

from toolcrib._protocol.wire import encode_configuration, encode_configure_result
from toolcrib.v1 import gateway_pb2 as pb
from toolcrib.v1.types_pb2 import Problem
from toolcrib_server.catalog.editing import list_configurations
from toolcrib_server.api.paging import page, page_size, page_start
from toolcrib_server.identity.caller import Caller
from toolcrib_server.app.services import Services


class ConfigurationRpcs:
    def __init__(self, services: Services) -> None:
        self._views = services.views
        self._editor = services.editor
        self._states = services.states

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
        start = page_start(request)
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
