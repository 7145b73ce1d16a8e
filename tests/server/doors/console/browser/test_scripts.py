"""The page's parsers and writers, run in the browser and judged by Python's."""

import ast
import json
import re
import shlex
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from toolcrib._formats import json_text
from toolcrib._formats.shape import Shape
from toolcrib_server.catalog.drafts import patched

pytestmark = pytest.mark.slow

MODULES = ["json", "forms/controls", "forms/form", "forms/secrets", "pages/snippets"]
NUMBERS = st.from_regex(
    r"-?(0|[1-9][0-9]{0,25})(\.[0-9]{1,25})?(e[+-]?[0-9]{1,2})?", fullmatch=True
)
KEYS = st.sampled_from(["a", "b", "a.b", "7", "__proto__", "constructor", '":']) | st.text(
    max_size=3
)
SCALARS = st.booleans() | st.text(max_size=12) | st.integers() | NUMBERS.map(Decimal)
VALUES = st.recursive(
    SCALARS | st.none(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=8,
)
OBJECTS = st.dictionaries(KEYS, VALUES, max_size=4)
NAMES = st.sampled_from(["a", "b", "c.d", "constructor"])
SETTINGS = st.dictionaries(
    NAMES, st.recursive(SCALARS, lambda inner: st.dictionaries(NAMES, inner), max_leaves=6)
)


@pytest.fixture(scope="module")
def script(browser, console):
    """Evaluates an expression of `input`, in which the page's exports are members of `m`."""
    with browser.new_context() as context:
        page = context.new_page()
        page.goto(console.http_url)
        imports = ", ".join(f"await import('./console/static/{name}.js')" for name in MODULES)
        page.evaluate(f"async () => {{ window.m = Object.assign({{}}, {imports}); }}")
        yield lambda expression, given: page.evaluate(f"input => {expression}", given)


def exactly(text):
    return json.loads(text, parse_int=lambda t: ("number", t), parse_float=lambda t: ("number", t))


@given(VALUES)
def test_shown_json_is_the_same_json_and_has_nothing_unseen(script, value):
    text = json_text.dumps(value)
    shown = script("[...m.pieces(m.pretty(m.parseTyped(input)))].map(p => p[1]).join('')", text)
    assert exactly(shown) == exactly(text)
    assert not set(shown) & set("\u202e\u200b\u00a0\u2028\x7f\x85")


@given(OBJECTS.filter(len))
def test_a_repeated_key_is_refused(script, value):
    text = f"[{json_text.dumps(value)[:-1]}, {json.dumps(next(iter(value)))} : 1}}]"
    attempt = "{ try { m.parseTyped(input) } catch (error) { return error.message } }"
    assert script(attempt, text) == "A key is repeated."


@given(NUMBERS | st.text("0123456789+-.eE ,", max_size=6))
def test_a_typed_number_keeps_its_value_or_is_refused(script, text):
    attempt = "{try { return JSON.stringify(m.readNumber(input)) } catch (e) { return e.message }}"
    if (read := script(attempt, text)).startswith("must be a number"):
        with pytest.raises(ValueError):
            json.loads(text)
    else:
        assert Decimal(read) == Decimal(text)


@given(SETTINGS, SETTINGS)
def test_a_patch_turns_the_old_settings_into_the_new(script, old, new):
    texts = [json_text.dumps(old), json_text.dumps(new)]
    patch = script("JSON.stringify(m.patchBetween(m.parse(input[0]), m.parse(input[1])))", texts)
    assert patched(Shape(), exactly(texts[0]), exactly(patch)) == exactly(texts[1])


SCHEMAS = st.recursive(
    st.sampled_from(
        [
            *({"type": name} for name in ("string", "integer", "boolean", "array", "object")),
            *({}, True, {"enum": [1, "1"]}, {"$ref": "#"}, {"type": "string", "writeOnly": True}),
        ]
    ),
    lambda inner: (
        st.builds(lambda items: {"type": "array", "items": items}, inner)
        | st.builds(lambda one: {"anyOf": [one, {"type": "null"}]}, inner)
        | st.builds(lambda *two: {"oneOf": [{"properties": {"a": s}} for s in two]}, inner, inner)
        | st.builds(lambda one: {"type": "object", "additionalProperties": one}, inner)
        | st.builds(lambda some: {"properties": some}, st.dictionaries(KEYS, inner, max_size=3))
    ),
    max_leaves=5,
)


@given(st.dictionaries(KEYS, st.tuples(SCHEMAS, VALUES), max_size=4))
def test_an_untouched_form_gives_back_what_it_was_given(script, members):
    schema = {"properties": {name: schema for name, (schema, _) in members.items()}}
    text = json_text.dumps({name: value for name, (_, value) in members.items()})
    read = "JSON.stringify(m.schemaForm(m.parse(input[0]), {value: m.parse(input[1])}).read())"
    assert exactly(script(read, [json.dumps(schema), text]) or "null") == exactly(text)


@given(OBJECTS)
def test_copied_code_holds_the_arguments_as_data(script, value):
    text = json_text.dumps(value)
    write = "[m.python, m.grpcurl].map(to => to({path: 'a.b'}, m.parse(input), {port: 1}))"
    python, grpcurl = script(write, text)
    call = ast.parse(python).body[-1].body[0].value
    arguments = eval(ast.unparse(call.args[1]), {"__builtins__": {}, "Decimal": Decimal})
    assert json_text.parse(json_text.dumps(arguments), decimals=True) == value
    words = shlex.split(grpcurl)
    assert exactly(json.loads(words[words.index("-d") + 1])["arguments_json"]) == exactly(text)


@given(st.text(st.sampled_from('\\nrt"\n\r\t-\u202e')))
def test_a_shown_string_has_its_lines_and_no_others(script, text):
    shown = script("m.withLines(m.pretty(input))", text)
    assert shown.count("\n") == len(re.findall("\r\n?|\n", text))
    assert script("m.visible(input)", text).count("\n") == shown.count("\n")
