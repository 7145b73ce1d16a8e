"""All that the gateway works out from a call's arguments, in one go. It needs no gateway."""

from collections.abc import Sequence
from dataclasses import dataclass

from toolcrib import Problem
from toolcrib._formats import json_text
from toolcrib._formats.schema import SchemaError, validator_for
from toolcrib_server.audit.masking import MAX_ARGUMENT_CHARS, Masked, cut, mask, withheld
from toolcrib_server.identity.redaction import Redactor

_MAX_UNCHECKED_CHARS = 8192
"""Of a call that is refused before its arguments are checked, longer ones are not read at all."""


@dataclass(frozen=True, slots=True)
class Arguments:
    masked: Masked
    """For the audit log."""
    canonical: str = ""
    """One text for all ways to write them, if it was asked for."""
    problems: Sequence[Problem] = ()
    json_error: str = ""
    schema_error: str = ""


def read_arguments(
    text: str, schema_json: str, redact: Redactor, whole: bool, canonical: bool
) -> Arguments:
    """Parse, validate and mask them. Unless `whole`, the masked text is cut."""
    try:
        value = json_text.parse_object(text, decimals=True)
    except json_text.JsonError as error:
        return Arguments(withheld(text, "not valid JSON"), json_error=str(error))
    try:
        problems = validator_for(schema_json).problems(value)
    except SchemaError as error:
        return Arguments(withheld(text, "the schema cannot be used"), schema_error=str(error))
    del value
    masked = _masked(text, schema_json, redact)
    if problems or not whole:
        masked = masked._replace(text=cut(masked.text, MAX_ARGUMENT_CHARS))
    if canonical and not problems:
        return Arguments(masked, json_text.canonical(json_text.parse_object(text)))
    return Arguments(masked, problems=problems)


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
