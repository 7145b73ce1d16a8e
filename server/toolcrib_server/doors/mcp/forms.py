"""Questions and approvals as MCP's forms, which are flat and know few keywords."""

import contextlib
import json
import re
from dataclasses import dataclass
from typing import Any, Self

import orjson

from toolcrib import Approval, ToolEvent
from toolcrib._formats import json_text
from toolcrib._formats.shape import Shape
from toolcrib_server.approvals.questions import ACTIONS

METHOD = "elicitation/create"

MAX_SHOWN_CHARS = 16_000
"""Nobody is asked to approve arguments that they were not shown whole."""

_KEY = re.compile(r"[\w.-]{1,64}", re.ASCII)
_FORMATS = ("email", "uri", "date", "date-time")
_KEYWORDS = {
    "string": ("minLength", "maxLength"),
    "integer": ("minimum", "maximum"),
    "number": ("minimum", "maximum"),
    "boolean": (),
    "array": ("minItems", "maxItems"),
}


def takes_forms(capabilities: dict[str, Any]) -> bool:
    """A client that names no mode takes forms."""
    modes = capabilities.get("elicitation")
    return modes is not None and (modes.get("form") is not None or modes.get("url") is None)


def action_in(response: dict[str, Any]) -> str:
    """An error, or anything else that is no answer, dismisses the question."""
    action = response.get("action")
    return action if action in ACTIONS else "cancel"


@dataclass(frozen=True)
class Question:
    id: str
    message: str
    schema: dict[str, Any]

    @classmethod
    def in_event(cls, event: ToolEvent) -> Self:
        return cls(event.data["id"], event.data["message"], event.data["schema"] or {})

    @classmethod
    def about(cls, approval: Approval) -> Self | None:
        """None if its arguments are too long to show."""
        if len(approval.arguments_json) > MAX_SHOWN_CHARS:
            return None
        lines = [
            _visible(f"{json_text.dumps(name)[1:-1]}: {json_text.dumps(value)}")
            for name, value in (approval.arguments or {}).items()
        ]
        message = f"{approval.tool} can do damage. Run it?\n\n" + "\n".join(lines)
        return cls(approval.id, message.rstrip(), {"title": "approval"})

    @property
    def key(self) -> str:
        """Its name among a result's `inputRequests`."""
        title = self.schema.get("title")
        return title if isinstance(title, str) and _KEY.fullmatch(title) else "answer"

    def params(self, problem: str = "") -> dict[str, Any]:
        shape = Shape(self.schema)
        fields = {name: _field(m) or _json_field(m) for name, m in shape.properties.items()}
        form: dict[str, Any] = {"type": "object", "properties": fields}
        if required := [name for name in shape.get("required", ()) if name in fields]:
            form["required"] = required
        return {"message": f"{self.message}\n\n{problem}".rstrip(), "requestedSchema": form}

    def input_required(self, problem: str = "") -> dict[str, Any]:
        params = orjson.Fragment(json_text.dumps(self.params(problem)))
        requests = {self.key: {"method": METHOD, "params": params}}
        return {"resultType": "input_required", "inputRequests": requests}

    def content_json(self, response: dict[str, Any]) -> str:
        given = response.get("content")
        content = dict(given) if isinstance(given, dict) else {}
        for name, member in Shape(self.schema).properties.items():
            if isinstance(content.get(name), str) and not _field(member):
                with contextlib.suppress(
                    json_text.JsonError
                ):  # Then it is meant as the text it is.
                    content[name] = json_text.parse(json_text.check_count(content[name]))
        return json_text.dumps(content)


def _visible(text: str) -> str:
    """Spell out what would not show, or would reorder what does."""
    return "".join(c if c.isprintable() else json.dumps(c)[1:-1] for c in text)


def _labels(member: Shape) -> dict[str, Any]:
    return {key: text for key in ("title", "description") if (text := member.get(key))}


def _field(member: Shape) -> dict[str, Any] | None:
    """None if a form has no such field."""
    kind, *others = sorted(member.types - {"null"}) or [""]
    if kind == "integer" and others == ["number"]:
        kind, others = "number", []
    if others or kind not in _KEYWORDS:
        return None
    field = {"type": kind} | _labels(member)
    for keyword in (*_KEYWORDS[kind], "default"):
        if (value := member.get(keyword)) is not None:
            field[keyword] = value
    if kind == "string":
        field |= _choices(member, "oneOf")
        if member.get("format") in _FORMATS:
            field["format"] = member.get("format")
    elif kind == "array":
        if not (member.items.types == {"string"} and (choices := _choices(member.items, "anyOf"))):
            return None
        field["items"] = choices if "anyOf" in choices else {"type": "string"} | choices
    return field


def _choices(member: Shape, titled_as: str) -> dict[str, Any]:
    options = member.get("oneOf") or member.get("anyOf") or ()
    if options and all(isinstance(o, dict) and isinstance(o.get("const"), str) for o in options):
        titled = [{"const": o["const"], "title": o.get("title", o["const"])} for o in options]
        return {titled_as: titled}
    if not (values := [value for value in member.get("enum", ()) if value is not None]):
        return {}
    titles = member.get("enumNames")
    return {"enum": values} | ({"enumNames": titles} if titles else {})


def _json_field(member: Shape) -> dict[str, Any]:
    labels = _labels(member)
    description = f"{labels.get('description', '')} Write it as JSON.".lstrip()
    return {"type": "string"} | labels | {"description": description}
