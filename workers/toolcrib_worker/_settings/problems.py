"""Pydantic's errors as problems that name the field and never repeat its value."""

from pydantic import ValidationError

from toolcrib._formats.schema import field_name
from toolcrib._protocol.models import Problem

_MAX_PROBLEMS = 20


def problems_of(error: ValidationError) -> list[Problem]:
    problems = []
    for item in error.errors(include_input=False, include_url=False)[:_MAX_PROBLEMS]:
        if item["type"] == "missing":
            message = "is required"
        elif item["type"] == "model_type":
            message = "should be a mapping of names to values"
        else:
            message = item["msg"].removeprefix("Value error, ").removeprefix("Input ")
        problems.append(Problem(field_name(item["loc"]), message))
    return problems
