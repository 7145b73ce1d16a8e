import json
import string

import pytest
from hypothesis import given
from hypothesis import strategies as st

from toolcrib_server.audit.masking import MAX_CHARS, READ_CHARS, mask
from toolcrib_server.audit.rows import _COLUMNS, Row

SECRET = "Zq7wNeverShown4f9c2e81"
PIN_SCHEMA = json.dumps({"properties": {"pin": {"type": "string", "writeOnly": True}}})


def values(leaves, names):
    return st.recursive(
        leaves,
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(names, inner, max_size=3),
        max_leaves=8,
    )


_scalars = st.none() | st.booleans() | st.integers()
_plain_text = st.text('xyz é"\\{}[],:\n', max_size=8)
harmless = values(_scalars | _plain_text, _plain_text)
anything = values(_scalars | st.text(max_size=8), st.text(max_size=8))
secret_names = st.sampled_from(["pin", "password", "API-Key", "refresh_token", "Authorization"])
styles = st.fixed_dictionaries(
    {"ensure_ascii": st.booleans(), "indent": st.sampled_from([None, 1])}
)
fragments = st.sampled_from(
    ['"token"', ":", '"', "\\", "\\ud800", "\\u0000", "\0", "{", "[", "]", "password=", "'", "://"]
)


def stored(arguments, schema_json="", detail=""):
    row = Row(0, "call", None, "tool", arguments[:READ_CHARS], schema_json=schema_json)
    row.detail = detail
    return dict(zip(_COLUMNS, row.values(), strict=True))


@given(harmless, styles)
def test_text_without_a_secret_is_kept_as_it_was_sent(value, style):
    text = json.dumps({"value": value}, **style)
    assert mask(text, PIN_SCHEMA) == (text, [])


@given(harmless, secret_names, anything, styles)
def test_a_secret_member_is_replaced_whole_and_the_rest_stays(other, name, inside, style):
    def document(secret):
        return {"before": other, "in": [{name: secret, "after": other}]}

    masked, taken = mask(json.dumps(document([inside, SECRET]), **style), PIN_SCHEMA)
    assert json.loads(masked) == document("[redacted]")
    assert SECRET in taken


@given(anything, secret_names, st.integers(0, len(SECRET) + 3))
def test_a_secret_is_masked_in_text_that_breaks_off(other, name, lost):
    text = json.dumps({"other": other, name: [SECRET]})
    assert SECRET[:4] not in mask(text[: len(text) - lost], PIN_SCHEMA)[0]


@given(st.dictionaries(_plain_text, anything, max_size=4), styles)
def test_without_a_schema_only_the_names_stay(arguments, style):
    masked, _ = mask(json.dumps(arguments, **style), None)
    assert json.loads(masked) == dict.fromkeys(arguments, "[redacted]")


@given(st.lists(fragments | st.text(max_size=3)).map("".join), st.sampled_from([PIN_SCHEMA, None]))
def test_any_text_can_be_stored(text, schema_json):
    row = stored(text * 50, schema_json, detail=text)
    assert b"\0" not in (row["arguments"] + row["detail"]).encode()
    assert len(row["arguments"]) <= MAX_CHARS + len(" [cut]")


@given(st.sampled_from([MAX_CHARS, READ_CHARS]), st.integers(0, 80), st.booleans())
def test_no_cut_leaves_part_of_a_secret(limit, short_of, padding_is_masked):
    name = "token" if padding_is_masked else "other"
    text = json.dumps({name: " " * (limit - short_of), "url": f"pg://ana:{SECRET}@db/shop"})
    assert SECRET[:3] not in stored(text)["arguments"]


@given(
    st.text(string.ascii_letters + string.digits + "._-", min_size=16, max_size=40),
    st.sampled_from(
        [
            "postgresql://ana:{}@db/shop",
            "host=db password={} user=ana",
            "ALTER ROLE ana PASSWORD '{}' VALID UNTIL 'infinity'",
            "https://example.com/?page=2&access_token={}&size=1",
            "curl -H 'X: Bearer {}'",
            '{{"user": "ana", "password": "{}"}}',
        ]
    ),
)
def test_a_secret_inside_a_string_is_masked_there_and_in_the_error(secret, form):
    row = stored(json.dumps({"text": form.format(secret)}), detail=f"{secret} is wrong")
    shown = json.loads(row["arguments"])["text"]
    assert shown.replace("'", "") == form.format("[redacted]").replace("'", "")
    assert row["detail"] == "[redacted] is wrong"


@pytest.mark.parametrize(
    "member",
    [
        {"anyOf": [{"writeOnly": True}, {"type": "null"}]},
        {"type": "array", "items": {"writeOnly": True}},
        {"$ref": "#/$defs/Pin"},
    ],
)
def test_a_schema_marks_a_secret_through_its_wrappers(member):
    definitions = {"Pin": {"writeOnly": True}, "Loop": {"$ref": "#/$defs/Loop"}}
    schema = {"properties": {"pin": member, "n": {"$ref": "#/$defs/Loop"}}, "$defs": definitions}
    assert mask('{"pin": 1234, "n": 1}', json.dumps(schema))[0] == '{"pin": "[redacted]", "n": 1}'


def test_a_name_is_judged_after_its_escapes_and_a_count_of_tokens_is_no_secret():
    masked, _ = mask('{"\\u0074oken": "abc", "max_tokens": 5}')
    assert json.loads(masked) == {"token": "[redacted]", "max_tokens": 5}
