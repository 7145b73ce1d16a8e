"""What a signed-in page may ask for. Most of it is the API's operations, with messages as JSON."""

from collections.abc import Callable, Coroutine
from dataclasses import asdict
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
from toolcrib_server.api.api import Api, Operation
from toolcrib_server.call.call import decode_call
from toolcrib_server.doors.http.answer import Answer
from toolcrib_server.identity.caller import Caller

Fields = dict[str, Any]
Action = Callable[[Caller, Fields, Answer], Coroutine[Any, Any, None]]

# No RPC that makes a key or a token: a sign-in must not be able to outlive itself.
_RPCS = {
    *("ListToolkits", "ConfigureToolkit", "ListTools", "ListConfigurations"),
    *("UpdateConfiguration", "RefreshConfiguration", "RemoveConfiguration"),
    *("ListConnections", "StartConnection", "WaitForConnection", "StoreApiKey", "Disconnect"),
    *("ListApprovals", "GetApproval", "DecideApproval", "ListElicitations", "AnswerElicitation"),
    *("PreviewApproval", "ListRuns", "ListAuditEntries"),
    *("ListWorkers", "RestartWorker", "GetWorkerLog", "ListPlugins"),
}


class GrpcListener(NamedTuple):
    port: int
    tls: bool


class Actions:
    def __init__(self, api: Api, grpc: GrpcListener) -> None:
        self._api = api
        self._grpc = grpc
        self._version = version("toolcrib")
        self.by_name: dict[str, Action] = {
            "Introduce": self._introduce,
            "Activity": self._activity,
            "Crashes": self._crashes,
            "Call": self._call,
        }
        for module in (gateway_pb2, admin_pb2, connections_pb2):
            (service,) = module.DESCRIPTOR.services_by_name.values()
            for rpc in service.methods:
                if rpc.name in _RPCS:
                    kind = GetMessageClass(rpc.input_type)
                    self.by_name[rpc.name] = partial(_relay, api.operation(rpc.name), kind)

    async def _introduce(self, caller: Caller, _: Fields, answer: Answer) -> None:
        """Enough for the page to offer only what the role allows."""
        facts = {
            "name": caller.name,
            "role": caller.role.name,
            "admin": caller.role.admin,
            "reads_audit": caller.role.reads_audit,
            "configurable": self._api.overview.configurable(caller),
            "grpc": self._grpc._asdict(),
            "version": self._version,
        }
        await answer.finish(orjson.dumps(facts))

    async def _activity(self, caller: Caller, fields: Fields, answer: Answer) -> None:
        activity = await self._api.overview.activity(caller, str(fields.get("span")))
        await answer.finish(orjson.dumps(activity))

    async def _crashes(self, caller: Caller, _: Fields, answer: Answer) -> None:
        await answer.finish(orjson.dumps({"crashes": self._api.overview.crashes(caller)}))

    async def _call(self, caller: Caller, fields: Fields, answer: Answer) -> None:
        """As StreamTool, and with the problems that a form shows beside its fields."""

        async def send(events: list[ToolEvent]) -> None:
            await answer.event(orjson.dumps({"events": [_fields(encode_event(e)) for e in events]}))

        pipeline, wanted = self._api.pipeline, _message(gateway_pb2.CallToolRequest, fields)
        if wanted.as_user:
            raise InvalidRequestError("The console calls as its own user. Leave `as_user` out.")
        request = decode_call(wanted, answers_questions=True)
        with pipeline.new_call(caller, request, gather_chunks=False) as call:
            result = _fields(encode_result(await pipeline.follow(call, send)))
            problems = [asdict(problem) for problem in call.problems]
            await answer.finish(orjson.dumps({"result": result, "problems": problems}))


async def _relay(
    method: Operation, kind: Any, caller: Caller, fields: Fields, answer: Answer
) -> None:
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
