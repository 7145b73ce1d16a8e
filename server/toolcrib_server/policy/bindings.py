"""Filling a tool's bound parameters from the caller's identity."""

import re
from typing import Any

from toolcrib import ErrorCode
from toolcrib._formats.bindings import KEYWORD
from toolcrib_server.catalog.entry import Target
from toolcrib_server.identity.caller import Caller, claim
from toolcrib_server.refusal import Refusal

_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,99}")
"""One spelling for each number, or the users "7" and "07" would reach the same rows."""


def bound_values(caller: Caller, target: Target) -> dict[str, Any]:
    """Raises `Refusal` if the caller lacks one. The tool's schema checks their types later."""
    values = {}
    for name, schema in target.bound.items():
        if (value := _fact(caller, str(schema[KEYWORD]))) is None:
            raise unfit(target, name, "you have none")
        numeric = schema.get("type") in ("integer", "number")
        if numeric and isinstance(value, str) and _INTEGER.fullmatch(value):
            value = int(value)
        values[name] = value
    return values


def unfit(target: Target, parameter: str, why: str) -> Refusal:
    source = target.bound[parameter][KEYWORD]
    message = f"{target.path} needs the caller's {source}, and {why}."
    advice = " Call it for an end user, or with a token." if source == "user.subject" else ""
    return Refusal(ErrorCode.DENIED, message + advice)


def _fact(caller: Caller, source: str) -> Any:
    if not source.startswith("user.claims."):
        return caller.facts.get(source.removeprefix("user.")) if source != "user.claims" else None
    name = source.removeprefix("user.claims.")
    return claim(caller.claims, name)
