"""Checking a call's arguments. The text itself goes on unchanged."""

import asyncio

from toolcrib import ErrorCode, _json
from toolcrib._limits import MAX_PAYLOAD_BYTES, describe_size, utf8_size
from toolcrib._schema import SchemaError, summarise, validator_for
from toolcrib_server.calls.call import INLINE_BYTES, Call, out_of_memory
from toolcrib_server.catalog.entry import Target
from toolcrib_server.refusal import Refusal

_CALL_OVERHEAD = 2048
"""Counted for each call, so that the budget also bounds the number of small ones."""


async def validate(call: Call, target: Target) -> None:
    """Raises `Refusal`."""
    text = call.request.arguments_json
    if (size := utf8_size(text)) > MAX_PAYLOAD_BYTES:
        raise Refusal(
            ErrorCode.TOO_LARGE,
            f"The arguments take {describe_size(size)}, and the limit is "
            f"{describe_size(MAX_PAYLOAD_BYTES)}. Send less at a time.",
        )
    if not call.hold(size + _CALL_OVERHEAD):
        raise out_of_memory()
    if size > INLINE_BYTES:
        await asyncio.to_thread(_check, call, target)
    else:
        _check(call, target)


def _check(call: Call, target: Target) -> None:
    try:
        arguments = _json.parse_object(call.request.arguments_json, decimals=True)
        problems = validator_for(target.tool.input_schema_json).problems(arguments)
    except _json.JsonError as error:
        message = f"The arguments are not valid JSON: {error}."
        raise Refusal(ErrorCode.INVALID_ARGUMENTS, message) from None
    except SchemaError as error:
        message = f"The tool's input schema cannot be used: {error}. Tell its author."
        raise Refusal(ErrorCode.TOOL_ERROR, message) from None
    if problems:
        call.problems = problems
        message = f"Invalid arguments for {target.path}. {summarise(problems)}"
        raise Refusal(ErrorCode.INVALID_ARGUMENTS, message)
