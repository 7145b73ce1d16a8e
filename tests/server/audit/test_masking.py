import json
import string

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from toolcrib_server.audit.masking import MAX_ARGUMENT_CHARS, MAX_DETAIL_CHARS, mask, mask_detail
from toolcrib_server.call.arguments import Reading, mask_unchecked, read_arguments
from toolcrib_server.identity.redaction import Redactor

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
    [
        '"token"',
        ":",
        '"',
        "\\",
        "\0",
        "$a$",
        "/*",
        "--",
        "\n",
        "E'",
        "password",
        "=",
        "'",
        "://",
        "@",
    ]
)


def read(text, schema_json="{}"):
    return read_arguments(text, Reading(schema_json, Redactor(), False, False, {}, (), {})).masked


@given(harmless, styles)
def test_text_without_a_secret_is_kept_as_it_was_sent(value, style):
    text = json.dumps({"value": value}, **style)
    assert mask(text, PIN_SCHEMA) == (text, ())


@given(harmless, secret_names, anything, styles)
def test_a_secret_member_is_replaced_whole_and_the_rest_stays(other, name, inside, style):
    def document(secret):
        return {"before": other, "in": [{name: secret, "after": other}]}

    masked, taken = mask(json.dumps(document([inside, SECRET]), **style), PIN_SCHEMA)
    assert json.loads(masked) == document("[redacted]")
    assert SECRET in taken


@pytest.mark.parametrize(
    "form", ['{{password: "{}"}}', "<password>{}</password>", '{{"pin": "{}"', '["{}"]', "{}"]
)
def test_text_that_cannot_be_parsed_is_not_stored(form):
    text = form.format(SECRET)
    for masked in (read(text), mask_unchecked(text, None, Redactor())):
        assert masked.text.startswith(f"[{len(text)} characters, not stored: not valid JSON")
        assert SECRET not in masked.text


@given(st.dictionaries(_plain_text, anything, max_size=4), styles)
def test_without_a_schema_only_the_names_stay(arguments, style):
    masked, _ = mask(json.dumps(arguments, **style), None)
    assert json.loads(masked) == dict.fromkeys(arguments, "[redacted]")


@given(st.lists(fragments | st.text(max_size=3)).map("".join))
def test_masked_arguments_are_still_json(text):
    assert len(json.loads(mask(json.dumps({text: 1, f"{text}x": text * 3})).text)) == 2


@given(st.integers(0, 80))
def test_no_cut_leaves_part_of_a_secret(short_of):
    url = f"pg://ana:{SECRET}@db/shop"
    masked = read(json.dumps({"other": " " * (MAX_ARGUMENT_CHARS - short_of), "url": url}))
    detail = mask_detail(" " * (MAX_DETAIL_CHARS - short_of) + SECRET, masked.secrets)
    assert SECRET[:3] not in masked.text + detail


def test_an_error_is_not_stored_if_the_secrets_are_too_many_to_look_for():
    masked = read(json.dumps({"password": [SECRET] * 101}))
    assert mask_detail(f"{SECRET} is wrong", masked.secrets) == "[redacted]"


@pytest.mark.parametrize(
    ("before", "form", "after"),
    [
        ("postgresql://ana:", "{}", "@db/shop"),
        ("host=db password=", "{}", " user=ana"),
        ("https://example.com/?page=2&access_token=", "{}", "&size=1"),
        ("curl -H 'X: Bearer ", "{}", "'"),
        ('{"user": "ana", "password": ', '"{}"', "}"),
        ("<login><password>", "{}", "</password></login>"),
        ("ALTER ROLE ana PASSWORD ", "'{}'", " VALID UNTIL 'infinity'"),
        ("ALTER ROLE ana PASSWORD ", "E'{}'", "; DELETE FROM t"),
        ("ALTER ROLE ana PASSWORD ", "U&'{}'", ";"),
        ("ALTER ROLE ana PASSWORD\r\n\t", "'{}'", ";"),
        ("ALTER ROLE ana PASSWORD /* new */ -- one\n", "'{}'", ";"),
        ("ALTER ROLE ana PASSWORD", "'{}'", ";"),
        ("ALTER ROLE ana PASSWORD ", "$${}$$", ";"),
        ("ALTER ROLE ana PASSWORD ", "$pw${}$pw$", ";"),
        ("DO 'ALTER ROLE ana PASSWORD ", "''{}''", "';"),
        ("CREATE USER ana IDENTIFIED WITH sha2 BY ", "'{}'", ";"),
        ('UPDATE users SET "password" = ', "'{}'", " WHERE id = 1"),
    ],
)
@given(secret=st.text(string.ascii_letters + string.digits + "._-", min_size=16, max_size=40))
@settings(max_examples=10)
def test_a_secret_inside_a_string_is_masked_there_and_in_the_error(secret, before, form, after):
    masked = read(json.dumps({"text": before + form.format(secret) + after}))
    assert json.loads(masked.text)["text"] == f"{before}[redacted]{after}"
    assert mask_detail(f"{secret} is wrong", masked.secrets) == "[redacted] is wrong"


@pytest.mark.parametrize("literal", ["'a''{}'", r"E'a\'{}'", r"'a\'{}'", "'a'\n  '{}'", "'a b {}'"])
def test_a_literal_is_masked_to_its_end(literal):
    sql = f"ALTER ROLE ana PASSWORD {literal.format(SECRET)}; DELETE FROM t"
    assert json.loads(mask(json.dumps(sql)).text).endswith("PASSWORD [redacted]; DELETE FROM t")


@pytest.mark.parametrize(
    "sql",
    [
        "UPDATE t SET note = 'reset password' WHERE id = 1; DELETE FROM t WHERE a = 'b'",
        "SELECT 'password', 'token'::text, \"password\" FROM t WHERE password = $1",
    ],
)
def test_a_statement_that_only_names_a_password_is_kept(sql):
    assert json.loads(mask(json.dumps(sql)).text) == sql


@pytest.mark.parametrize(
    "member",
    [
        {"anyOf": [{"writeOnly": True}, {"type": "null"}]},
        {"type": "array", "items": {"writeOnly": True}},
        {"$ref": "#/$defs/Pin"},
        {"$ref": "#/$defs/a~1b"},
        {"$ref": "#/$defs/Both/anyOf/1"},
        {"$ref": "#anchor"},
    ],
)
def test_a_schema_marks_a_secret_through_its_wrappers(member):
    definitions = {"Pin": {"writeOnly": True}, "Loop": {"$ref": "#/$defs/Loop"}}
    definitions |= {"a/b": {"writeOnly": True}, "Both": {"anyOf": [{}, {"writeOnly": True}]}}
    schema = {"properties": {"pin": member, "n": {"$ref": "#/$defs/Loop"}}, "$defs": definitions}
    assert mask('{"pin": 1234, "n": 1}', json.dumps(schema))[0] == '{"pin":"[redacted]","n":1}'


def test_a_name_is_judged_after_its_escapes_and_a_count_of_tokens_is_no_secret():
    masked, _ = mask('{"\\u0074oken": "abc", "max_tokens": 5}')
    assert json.loads(masked) == {"token": "[redacted]", "max_tokens": 5}
