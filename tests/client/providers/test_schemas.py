"""Definitions that every provider takes, and arguments that find their way back. No gateway."""

import json
import re

import pytest

from tests.client.providers.exporting import INTEGER, NULL, STRING, Exported, obj, ref, tool
from tests.support.providers import ADAPTERS, export_faults, faults
from toolcrib import InvalidRequestError, LimitError
from toolcrib.providers import AnthropicTools, GeminiTools, OpenAIChatTools

STRICT = "openai-chat-strict"
everywhere = pytest.mark.parametrize("provider", ADAPTERS)


def names_of(*paths):
    return {path: name for name, path in AnthropicTools([tool({}, p) for p in paths]).paths.items()}


def test_names_are_legal_distinct_and_the_same_whatever_else_is_listed():
    long = "shop." + "x" * 74
    paths = ["a.b_c", "a_b.c", "a.b.c", "a.b__c", "a__b.c", "a_.b", f"{long}1", f"{long}2"]
    paths += [f"shop.{'x' * 40}{middle}{'x' * 40}" for middle in "ab"]
    names = names_of(*paths)
    assert len(set(names.values())) == len(paths)
    assert all(re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,63}", name) for name in names.values())
    assert all(names_of(path) == {path: names[path]} for path in paths)
    assert (names["a.b_c"], names["a_b.c"]) == ("a__b_c", "a_b__c")


def test_a_tool_that_two_searches_found_is_exported_once():
    assert len(AnthropicTools([tool({}), tool({})]).definitions) == 1


@everywhere
def test_aliases_are_undone_at_every_depth_but_not_among_the_users_own_keys(provider):
    odd = ["at<", "at>", "at_lt", "$top", "", "名", "前", "1st", "é" * 70, "é" * 71]
    row = obj(dict.fromkeys(odd, INTEGER))
    free = {"type": "object", "additionalProperties": row}
    made = Exported(provider, obj({"rows[]": {"type": "array", "items": row}, "free": free}))
    aliases = list(made.properties["rows"]["items"]["properties"])
    assert aliases[:4] == ["at_lt_2", "at_gt", "at_lt", "top"]
    assert made.properties["rows"]["description"] == 'Stands for "rows[]".'
    given, wanted = ({name: at for at, name in enumerate(names)} for names in (aliases, odd))
    restored = made.restored({"rows": [given], "free": {"top": given}})
    assert restored == {"rows[]": [wanted], "free": {"top": wanted}}


def test_the_branch_that_fits_decides_what_a_key_means():
    query = obj({"kind": {"const": "query"}, "$top": INTEGER})
    labels = obj({"kind": {"const": "labels"}}, additionalProperties=INTEGER)
    made = Exported("anthropic", obj({"x": {"oneOf": [query, labels]}}))
    assert made.restored({"x": {"kind": "query", "top": 1}})["x"] == {"kind": "query", "$top": 1}
    assert made.restored({"x": {"kind": "labels", "top": 1}})["x"] == {"kind": "labels", "top": 1}


def test_arguments_with_nothing_to_undo_are_sent_as_the_model_wrote_them():
    made = Exported(STRICT, obj({"n": {"type": "number"}, "$top": INTEGER}))
    assert made.sent('{ "n": -0 }') == '{ "n": -0 }'


def test_a_hundred_levels_of_a_recursive_choice_are_undone():
    branches = [obj({"$next": ref("N"), tag: INTEGER}, additionalProperties=False) for tag in "ab"]
    made = Exported(STRICT, obj({"$next": ref("N")}) | {"$defs": {"N": {"anyOf": branches}}})
    text = '{"next":' * 99 + '{"b":1}' + "}" * 99
    assert made.sent(text) == text.replace("next", "$next")


@everywhere
def test_a_choice_at_the_root_says_which_arguments_go_together(provider):
    cat = obj({"kind": {"const": "cat"}, "lives": INTEGER}, "kind", "lives")
    dog = obj({"kind": {"const": "dog"}, "tricks": STRING}, "kind")
    made = Exported(provider, obj({"name": STRING}, "name", oneOf=[cat, dog]))
    assert set(made.properties) == {"name", "kind", "lives", "tricks"}
    assert made.strict or set(made.schema["required"]) == {"name", "kind"}
    sets = '(kind="cat", lives) or (kind="dog", optional tricks)'
    assert made.schema["description"] == f"Give one of these sets: {sets}."


@pytest.mark.parametrize(
    ("given", "wanted"),
    [
        (
            {"allOf": [INTEGER | {"minimum": 1}, {"minimum": 3}, {"type": "number"}]},
            INTEGER | {"minimum": 3},
        ),
        (INTEGER | {"minimum": 1, "exclusiveMinimum": True}, INTEGER | {"exclusiveMinimum": 1}),
        ({"const": "a"}, STRING | {"enum": ["a"]}),
        ({"enum": ["a", None]}, {"anyOf": [STRING | {"enum": ["a"]}, NULL]}),
        ({"type": "array"}, {"type": "array", "items": {}}),
        ({"type": "object"}, {"type": "object", "properties": {}, "additionalProperties": True}),
        (
            {"type": "array", "items": [INTEGER, STRING], "additionalItems": False},
            {"type": "array", "items": {"anyOf": [INTEGER, STRING]}},
        ),
        ({"$ref": "#/properties/other~1one/anyOf/0"}, STRING),
        (
            {"$ref": "#/definitions/a%20b", "description": "Own."},
            STRING | {"description": "Own."},
        ),
        ({"$ref": "#/properties/x"}, {}),
        ({"$ref": "#anchor"}, {}),
        (STRING | {"not": {"const": "a"}}, STRING | {"description": '(not: {"const":"a"})'}),
        (STRING | {"title": "X", "x-order": 1, "nullable": True}, STRING),
    ],
)
def test_a_schema_is_said_in_the_words_that_providers_know(given, wanted):
    root = obj({"x": given, "other/one": {"anyOf": [STRING]}}, definitions={"a b": STRING})
    assert Exported("anthropic", root).properties["x"] == wanted


@pytest.mark.parametrize("pattern", [r"^[a-z0-9_-]{1,64}$", r"^(?:\d+\.)*\d+$", r"a|[^\]]+?"])
def test_a_plain_pattern_is_kept(pattern):
    text = STRING | {"pattern": pattern}
    assert Exported(STRICT, obj({"x": text}, "x")).properties["x"] == text


@pytest.mark.parametrize(
    "pattern",
    [r"^\p{Lu}+$", r"(?!a)", r"(a)\1", r"(?i)a", r"a++", r"[[:alpha:]]", r"(", r"[a--b]"],
)
def test_a_pattern_that_some_engine_refuses_moves_to_the_description(pattern):
    made = Exported("openai-chat", obj({"x": STRING | {"pattern": pattern}}))
    assert made.properties["x"] == STRING | {"description": f"(pattern: {pattern})"}


@everywhere
def test_a_number_that_a_double_would_change_is_given_as_text(provider):
    bounds = '"minimum":0.10,"maximum":1e400,"multipleOf":0.12345678901234567890'
    members = f'"x":{{"type":"number",{bounds}}},"id":{{"const":9007199254740993}}'
    made = Exported(provider, f'{{"properties":{{{members}}},"required":["x","id"]}}')
    note = "(maximum: 1e400, multipleOf: 0.12345678901234567890)"
    assert made.properties["x"] == {"type": "number", "minimum": 0.1, "description": note}
    assert made.properties["id"] == INTEGER | {"description": "(enum: [9007199254740993])"}


TREE = obj({"tree": ref("Tree")}, "tree") | {
    "$defs": {"Tree": obj({"left": ref("Tree"), "n": INTEGER}, "n"), "Unused": STRING}
}


def test_recursion_stays_a_reference_even_in_strict_mode():
    made = Exported(STRICT, TREE)
    assert made.strict
    assert list(made.schema["$defs"]) == ["Tree"]
    assert made.schema["$defs"]["Tree"]["properties"]["left"] == {"anyOf": [ref("Tree"), NULL]}
    given = {"tree": {"n": 1, "left": {"n": 2, "left": None}}}
    assert made.restored(given) == {"tree": {"n": 1, "left": {"n": 2}}}


def test_gemini_is_told_of_recursion_in_words():
    left = Exported("gemini", TREE).properties["tree"]["properties"]["left"]
    assert left["description"] == "Has the same form as `tree`."
    assert left["additionalProperties"] is True


def nested(levels):
    return obj({"a": nested(levels - 1)}, "a") if levels else INTEGER


def words(count, length=4):
    return {"enum": [f"{n:0{length}}" for n in range(count)]}


@pytest.mark.parametrize(
    ("member", "strict"),
    [
        ({}, False),
        ({"type": "array"}, False),
        ({"type": "object"}, False),
        (obj({"a": STRING}, patternProperties={"^x-": STRING}), False),
        (obj({"a": STRING}), True),
        ({"type": ["string", "null"], "default": None}, True),
        ({"type": ["string", "null"], "default": "a"}, False),
        ({"type": ["string", "null"]}, False),
        (STRING | {"format": "uri", "maxLength": 5}, True),
        ({"enum": ['5"', "a\nb"]}, True),
        (nested(9), True),
        (nested(10), False),
        (words(1000), True),
        (words(1001), False),
        (words(251, 60), False),
        (words(200, 601), False),
        (obj({f"p{n}": INTEGER for n in range(5000)}), False),
    ],
)
def test_a_tool_is_strict_only_where_that_loses_nothing_and_is_within_limits(member, strict):
    assert Exported(STRICT, obj({"x": member})).strict is strict


def test_strict_mode_keeps_a_null_that_is_required():
    made = Exported(STRICT, obj({"a": {"type": ["string", "null"]}, "b": STRING}, "a"))
    assert made.restored({"a": None, "b": None}) == {"a": None}


def chain(count, link):
    definitions = {f"D{n}": link(ref(f"D{n + 1}"), n) for n in range(count)}
    return obj({"x": ref("D0"), "last": STRING}) | {"$defs": definitions | {f"D{count}": obj({})}}


def subsets(count):
    """Merging its `allOf`s in full would give a node for each subset of its definitions."""
    schema = chain(count, lambda next, n: obj({"a": next, "b": next}))
    schema["$defs"]["D0"] = obj({"a": {"allOf": [ref("D0"), ref("D1")]}, "b": ref("D0")})
    return schema


@pytest.mark.parametrize(
    "schema",
    [
        chain(60, lambda next, n: obj({"a": next, "b": next}, "a", "b")),
        chain(60, lambda next, n: {"anyOf": [next, {"type": "array", "items": next}]}),
        chain(60, lambda next, n: {"allOf": [next, {"oneOf": [obj({f"a{n}": {}}), obj({})]}]}),
        chain(1100, lambda next, n: next),
        chain(600, lambda next, n: {"type": "array", "items": next}),
        subsets(40),
    ],
    ids=["doubling", "choices", "combinations", "references", "depth", "subsets"],
)
@pytest.mark.parametrize("provider", [STRICT, "gemini"])
def test_a_schema_that_would_explode_stays_small_and_keeps_its_top(provider, schema):
    made = Exported(provider, schema)
    assert "string" in str(made.properties["last"])
    assert len(json.dumps(made.schema)) < 10 * len(json.dumps(schema)) + 200_000


def test_a_long_description_loses_nothing_in_chat_completions():
    text = " ".join(f"word{n}" for n in range(400))
    made = Exported("openai-chat", tool({}, description=text))
    assert (made.description + made.schema["description"]).replace("......", " ") == text


@pytest.mark.parametrize(("adapter", "most"), [(OpenAIChatTools, 128), (GeminiTools, 512)])
def test_more_tools_than_a_request_takes_are_refused_with_the_remedy(adapter, most):
    many = [tool({}, f"kit.t{n}") for n in range(most + 1)]
    assert len(adapter(many[:most]).paths) == most
    with pytest.raises(LimitError, match=rf"takes {most} tools.*query="):
        adapter(many)


@pytest.mark.parametrize(
    ("tools", "options", "remedy"),
    [
        (["db_query"], {}, "crib.tools.list"),
        (object(), {}, "crib.tools.list"),
        ([], {"max_result_chars": 0}, "1 or more"),
        ([], {"media": ["video"]}, "image, pdf, audio"),
        ([], {"media": False}, "image, pdf, audio"),
    ],
)
def test_a_wrong_argument_names_the_remedy(tools, options, remedy):
    with pytest.raises(InvalidRequestError, match=remedy):
        AnthropicTools(tools, **options)


@pytest.mark.parametrize(
    ("provider", "schema", "fault"),
    [
        ("anthropic", obj({"a[0]": STRING}), "not legal"),
        ("anthropic", obj({}, anyOf=[obj({})]), "the root has anyOf"),
        ("anthropic", obj({"a": {"minimum": 1, "exclusiveMinimum": True}}), "not valid"),
        ("openai-chat", obj({"a": {"type": "array"}}), "no items"),
        ("openai-chat", obj({"a": STRING | {"pattern": r"\p{L}"}}), "not a regex"),
        (STRICT, obj({"a": STRING}, additionalProperties=False), "not required"),
        (STRICT, nested(11), "more than 10 deep"),
        ("gemini", obj({}, "a"), "not declared"),
        ("gemini", obj({}) | {"$defs": {"A": obj({"a": ref("A")}, "a")}}, "loop"),
        ("gemini", nested(16), "more than 32 deep"),
    ],
)
def test_the_checker_finds_what_a_provider_refuses_and_the_export_mends_it(provider, schema, fault):
    made = Exported(provider, {"additionalProperties": False})
    made.schema.clear()
    made.schema.update(schema)
    assert fault in " ".join(faults(provider, made.adapter.definitions[0]))
    assert export_faults(tool(schema)) == []
