"""What each model provider accepts as a tool's definition.

The rules come from the providers' SDKs, their manuals and the errors that their APIs give. They
share no code with the adapters, which only `export_faults` calls.
"""

import json
import re
from functools import partial

import jsonschema_rs

from toolcrib.providers import AnthropicTools, GeminiTools, OpenAIChatTools, OpenAIResponsesTools

ADAPTERS = {
    "openai-responses": OpenAIResponsesTools,
    "openai-responses-strict": partial(OpenAIResponsesTools, strict=True),
    "openai-chat": OpenAIChatTools,
    "openai-chat-strict": partial(OpenAIChatTools, strict=True),
    "anthropic": AnthropicTools,
    "gemini": GeminiTools,
}

_ANNOTATED = {"type", "description", "enum", "anyOf", "$ref", "$defs", "minimum", "maximum"}
_NESTED = {"properties", "required", "additionalProperties", "items", "minItems", "maxItems"}
_GEMINI_KEYWORDS = _ANNOTATED | _NESTED | {"format", "title", "prefixItems", "oneOf"}
_STRICT_KEYWORDS = (
    _ANNOTATED
    | _NESTED
    | {"const", "format", "pattern", "multipleOf", "exclusiveMinimum", "exclusiveMaximum"}
)
_STRICT_FORMATS = {"date-time", "time", "date", "duration", "email", "hostname"}
_STRICT_FORMATS |= {"ipv4", "ipv6", "uuid"}


def export_faults(tool):
    """Why any provider would refuse this `ToolDefinition` once it is exported. Empty if none."""
    return [
        f"{provider}: {fault}"
        for provider, adapter in ADAPTERS.items()
        for definition in adapter([tool]).definitions
        for fault in faults(provider, definition)
    ]


def functions(provider, definition):
    """The name, description, schema and strictness of each function in an entry of `tools`."""
    if provider == "gemini":
        inner, key = definition["function_declarations"], "parameters_json_schema"
    elif provider == "anthropic":
        inner, key = [definition], "input_schema"
    else:
        assert definition["type"] == "function"
        inner, key = [definition["function"] if "chat" in provider else definition], "parameters"
    return [(one["name"], one["description"], one[key], one.get("strict")) for one in inner]


def faults(provider, definition):
    """Why `provider`, a key of ADAPTERS, would refuse this entry of a request's `tools`."""
    try:
        sent = json.loads(json.dumps(definition, allow_nan=False))
    except (TypeError, ValueError) as error:
        return [f"it is not JSON: {error}"]
    found = []
    for name, description, schema, strict in functions(provider, sent):
        if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,63}", name):
            found.append(f"the name {name!r} is not legal")
        if "chat" in provider and len(description) > 1024:
            found.append("the description is longer than 1,024 characters")
        if "responses" in provider and strict is None:
            found.append("strict is not said, and would be assumed")
        if not jsonschema_rs.meta.is_valid(schema):
            found.append("the schema is not valid JSON Schema 2020-12")
            continue
        found += _everywhere(schema)
        if provider == "gemini":
            found += _gemini(schema)
        elif provider == "anthropic":
            found += _illegal_properties(schema, r"[a-zA-Z0-9_.-]{1,64}")
        else:
            found += _openai(schema)
            found += _strict(schema) if strict else ()
    return found


def _inside(node):
    for keyword in ("properties", "patternProperties"):
        yield from node.get(keyword, {}).values()
    for keyword in ("anyOf", "oneOf", "allOf", "prefixItems"):
        yield from node.get(keyword, ())
    yield from (node[key] for key in ("items", "additionalProperties", "not") if key in node)


def _nodes(schema):
    """Each schema, with the number of objects around it in its own definition."""
    pending = [(node, 0) for node in (schema, *schema.get("$defs", {}).values())]
    while pending:
        node, depth = pending.pop()
        if isinstance(node, dict):
            yield node, depth
            pending += [(inner, depth + _has_type(node, "object")) for inner in _inside(node)]


def _has_type(node, kind):
    return kind == node.get("type") or (isinstance(node.get("type"), list) and kind in node["type"])


def _everywhere(schema):
    if schema.get("type") != "object":
        yield "the root is not an object"
    for keyword in {"anyOf", "oneOf", "allOf", "enum", "not", "$ref"} & schema.keys():
        yield f"the root has {keyword}"
    targets = {"#", *(f"#/$defs/{name}" for name in schema.get("$defs", ()))}
    for node, _ in _nodes(schema):
        if _has_type(node, "array") and not isinstance(node.get("items"), dict):
            yield "an array has no items"
        if _has_type(node, "object") and "properties" not in node:
            yield "an object has no properties"
        if node.get("$ref", "#") not in targets:
            yield f"{node['$ref']} is not one of the root's definitions"
        if set(node.get("required", ())) - set(node.get("properties", ())):
            yield "a required property is not declared"
        if node.get("enum") == []:
            yield "an enum is empty"


def _illegal_properties(schema, legal):
    for node, _ in _nodes(schema):
        for name in node.get("properties", ()):
            if not re.fullmatch(legal, name):
                yield f"the property {name!r} is not legal"


def _openai(schema):
    for node, _ in _nodes(schema):
        pattern = node.get("pattern", "")
        if re.search(r"\(\?<?[=!]", pattern):
            yield f"the pattern {pattern} looks around"
        try:
            re.compile(pattern)
        except re.error:
            yield f"the pattern {pattern} is not a regex"


def _strict(schema):
    names, values = list(schema.get("$defs", ())), []
    properties = 0
    for node, depth in _nodes(schema):
        for keyword in node.keys() - _STRICT_KEYWORDS:
            yield f"strict mode has no {keyword}"
        if not node.keys() & {"type", "anyOf", "$ref"}:
            yield "a schema has no type"
        if "$ref" in node and len(node) > 1:
            yield "a $ref has something beside it"
        if node.get("format", "date") not in _STRICT_FORMATS:
            yield f"strict mode has no format {node['format']}"
        if _has_type(node, "object"):
            if node.get("additionalProperties") is not False:
                yield "an object is not closed"
            if "required" not in node or set(node["required"]) != set(node.get("properties", ())):
                yield "a property is not required"
            if depth >= 10:
                yield "objects are nested more than 10 deep"
        enum = [value if isinstance(value, str) else "" for value in node.get("enum", ())]
        if any('"' in value or "\n" in value for value in enum):
            yield "a literal has a quote or a line break"
        if len(enum) > 250 and len("".join(enum)) > 15_000:
            yield "an enum of more than 250 values has more than 15,000 characters"
        properties += len(node.get("properties", ()))
        names += node.get("properties", ())
        values += enum
    if properties > 5000:
        yield "it has more than 5,000 properties"
    if len(values) > 1000:
        yield "it has more than 1,000 enum values"
    if len("".join(names + values)) > 120_000:
        yield "its names and values have more than 120,000 characters"


def _gemini(schema):
    yield from _illegal_properties(schema, r"[A-Za-z_][A-Za-z0-9_]{0,63}")
    for node, _ in _nodes(schema):
        for keyword in node.keys() - _GEMINI_KEYWORDS:
            yield f"Gemini has no {keyword}"
        if "$ref" in node and len(node) > 1:
            yield "a $ref has something beside it"
        if any(type(value) not in (str, int, float) for value in node.get("enum", ())):
            yield "an enum has more than strings and numbers"
    if _levels(schema) > 32:
        yield "it is nested more than 32 deep"
    for name, definition in schema.get("$defs", {}).items():
        if _must_hold(definition, f"#/$defs/{name}", schema, set()):
            yield f"{name} is in a loop of required fields"


def _levels(value):
    if not isinstance(value, dict | list):
        return 0
    return 1 + max(map(_levels, value.values() if isinstance(value, dict) else value), default=0)


def _must_hold(node, target, schema, seen):
    """Whether `target` is reached with no optional property or empty array on the way."""
    if not isinstance(node, dict):
        return False
    if (reference := node.get("$ref")) == target:
        return True
    inner = [*node.get("anyOf", ()), *node.get("oneOf", ()), node.get("additionalProperties")]
    inner += [node.get("properties", {}).get(name) for name in node.get("required", ())]
    inner += [node.get("items")] if node.get("minItems") else []
    if reference and reference not in seen:
        seen.add(reference)
        inner.append(schema["$defs"].get(reference.rpartition("/")[2]))
    return any(_must_hold(one, target, schema, seen) for one in inner)
