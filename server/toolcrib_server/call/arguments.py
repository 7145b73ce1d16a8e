"""All that the gateway works out from a call's arguments, in one go. It needs no gateway."""

import contextlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from toolcrib import Problem
from toolcrib._formats import json_text
from toolcrib._formats.schema import SchemaError, validator_for
from toolcrib._formats.shape import Shape
from toolcrib._schemas import repairs
from toolcrib_server.audit.masking import MAX_ARGUMENT_CHARS, Masked, cut, mask, withheld
from toolcrib_server.identity.redaction import Redactor
from toolcrib_server.settings.conditions import condition_for

_MAX_UNCHECKED_CHARS = 8192
"""Of a call that is refused before its arguments are checked, longer ones are not read at all."""


@dataclass(slots=True)
class Arguments:
    masked: Masked
    """For the audit log."""
    rewritten: str = ""
    """The text that runs, if that is not the text that was sent."""
    canonical: str = ""
    """One text for all ways to write them, if it was asked for."""
    outcomes: Sequence[bool | None] = ()
    """Of each condition that was asked about. None if it could not be evaluated."""
    problems: Sequence[Problem] = ()
    unfit_binding: str = ""
    """A bound parameter whose value is not of its type."""
    json_error: str = ""
    schema_error: str = ""


@dataclass(slots=True)
class Reading:
    """What to check a call's arguments against, and what to work out from them."""

    schema_json: str
    redact: Redactor
    whole: bool
    """Whether the masked text is kept whole. If a condition may hold, it is, and made canonical."""
    canonical: bool
    over_mcp: bool
    """Its clients are known to put any value in a string."""
    bound: Mapping[str, Any] | None = None
    conditions: Sequence[str] = ()
    facts: Mapping[str, Any] | None = None
    """What the conditions know beside `args`."""


def read_arguments(text: str, reading: Reading) -> Arguments:
    """Parse, bind, repair, validate and mask them, and evaluate the conditions."""
    schema_json, rewritten = reading.schema_json, ""
    try:
        value = json_text.parse_object(text, decimals=True)
    except json_text.JsonError as error:
        return Arguments(withheld(text, "not valid JSON"), json_error=str(error))
    try:
        problems = []
        if reading.bound:
            problems = [Problem(name, "is not expected") for name in reading.bound if name in value]
        if reading.bound and not problems:
            rest = f",{text.lstrip()[1:]}" if value else "}"
            text = rewritten = json_text.dumps(dict(reading.bound))[:-1] + rest
            value |= reading.bound
        if not problems:
            repaired, problems = repairs.check(text, value, schema_json, scalars=reading.over_mcp)
            if repaired is not text:
                text = rewritten = repaired
                value = json_text.parse_object(text, decimals=True)
    except SchemaError as error:
        return Arguments(withheld(text, "the schema cannot be used"), schema_error=str(error))
    outcomes = _evaluate(value, reading) if reading.conditions and not problems else ()
    del value
    masked = _masked(text, schema_json, reading.redact)
    ruled = outcomes.count(False) < len(outcomes)
    if len(masked.text) > MAX_ARGUMENT_CHARS and (problems or not (reading.whole or ruled)):
        masked = masked._replace(text=cut(masked.text, MAX_ARGUMENT_CHARS))
    if problems:
        fields = (re.split(r"[.\[]", problem.field)[0] for problem in problems if rewritten)
        unfit = next((name for name in fields if name in (reading.bound or ())), "")
        return Arguments(masked, problems=problems, unfit_binding=unfit)
    wanted = reading.canonical or ruled
    canonical = json_text.canonical(json_text.parse_object(text)) if wanted else ""
    return Arguments(masked, rewritten, canonical, outcomes)


def _evaluate(value: dict[str, Any], reading: Reading) -> list[bool | None]:
    shape = _shape_of(reading.schema_json)
    facts = {**(reading.facts or {}), "args": _as_the_tool_sees(value, shape) if shape else value}
    return [condition_for(when).holds(facts) if when else True for when in reading.conditions]


@lru_cache(maxsize=1024)
def _shape_of(schema_json: str) -> Shape | None:
    """None if the tool sees its arguments as they are."""
    if '"default"' in schema_json or '"decimal"' in schema_json:
        return Shape(json_text.parse(schema_json, decimals=True))
    return None


def _as_the_tool_sees(value: Any, shape: Shape) -> Any:
    """With defaults filled in, and a decimal that came in a string as a number."""
    if isinstance(value, dict):
        defaults = {key: member.get("default") for key, member in shape.properties.items()}
        given = {key: item for key, item in defaults.items() if item is not None} | value
        return {key: _as_the_tool_sees(item, shape.member(key)) for key, item in given.items()}
    if isinstance(value, list):
        return [_as_the_tool_sees(item, shape.items) for item in value]
    if isinstance(value, str) and shape.get("format") == "decimal":
        with contextlib.suppress(json_text.JsonError):
            return json_text.read_decimal(value)
    return value


def problems_in(value: object, schema_json: str) -> Sequence[Problem]:
    """A validator cannot be sent to another process, but this function can."""
    return validator_for(schema_json).problems(value)


def mask_unchecked(text: str, schema_json: str | None, redact: Redactor) -> Masked:
    """For the audit row of a call that ended before its arguments were checked."""
    if len(text) > _MAX_UNCHECKED_CHARS:
        return withheld(text, "the call ended before they were read")
    try:
        json_text.parse_object(text)
        if schema_json:
            validator_for(schema_json)
    except json_text.JsonError as error:
        return withheld(text, f"not valid JSON: {error}")
    except SchemaError:
        schema_json = None
    # No tool has seen them, so no error quotes them.
    return Masked(_masked(text, schema_json, redact).text)


def _masked(text: str, schema_json: str | None, redact: Redactor) -> Masked:
    if not text or text.isspace():
        return Masked("")
    shown, secrets = mask(text, schema_json)
    return Masked(redact(shown), secrets)
