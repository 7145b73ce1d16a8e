"""Answering what running tools ask of the gateway.

A method gets the call, so it serves the call's own user and configuration and no other.
"""

import logging

from toolcrib import ErrorCode, LimitError, ToolcribError, ToolResult
from toolcrib._formats import json_text
from toolcrib._formats.suggest import quote
from toolcrib._process.loop_share import LoopShare
from toolcrib._protocol.limits import MAX_PAYLOAD_BYTES, utf8_size
from toolcrib._protocol.wire import encode_result
from toolcrib.v1 import worker_pb2
from toolcrib_server.call.call import Call, Callback
from toolcrib_server.refusal import Refusal

log = logging.getLogger(__name__)


class Callbacks:
    def __init__(self, loop: LoopShare) -> None:
        self._loop = loop
        self.methods: dict[str, Callback] = {}

    async def answer(self, call: Call, ask: worker_pb2.Ask) -> worker_pb2.Answer:
        try:
            return await self._loop.run(call.caller.name, self._answer, call, ask)
        except Refusal as refusal:
            code, message = refusal.result.error_code or "", str(refusal)
        except ToolcribError as error:
            code = ErrorCode.TOO_LARGE if isinstance(error, LimitError) else ErrorCode.TOOL_ERROR
            message = str(error)
        except json_text.JsonError as error:
            code, message = ErrorCode.TOOL_ERROR, f"The request is not valid JSON: {error}."
        except Exception:
            log.exception("%s failed in call %s", ask.method, call.id)
            code, message = ErrorCode.TOOL_ERROR, "The gateway failed. Its log has the cause."
        return worker_pb2.Answer(id=ask.id, error_code=code, error=message)

    async def _answer(self, call: Call, ask: worker_pb2.Ask) -> worker_pb2.Answer:
        if (method := self.methods.get(ask.method)) is None:
            message = f"This gateway does not offer {quote(ask.method)}. Upgrade it."
            raise Refusal(ErrorCode.TOOL_ERROR, message)
        params_json = json_text.check_count(ask.params_json, json_text.MAX_PROMPT_VALUES)
        result = await method(call, json_text.parse_object(params_json))
        if isinstance(result, ToolResult):
            return worker_pb2.Answer(id=ask.id, tool_result=encode_result(result))
        if utf8_size(text := json_text.dumps(result)) > MAX_PAYLOAD_BYTES:
            raise LimitError(f"The answer to {ask.method} is too large. Ask for less at a time.")
        return worker_pb2.Answer(id=ask.id, result_json=text)
