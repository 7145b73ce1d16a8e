"""What a signed-in page may ask for. Most of it is an RPC, served by the gRPC door's own method."""

from collections.abc import Callable, Coroutine
from dataclasses import asdict, replace
from functools import partial
from importlib.metadata import version
from typing import Any, NamedTuple

import orjson
from google.protobuf import json_format
from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass

from toolcrib import InvalidRequestError, ToolEvent
from toolcrib._protocol.wire import encode_event, encode_result
from toolcrib.v1 import admin_pb2, connections_pb2, gateway_pb2
from toolcrib_server.api.admin import AdminRpcs
from toolcrib_server.doors.grpc.calls import decode_call
from toolcrib_server.api.catalog import CatalogRpcs
from toolcrib_server.api.configurations import ConfigurationRpcs
from toolcrib_server.api.connections import ConnectionRpcs
from toolcrib_server.doors.grpc.handlers import Method, method_for
from toolcrib_server.api.oversight import OversightRpcs
from toolcrib_server.doors.http.answer import Answer
from toolcrib_server.identity.caller import Caller
from toolcrib_server.app.services import Services

Fields = dict[str, Any]
Action = Callable[[Caller, Fields, Answer], Coroutine[Any, Any, None]]

# No RPC that makes a key or a token: a sign-in must not be able to outlive itself.
_RPCS = {
    *("ListToolkits", "ConfigureToolkit", "ListTools", "ListConfigurations"),
    *("UpdateConfiguration", "RefreshConfiguration", "RemoveConfiguration"),
    *("ListConnections", "StartConnection", "WaitForConnection", "StoreApiKey", "Disconnect"),
    *("ListApprovals", "GetApproval", "DecideApproval", "ListElicitations", "AnswerElicitation"),
    *("ListRuns", "ListAuditEntries", "ListWorkers", "RestartWorker", "GetWorkerLog"),
}

_SPANS = {"hour": (60, 60), "day": (1800, 48)}
"""The seconds in each period of the chart, and the number of periods."""


class GrpcListener(NamedTuple):
    port: int
    tls: bool


class Actions:
    def __init__(self, services: Services, grpc: GrpcListener) -> None:
        self._services = services
        self._grpc = grpc
        self._version = version("toolcrib")
        self.by_name: dict[str, Action] = {
            "Introduce": self._introduce,
            "Activity": self._activity,
            "Crashes": self._crashes,
            "Call": self._call,
        }
        kinds = (CatalogRpcs, ConfigurationRpcs, OversightRpcs, AdminRpcs)
        parts = [*(kind(services) for kind in kinds), ConnectionRpcs(services.vault)]
        for module in (gateway_pb2, admin_pb2, connections_pb2):
            (service,) = module.DESCRIPTOR.services_by_name.values()
            for rpc in service.methods:
                if rpc.name in _RPCS:
                    kind = GetMessageClass(rpc.input_type)
                    self.by_name[rpc.name] = partial(_relay, method_for(rpc, parts), kind)

    async def _introduce(self, caller: Caller, _: Fields, answer: Answer) -> None:
        """Enough for the page to offer only what the role allows."""
        offered = (offer.definition for offer in self._services.hosts.toolkits.values())
        facts = {
            "name": caller.name,
            "role": caller.role.name,
            "admin": caller.role.admin,
            "configurable": [each.name for each in offered if caller.role.may_configure(each)],
            "grpc": self._grpc._asdict(),
            "version": self._version,
        }
        await answer.finish(orjson.dumps(facts))

    async def _activity(self, caller: Caller, fields: Fields, answer: Answer) -> None:
        if (span := _SPANS.get(str(fields.get("span")))) is None:
            raise InvalidRequestError(f"`span` must be one of: {', '.join(_SPANS)}.")
        await answer.finish(orjson.dumps(await self._services.history.activity(caller, *span)))

    async def _crashes(self, caller: Caller, _: Fields, answer: Answer) -> None:
        crashes = [replace(each, lines=()) for each in self._services.pool.crashes(caller)]
        await answer.finish(orjson.dumps({"crashes": crashes}))

    async def _call(self, caller: Caller, fields: Fields, answer: Answer) -> None:
        """As StreamTool, and with the problems that a form shows beside its fields."""

        async def send(events: list[ToolEvent]) -> None:
            await answer.event(orjson.dumps({"events": [_fields(encode_event(e)) for e in events]}))

        pipeline, wanted = self._services.pipeline, _message(gateway_pb2.CallToolRequest, fields)
        if wanted.as_user:
            raise InvalidRequestError("The console calls as its own user. Leave `as_user` out.")
        request = decode_call(wanted, answers_questions=True)
        with pipeline.new_call(caller, request, gather_chunks=False) as call:
            result = _fields(encode_result(await pipeline.follow(call, send)))
            problems = [asdict(problem) for problem in call.problems]
            await answer.finish(orjson.dumps({"result": result, "problems": problems}))


async def _relay(method: Method, kind: Any, caller: Caller, fields: Fields, answer: Answer) -> None:
    await answer.finish(orjson.dumps(_fields(await method(caller, _message(kind, fields)))))


def _message(kind: Any, fields: Fields) -> Any:
    try:
        return json_format.ParseDict(fields, kind())
    except json_format.ParseError:  # Its text would quote the value, which may be a secret.
        message = f"The request is not a {kind.DESCRIPTOR.name}. Reload the page."
        raise InvalidRequestError(message) from None


def _fields(message: Message) -> Fields:
    return json_format.MessageToDict(
        message, always_print_fields_with_no_presence=True, preserving_proto_field_name=True
    )
