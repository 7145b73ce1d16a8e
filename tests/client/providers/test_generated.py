"""Properties of the export, over generated schemas."""

import json

import jsonschema_rs
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.client.providers.exporting import NULL, Exported, obj, ref, tool
from tests.client.strategies import number_texts
from tests.support.providers import export_faults

LEGAL = ["a", "b", "top", "title", "type", "default", "properties"]
ODD = [*LEGAL, "$top", "$ref", "at<", "at>", "page[n]", ""]
SCALARS = {"string": "s", "integer": 3, "number": 0.5, "boolean": True, "null": None}

# Hypothesis draws a seed and these build from it: its own recursive strategies are far slower.
randoms = st.randoms(use_true_random=True)


def wild(random, depth=3):
    """Any keywords together, whether or not they make sense."""

    def inner():
        return wild(random, depth - 1)

    def several():
        return [inner() for _ in range(random.randint(1, 3))]

    def members():
        return {name: inner() for name in random.sample(ODD, random.randint(0, 3))}

    values = ["a", 'q"', 1, 1.0, 2**70, 0.5, True, None, [], {"$ref": "x"}]
    makers = {
        "type": lambda: random.sample([*SCALARS, "object", "array"], random.randint(1, 3)),
        "$ref": lambda: random.choice(["#", "#/$defs/A", "#/$defs/b~1c", "#/properties/a"]),
        "enum": lambda: random.sample(values, random.randint(0, 3)),
        "required": lambda: random.sample(ODD, 2),
        "pattern": lambda: "".join(random.choices([*r"a^$()[]{}|*+?\-,1&", "(?=", r"\p{L}"], k=4)),
        "format": lambda: random.choice(["uuid", "int64"]),
        "description": lambda: "Words.",
        **dict.fromkeys(("const", "default"), lambda: random.choice(values)),
        **dict.fromkeys(("minimum", "maxItems", "minLength"), lambda: random.randint(0, 2)),
        **dict.fromkeys(("exclusiveMinimum", "uniqueItems"), lambda: random.random() < 0.5),
    }
    if depth:
        makers |= dict.fromkeys(("anyOf", "oneOf", "allOf", "prefixItems"), several)
        makers |= dict.fromkeys(("items", "additionalProperties", "not", "if"), inner)
        makers |= dict.fromkeys(("properties", "patternProperties"), members)
    if random.random() < 0.1:
        return random.random() < 0.5
    return {key: makers[key]() for key in random.sample(list(makers), random.randint(0, 5))}


def record(random, names, depth):
    chosen = random.sample(names, random.randint(0, 3))
    required = [name for name in chosen if random.random() < 0.5]
    members = {name: exact(random, names, depth - 1) for name in chosen}
    if random.random() < 0.4 and (name := random.choice(names)) not in members:
        members[name] = ref("A")
    return obj(members, *required, additionalProperties=False)


def exact(random, names, depth):
    """A schema that the export can say in full."""
    kind = random.choice(
        ["scalar", "enum", *["object", "object", "array", "choice", "map"] * depth]
    )
    if kind == "object":
        whole = record(random, names, depth)
        return random.choice([whole, {"allOf": [{"description": "Words."}, whole]}])
    if kind == "array":
        return {"type": "array", "items": exact(random, names, depth - 1)}
    if kind == "map":
        return {"type": "object", "additionalProperties": exact(random, names, depth - 1)}
    if kind == "choice":
        return {"anyOf": [record(random, names, depth), exact(random, names, depth)]}
    if kind == "enum":
        return {"enum": random.sample(["x", "y", 1], 2)}
    return {"type": random.choice(list(SCALARS))}


def exact_root(random, names):
    return record(random, names, 3) | {"$defs": {"A": record(random, names, 2)}}


def instance(random, schema, root, depth=0):
    """A value that the schema allows, as a model would write one."""
    if "$ref" in schema:
        return instance(random, root["$defs"][schema["$ref"].split("/")[-1]], root, depth)
    if "allOf" in schema:
        return instance(random, schema["allOf"][-1], root, depth)
    if options := schema.get("anyOf"):
        ending = depth > 3 and NULL in options
        return None if ending else instance(random, random.choice(options), root, depth)
    if "enum" in schema:
        return random.choice(schema["enum"])
    if schema["type"] == "array":
        return [instance(random, schema["items"], root, depth + 1) for _ in range(depth < 4)]
    if schema["type"] != "object":
        return SCALARS[schema["type"]]
    members = {
        name: member
        for name, member in schema.get("properties", {}).items()
        if name in schema.get("required", ()) or (depth < 4 and random.random() < 0.7)
    }
    if isinstance(rest := schema.get("additionalProperties"), dict) and depth < 4:
        members["top"] = rest
    return {name: instance(random, member, root, depth + 1) for name, member in members.items()}


@given(randoms)
def test_any_schema_exports_validly_to_every_provider(random):
    definitions = {"A": wild(random), "b/c": wild(random)}
    members = {name: wild(random) for name in ("a", random.choice(ODD))}
    root = {"allOf": [wild(random, 2)]} if random.random() < 0.3 else {}
    assert export_faults(tool(root | {"properties": members, "$defs": definitions})) == []


@given(randoms, st.sampled_from(["anthropic", "openai-chat-strict"]))
def test_what_the_export_allows_comes_back_as_what_the_tool_allows(random, provider):
    original = exact_root(random, ODD)
    made = Exported(provider, original)
    for _ in range(3):
        arguments = instance(random, made.schema, made.schema)
        jsonschema_rs.validate(made.schema, arguments)
        jsonschema_rs.validate(original, made.restored(json.dumps(arguments)))


@given(randoms, st.sampled_from(["anthropic", "gemini"]))
def test_the_export_allows_what_the_tool_allows(random, provider):
    original = exact_root(random, LEGAL)
    made = Exported(provider, original)
    for _ in range(3):
        arguments = instance(random, original, original)
        jsonschema_rs.validate(made.schema, arguments)
        assert made.restored(arguments) == arguments


@settings(max_examples=30)
@given(number_texts)
def test_a_number_keeps_its_digits_while_an_alias_is_undone(number):
    made = Exported("openai-chat-strict", obj({"$top": {"type": "number"}, "b": NULL}, "b"))
    assert made.sent(f'{{"top":{number},"b":null}}') == f'{{"$top":{number},"b":null}}'
