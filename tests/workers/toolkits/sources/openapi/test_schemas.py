"""What a tool's input schema takes, whatever dialect or mistakes the document has."""

import json

import pytest

from tests.support.providers import export_faults
from tests.workers.toolkits.sources.openapi.documents import (
    INTEGER,
    OBJECT,
    STRING,
    array,
    having,
    operation,
    parameter,
    ref,
    taking,
)

CLOSED = {"additionalProperties": False}
NAMED = {
    "Id": INTEGER | {"readOnly": True},
    "Named": having(["name"], name=STRING) | CLOSED,
    "Stored": having(["id"], id=ref("Id")),
    "Count": INTEGER | {"minimum": 1},
    "Cat": {"allOf": [ref("Pet"), having(["lives"], lives=INTEGER)]},
    "Dog": {"allOf": [ref("Pet"), having(["bark"], bark=STRING)]},
    "Pet": having(kind=STRING)
    | {
        "oneOf": [ref("Cat"), ref("Dog")],
        "discriminator": {"propertyName": "kind", "mapping": {"c": ref("Cat")["$ref"], "d": "Dog"}},
    },
    "Loop": {"allOf": [ref("Loop"), having(next={"allOf": [ref("Loop"), having(n=INTEGER)]})]},
}


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        (STRING | {"nullable": True, "enum": ["a"]}, [None, "a"], ["b"]),
        (STRING | {"x-nullable": "true"}, [None], [1]),
        ({"allOf": [ref("Count")], "nullable": True}, [None, 1], [0]),
        ({"anyOf": [ref("Count"), {"nullable": True}]}, [None, 1], ["a"]),
        ({"type": ["integer", "null"], "exclusiveMinimum": 1}, [None, 2], [1]),
        (INTEGER | {"minimum": "1", "exclusiveMinimum": True, "maximum": "x"}, [2], [1]),
        ({"type": "Long", "enum": ["1", "2"], "multipleOf": 0}, [1], ["1", 3]),
        (STRING | {"enum": [1, 1.5, True], "maxLength": -1}, ["1", "1.5", "true"], [1]),
        ({"type": "any", "enum": [], "required": "x", "properties": []}, [1, {}], []),
        (array(STRING) | {"enum": ["a"]}, [["a"]], [["b"]]),
        (array([STRING, INTEGER]), [["a", 1]], [[1, "a"]]),
        (STRING | {"pattern": r"^[\w-.]+$"}, ["a"], [1]),
        (STRING | {"pattern": r"/^\p{Lu}+$/"}, ["É"], ["é"]),
        (having(a=STRING | {"required": True}), [{"a": ""}], [{}]),
        (having(type=INTEGER, required=STRING, enum=INTEGER), [{"type": 1}], [{"enum": ""}]),
        (
            {"allOf": [ref("Named"), having(n=INTEGER)]},
            [{"name": "", "n": 1}],
            [{"name": "", "m": 1}],
        ),
        ({"oneOf": [having(a=STRING), having(b=STRING)]}, [{"a": "", "b": ""}], [1]),
        (ref("Count") | {"type": "object", "description": "Ignored before 3.1."}, [1], [0]),
        (ref("Pet"), [{"kind": "c", "lives": 9}], [{"kind": "d", "lives": 9}, {"kind": "x"}]),
        (ref("Cat"), [{"lives": 9}], [{"bark": ""}]),
        (ref("Loop"), [{"next": {"next": {"n": 1}}}], [{"next": {"next": {"n": ""}}}]),
    ],
)
async def test_a_schema_takes_what_its_author_meant(attach, schema, good, bad):
    kit = await attach(taking(schema, schemas=NAMED))
    results = [await kit.call("t.op", {"body": value}) for value in good + bad]
    assert [r.error_code for r in results] == [None] * len(good) + ["INVALID_ARGUMENTS"] * len(bad)
    assert kit.warnings + export_faults(kit.tools[0]) == []


async def test_from_3_1_what_is_beside_a_reference_counts(attach):
    kit = await attach(taking(ref("Count") | {"maximum": 5}, schemas=NAMED, version="3.1.0"))
    assert [(await kit.call("t.op", {"body": n})).success for n in (0, 5, 6)] == [
        False,
        True,
        False,
    ]


async def test_a_required_read_only_field_is_not_asked_for(attach, upstream):
    schema = {"allOf": [ref("Stored"), having(["id", "name"], name=STRING)]}
    kit = await attach(taking(array(schema), schemas=NAMED))
    assert kit.tools[0].input_schema["properties"]["body"] == array(having(["name"], name=STRING))
    await kit.call("t.op", {"body": [{"name": "a"}]})
    assert upstream.last.body == b'[{"name":"a"}]'


async def test_a_recursive_schema_carries_only_the_definitions_it_reaches(attach, upstream):
    tree = having(n=INTEGER, kids=array(ref("Tree")))
    kit = await attach(taking(ref("Tree"), schemas=NAMED | {"Tree": tree}))
    assert list(kit.tools[0].input_schema["$defs"]) == ["Tree"]
    await kit.call("t.op", {"body": {"kids": [{"kids": [{"n": 1}]}]}})
    assert upstream.last.body == b'{"kids":[{"kids":[{"n":1}]}]}'
    refused = await kit.call("t.op", {"body": {"kids": [{"kids": [{"n": "x"}]}]}})
    assert "body.kids[0].kids[0].n" in refused.error


async def test_a_base_shows_the_schemas_that_inherit_from_it(attach):
    base = {"$ref": "#/definitions/Shape"}
    schemas = {
        "Shape": having(["kind"], kind=STRING) | {"discriminator": "kind"},
        "Disc": {"allOf": [base], "x-ms-discriminator-value": "disc"} | having(radius=INTEGER),
    }
    body = {"name": "shape", "in": "body", "schema": base}
    kit = await attach(operation(method="put", version="2.0", parameters=[body], schemas=schemas))
    disc = kit.tools[0].input_schema["properties"]["body"]["anyOf"][0]
    assert disc["properties"] == {"kind": STRING | {"enum": ["disc"]}, "radius": INTEGER}
    assert (await kit.call("t.op", {"body": {"kind": "other"}})).success


async def test_notes_reach_the_reader(attach):
    said = {"pattern": "[a-", "description": "A \ud800.", "example": 7, "format": "password"}
    api = operation(parameters=[parameter("p", schema=STRING | said, deprecated=True)])
    assert (await attach(api)).tools[0].input_schema["properties"]["p"] == STRING | {
        "description": "A ?. It must match [a-",
        "examples": ["7"],
        "format": "password",
        "writeOnly": True,
        "deprecated": True,
    }


async def test_a_reference_that_leads_nowhere_deep_inside_is_reported(attach):
    kit = await attach(taking(having(a=ref("Gone"))))
    (warning,) = kit.warnings
    assert "POST /f" in warning and "schemas/Gone" in warning
    assert (await kit.call("t.op", {"body": {"a": [1]}})).success


async def test_long_descriptions_give_way_before_structure(attach):
    members = {f"m{n}": INTEGER | {"description": "é" * 60 + "x" * 900} for n in range(100)}
    (tool,) = (await attach(taking(having(**members)))).tools
    assert len(json.dumps(tool.input_schema)) <= 64_000
    kept = tool.input_schema["properties"]["body"]["properties"].values()
    assert [one["description"][:60] for one in kept] == ["é" * 60] * 100


async def test_a_huge_schema_loses_its_depths_and_still_takes_them(attach, upstream):
    def level(n):
        return having(**{f"m{k}": ref(f"L{n + 1}") | {"description": "x"} for k in range(60)})

    schemas = {f"L{n}": level(n) for n in range(300)} | {"L300": OBJECT}
    kit = await attach(taking(ref("L0"), schemas=schemas))
    assert len(json.dumps(kit.tools[0].input_schema)) <= 64_000
    assert "not described here" in kit.tools[0].input_schema["description"]
    body = {}
    for _ in range(80):
        body = {"m0": body}
    await kit.call("t.op", {"body": body})
    assert json.loads(upstream.last.body) == body
    assert not (await kit.call("t.op", {"body": {"m0": {"m1": 1}}})).success
