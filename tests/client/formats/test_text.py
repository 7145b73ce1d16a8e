"""Telling how bytes spell text."""

import contextlib
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from toolcrib._formats import text as module
from toolcrib._formats.text import TextEncoding, detect_encoding

LEGACY = [
    ("Jiří Dvořák;Plzeň\nŠárka Nováková;České Budějovice\n", "cp1250"),
    ("Łukasz Wiśniewski;Łódź\nMałgorzata Dąbrowska;Gdańsk\n", "iso8859-2"),
    ("Ayşe Yılmaz;İstanbul\nÇağrı Öztürk;Muğla\n", "cp1254"),  # noqa: RUF001
    ("Jörg Müller;München\nJürgen Weiß;Köln\n", "cp1252"),
    ("Jörg Müller;München\nJürgen Weiß;Köln\n", "cp850"),
    ("Иван Петров;Москва\nПётр Кузнецов;Тверь\n", "koi8-r"),  # noqa: RUF001
    ("山田太郎;東京\nご注文の商品を発送しました。\n", "cp932"),
]


@pytest.mark.parametrize("plain_rows", [0, 20_000])
@pytest.mark.parametrize(("rows", "name"), LEGACY, ids=[name for _, name in LEGACY])
def test_legacy_text_is_read_however_much_ascii_comes_first(rows, name, plain_rows):
    text = "name;city\n" + "Ann Lee;Leeds\n" * plain_rows + rows
    found = detect_encoding(raw := text.encode(name))
    assert found.guessed and found.decode(raw).splitlines()[-2:] == rows.splitlines()


@given(st.sampled_from(["", "BMW", "\x1b[31m"]), st.text(st.characters(codec="utf-8")))
def test_utf8_is_never_a_guess(start, rest):
    text = start + " " + rest.replace("\0", "").replace("$", "")
    assert detect_encoding(text.encode(), legacy="cp1250") == TextEncoding("utf-8")


@given(st.binary(), st.sampled_from([None, "cp1250"]))
def test_any_bytes_get_the_same_usable_answer_as_a_file_of_them(raw, legacy):
    found = detect_encoding(raw, legacy=legacy)
    assert found == detect_encoding(io.BytesIO(raw), legacy=legacy)
    with contextlib.suppress(UnicodeError):
        assert found is None or isinstance(found.decode(raw), str)


def test_ascii_is_only_a_guess_for_a_file_that_goes_on_past_the_limit(monkeypatch):
    monkeypatch.setattr(module, "_SCANNED_BYTES", 10)
    raw = b"plain\n" * 20_000
    assert detect_encoding(io.BytesIO(raw)) == TextEncoding("utf-8", guessed=True)
    assert detect_encoding(raw) == TextEncoding("utf-8")
