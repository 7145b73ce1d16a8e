"""Short ways to export a schema, to play a model, and to check a dict against an SDK's type."""

import json
import re
import types
import typing
from collections.abc import Iterable
from pathlib import Path

import typing_extensions

from tests.support.providers import ADAPTERS, faults, functions
from toolcrib import ToolDefinition
from toolcrib._formats import json_text
from toolcrib._providers.table import ModelCall

ROOT = Path(__file__).parents[3]
PAGES = [ROOT / "docs" / folder / "providers.md" for folder in ("connect", "reference")]
PNG = "iVBORw0KGgr/+/8="
INTEGER, STRING, NULL = {"type": "integer"}, {"type": "string"}, {"type": "null"}


def obj(properties, *required, **more):
    return {"type": "object", "properties": properties, "required": list(required), **more}


def ref(name):
    return {"$ref": f"#/$defs/{name}"}


def tool(schema, path="kit.tool", **fields):
    text = schema if isinstance(schema, str) else json.dumps(schema)
    return ToolDefinition(name=path.partition(".")[2], path=path, input_schema_json=text, **fields)


class Exported:
    """One tool, exported and found valid."""

    def __init__(self, provider, source):
        source = source if isinstance(source, ToolDefinition) else tool(source)
        self.adapter = ADAPTERS[provider]([source])
        [definition] = self.adapter.definitions
        assert faults(provider, definition) == []
        [(self.name, self.description, self.schema, self.strict)] = functions(provider, definition)
        self.properties = self.schema["properties"]

    def sent(self, arguments):
        """The text that the gateway would get for these arguments of the model's."""
        return self.adapter._table.request(ModelCall(self.name, arguments)).arguments_json

    def restored(self, arguments):
        return json_text.loads(self.sent(arguments))


def reply(provider, *calls):
    """A response, as plain JSON, that makes these calls: each a name and its arguments."""
    numbered = [(f"c{at}", name, given) for at, (name, given) in enumerate(calls)]
    if provider.startswith("openai"):
        numbered = [(i, n, a if isinstance(a, str) else json_text.dumps(a)) for i, n, a in numbered]
    if "responses" in provider:
        text = {"type": "output_text", "text": "Hello.", "annotations": []}
        said = {"type": "message", "id": "m", "role": "assistant", "status": "completed"}
        made = [
            {"type": "function_call", "call_id": i, "name": n, "arguments": a}
            for i, n, a in numbered
        ]
        return {"object": "response", "output": [said | {"content": [text]}, *made]}
    if "chat" in provider:
        made = [
            {"type": "function", "id": i, "function": {"name": n, "arguments": a}}
            for i, n, a in numbered
        ]
        message = {"role": "assistant", "content": "Hello.", "tool_calls": made or None}
        return {"choices": [{"index": 0, "message": message, "finish_reason": "stop"}]}
    if provider == "anthropic":
        made = [{"type": "tool_use", "id": i, "name": n, "input": a} for i, n, a in numbered]
        content = [{"type": "text", "text": "Hello."}, *made]
        return {
            "type": "message",
            "role": "assistant",
            "content": content,
            "stop_reason": "end_turn",
        }
    made = [{"functionCall": {"id": i, "name": n, "args": a}} for i, n, a in numbered]
    return {"candidates": [{"content": {"role": "model", "parts": [{"text": "Hello."}, *made]}}]}


def texts(provider, messages):
    """What the model reads for each call, where no result has files."""
    if "responses" in provider:
        return [message["output"] for message in messages]
    if "chat" in provider:
        return [message["content"] for message in messages]
    [message] = messages
    if provider == "anthropic":
        return [block["content"] for block in message["content"]]
    return [text for p in message["parts"] for text in p["function_response"]["response"].values()]


def run_from_manual(heading, **names):
    """Run the example under a heading. It is fenced as `py`, since it needs a model to talk to."""
    section = "".join(page.read_text("utf-8") for page in PAGES).split(f"# {heading}\n")[1]
    exec(re.search(r"```py\n(.*?)```", section, re.DOTALL)[1], names)
    return names


def conforms(value, hint):
    """Whether a value has an SDK's type, with every key that it requires and none that it lacks."""
    origin, inner = typing.get_origin(hint), typing.get_args(hint)
    if typing_extensions.is_typeddict(hint):
        hints = typing_extensions.get_type_hints(hint, include_extras=True)
        required = {key for key, one in hints.items() if typing.get_origin(one) is typing.Required}
        return (
            isinstance(value, dict)
            and required <= value.keys() <= hints.keys()
            and all(conforms(member, hints[key]) for key, member in value.items())
        )
    if origin in (typing.Required, typing.Annotated):
        return conforms(value, inner[0])
    if origin in (typing.Union, types.UnionType):
        return any(conforms(value, option) for option in inner)
    if origin is typing.Literal:
        return value in inner
    if origin in (list, Iterable):
        return isinstance(value, list) and all(conforms(item, inner[0]) for item in value)
    return isinstance(value, origin or hint)
