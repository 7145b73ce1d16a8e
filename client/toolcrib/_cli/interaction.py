"""Putting approvals and a tool's questions to the person at the terminal."""

import sys
from collections.abc import Callable
from typing import Any

import typer

from toolcrib._cli import output, values
from toolcrib._cli.configure import ask_for
from toolcrib._formats import json_text
from toolcrib._formats.schema import summarise, validator_for
from toolcrib._formats.shape import Shape
from toolcrib._protocol.oversight import Approval, Elicitation


def approver(yes: bool, make_room: Callable[[], None]) -> Callable[[Approval], bool] | None:
    """None if there is nobody to ask, so that the request stays open for somebody else."""

    def ask(request: Approval) -> bool:
        make_room()
        output.note(f"{request.tool} can do damage. Its arguments:")
        output.note(output.indented(request.arguments))
        return typer.confirm("Run it?", default=False, err=True)

    return (lambda _: True) if yes else ask if sys.stdin.isatty() else None


def answerer(make_room: Callable[[], None]) -> Callable[[Elicitation], Any]:
    def ask(question: Elicitation) -> Any:
        make_room()
        message = output.one_line(question.message)
        if not sys.stdin.isatty():
            output.warning(f"The tool asked, and there is no terminal to answer on: {message}")
            return None
        if question.schema is None:
            return typer.confirm(message, default=False, err=True)
        output.note(message)
        return _filled_in(question)

    return ask


def _filled_in(question: Elicitation) -> dict[str, Any]:
    """Ask until the values fit, since a refused answer would end the call."""
    shape = Shape(question.schema)
    required = shape.get("required", ())
    while True:
        given = {
            name: values.typed(text, member)
            for name, member in shape.properties.items()
            if (text := ask_for(name, member, required=name in required))
        }
        exact = json_text.parse_object(json_text.dumps(given), decimals=True)
        problems = validator_for(question.schema_json).problems(exact)
        if not problems or not shape.properties:
            return given
        output.warning(summarise(problems))
