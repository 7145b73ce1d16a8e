"""Reading `key=value` pairs and files."""

import json

import pytest
from hypothesis import given

from tests.client.strategies import texts, values
from toolcrib._cli.exits import UsageError
from toolcrib._cli.values import read_json, read_pairs, split_pairs
from toolcrib._formats import json_text
from toolcrib._formats.shape import Shape

SHAPE = Shape(
    {
        "properties": {
            "text": {"type": ["string", "null"]},
            "count": {"type": "integer"},
            "price": {"type": "number"},
            "flag": {"type": "boolean"},
            "ids": {"type": "array"},
            "tls": {"type": "object", "properties": {"ca": {"type": "string"}}},
            "a.b": {"type": "integer"},
        }
    }
)


def read(*words, **options):
    return read_pairs(split_pairs(words), SHAPE, **options)


@pytest.mark.parametrize(
    ("word", "expected"),
    [
        ("text=007", '{"text":"007"}'),
        ("text=a=b", '{"text":"a=b"}'),
        ("text=", '{"text":""}'),
        ("text=@@ana", '{"text":"@ana"}'),
        ("COUNT=007", '{"count":7}'),
        ("count=9007199254740993", '{"count":9007199254740993}'),
        ("count=many", '{"count":"many"}'),
        ("price=1.10", '{"price":1.10}'),
        ("price=1,10", '{"price":"1,10"}'),
        ("flag=True", '{"flag":true}'),
        ("ids=[1, 2]", '{"ids":[1,2]}'),
        ("tls.ca=1", '{"tls":{"ca":"1"}}'),
        ("a.b=1", '{"a.b":1}'),
        ("other=true", '{"other":true}'),
        ("other=word", '{"other":"word"}'),
    ],
)
def test_a_value_takes_the_type_that_the_schema_gives_it(word, expected):
    assert json_text.dumps(read(word)) == expected


def test_a_repeated_key_makes_a_list():
    assert read("ids=1", "ids=[2, 3]", "IDS=a") == {"ids": [1, 2, 3, "a"]}


@given(texts)
def test_text_stays_text_where_a_string_is_allowed(text):
    assert read("text=" + "@" * text.startswith("@") + text) == {"text": text}


@given(values)
def test_json_is_read_where_the_schema_names_no_type(value):
    assert read(f"other={json.dumps(value)}") == {"other": value}


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["text=a", "hunter2"], "Value 2 is not written as key=value"),
        (["=hunter2"], "Value 1 is not written as key=value"),
        (["text=a", "TEXT=hunter2"], '"TEXT" is given twice'),
        (["tls=hunter2", "tls.ca=a"], "both whole and in parts"),
        (["text=@hunter2"], "No such file.*write @@"),
        (["text=@-", "count=@-"], "Only one value"),
    ],
)
def test_a_mistake_is_named_without_repeating_the_value(words, message):
    with pytest.raises(UsageError, match=message) as caught:
        read(*words)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le"])
def test_a_file_is_read_as_editors_and_shells_save_it(tmp_path, encoding):
    text = '{"name": "Zoë"}\r\n'
    (file := tmp_path / "saved").write_bytes(text.encode(encoding))
    assert read_json(str(file)) == text
    assert read(f"text=@{file}") == {"text": text}
    assert read(f"text=@{file}", trim_files=True) == {"text": text[:-2]}


def test_a_file_in_a_legacy_encoding_is_refused_not_guessed_at(tmp_path):
    (file := tmp_path / "saved").write_bytes('{"name": "Zoë"}'.encode("cp1252"))
    with pytest.raises(UsageError, match="not UTF-8 or UTF-16"):
        read_json(str(file))


def test_an_endless_file_is_refused():
    with pytest.raises(UsageError, match="past the limit of 16 MiB"):
        read_json("/dev/zero")
