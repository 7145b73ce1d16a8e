"""Checking a call's arguments. Their text goes on unchanged, but for bindings and repairs."""

from toolcrib import ErrorCode
from toolcrib._formats.schema import summarise
from toolcrib._protocol.limits import MAX_PAYLOAD_BYTES, MIB, describe_size, utf8_size
from toolcrib_server.call.arguments import Reading, read_arguments
from toolcrib_server.call.call import Call, out_of_memory
from toolcrib_server.catalog.entry import Target
from toolcrib_server.policy.bindings import bound_values, unfit
from toolcrib_server.refusal import Refusal
from toolcrib_server.sharing.processes import ProcessPool

_INLINE_BYTES = 16 * 1024
"""Larger arguments are read in another process, so that other calls keep moving."""

_BASE_SECONDS = 1
_SECONDS_A_MIB = 4

_MAX_AUDITED_BYTES = 18 * MIB
"""A mask can be longer than its secret, and a row must fit a message to be read back."""

_CALL_OVERHEAD = 2048
"""Counted for each call, so that the budget also bounds the number of small ones."""


async def validate(call: Call, target: Target, processes: ProcessPool, *, canonical: bool) -> None:
    """Set the call's `arguments`. Raises `Refusal`."""
    text = call.request.arguments_json
    if (size := utf8_size(text)) > MAX_PAYLOAD_BYTES:
        raise Refusal(
            ErrorCode.TOO_LARGE,
            f"The arguments take {describe_size(size)}, and the limit is "
            f"{describe_size(MAX_PAYLOAD_BYTES)}. Send less at a time.",
        )
    if not call.hold(size + _CALL_OVERHEAD):
        raise out_of_memory()
    tool, rules = target.tool, target.rules
    reading = Reading(
        tool.input_schema_json,
        call.redact,
        tool.destructive or not tool.read_only,
        canonical or tool.destructive,
        call.request.over_mcp,
    )
    if target.bound:
        reading.bound = bound_values(call.caller, target)
    if rules:
        reading.conditions = [rule.settings.when for rule in rules]
        reading.facts = {"user": call.caller.facts, "tool": target.facts}
    if size <= _INLINE_BYTES and not target.backtracks:
        found = read_arguments(text, reading)
    else:
        seconds = _BASE_SECONDS + _SECONDS_A_MIB * size / MIB
        try:
            found = await processes.run(seconds, read_arguments, text, reading)
        except TimeoutError:
            message = f"The arguments could not be checked in {seconds:.0f} s. Send less at a time."
            raise Refusal(ErrorCode.TOO_LARGE, message) from None
    call.arguments = found
    if found.json_error:
        message = f"The arguments are not valid JSON: {found.json_error}."
        raise Refusal(ErrorCode.INVALID_ARGUMENTS, message)
    if found.schema_error:
        message = f"The tool's input schema cannot be used: {found.schema_error}. Tell its author."
        raise Refusal(ErrorCode.TOOL_ERROR, message)
    if found.unfit_binding:
        raise unfit(target, found.unfit_binding, "yours is not of the type that it takes")
    if found.problems:
        message = f"Invalid arguments for {target.path}. {summarise(found.problems)}"
        raise Refusal(ErrorCode.INVALID_ARGUMENTS, message)
    if utf8_size(found.masked.text) > _MAX_AUDITED_BYTES:
        message = "With their secrets masked, the arguments do not fit the audit log. Send less."
        raise Refusal(ErrorCode.TOO_LARGE, message)
    if rules:
        outcomes = zip(rules, found.outcomes, strict=True)
        call.rules = [pair for pair in outcomes if pair[1] is not False]
