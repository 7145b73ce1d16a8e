"""A result as the model reads it."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from toolcrib import Content, ToolResult
from toolcrib._providers.answers import IMAGES, answer

PNG = b"\x89PNG\r\n\x1a\n"


def read(max_chars=1000, **fields):
    return answer(ToolResult(**{"success": True} | fields), max_chars, IMAGES)


@pytest.mark.parametrize(
    ("data_json", "text"),
    [
        ('{"n": 1.10, "id": 9007199254740993}', '{"n": 1.10, "id": 9007199254740993}'),
        ('"two\\nlines"', "two\nlines"),
        ('"\\ud800"', '"\\ud800"'),
        ('" "', '" "'),
        ("null", "null"),
        ("", "Done. The tool returned nothing."),
    ],
)
def test_data_is_the_tools_own_text_and_never_blank(data_json, text):
    assert read(data_json=data_json).text == text


def test_a_failure_has_its_code_its_data_and_what_to_do():
    failure = {"success": False, "error_code": "TIMEOUT", "error": "Too slow."}
    assert read(**failure, data_json="[1]", retryable=True).text == (
        "Error (TIMEOUT): Too slow.\n\n[1]\n[The same call is safe to make again.]"
    )
    assert "Check before you repeat it" in read(5, **failure, outcome_unknown=True).text


def test_a_long_result_says_that_it_was_cut_and_keeps_its_warnings():
    text = read(20, data_json='["abc", "defghijklmnopqrs"]', warnings=["Stale."]).text
    assert text.startswith('["abc"]\n[Cut to fit 20 characters. Shown: the first 1 of 2 items.')
    assert text.endswith("[Warning: Stale.]")


@settings(max_examples=40)
@given(st.lists(st.integers(0, 10**9), min_size=1, max_size=5), st.integers(8, 60))
def test_a_cut_never_shows_part_of_a_number(numbers, max_chars):
    shown = read(max_chars, data_json=str(numbers)).text.split("\n")[0]
    whole = [int(part) for part in shown.strip("[]").split(",") if part.strip()]
    assert whole == numbers[: len(whole)]


def test_text_files_and_links_are_text_and_a_copy_of_the_data_is_dropped():
    content = [
        Content("text", text="[1]"),
        Content("file", data=b"\xef\xbb\xbfa,b", name="rows.csv"),
        Content("link", uri="urn:x", name="More"),
    ]
    text = read(data_json="[1]", content=content).text
    assert text == '[1]\n\nFile "rows.csv":\na,b\n\nLink: More <urn:x>'


def test_a_legacy_text_file_is_read_and_marked_as_a_guess():
    rows = "name,city\nJiří Dvořák,Brno"
    text = read(content=[Content("file", data=rows.encode("cp1250"), name="a.csv")]).text
    assert text == f'File "a.csv" (read as cp1250, which is a guess):\n{rows}'


def test_an_image_goes_by_its_bytes_and_not_by_its_label():
    wrong = Content("file", data=PNG, mime_type="image/jpeg")
    broken = Content("image", data=b"<html>", mime_type="image/png")
    made = read(content=[wrong, broken])
    assert [file.mime_type for file in made.attachments] == ["image/png"]
    assert made.text.startswith("[The result's image (image/png, 6 bytes) is left out")


def test_files_past_the_limits_become_a_few_notes():
    large = read(content=[Content("image", data=PNG + bytes(2_000_000))] * 2)
    assert len(large.attachments) == 1
    assert "(1.9 MiB) is left out: it is past the limit" in large.text
    many = read(content=[Content("image", data=PNG)] * 100)
    assert len(many.attachments) == 20
    assert many.text.endswith("[70 more such notes are left out.]")
