import base64

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.workers.toolkits.files.calling import configured, lay_out
from toolcrib_worker.toolkits.files import _reading, _text

WESTERN = "name;city\r\nZoë;São Paulo – “€5”\r\n"  # noqa: RUF001
PNG = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"


@pytest.mark.parametrize("name", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
async def test_a_byte_order_mark_names_the_encoding_and_is_not_text(tools, root, name):
    lay_out(root, {"a": ("\ufeff" + WESTERN + "🙂").encode(name)})
    for stated in (None, name, name[:6]):
        data = await tools.data("read", path="a", encoding=stated)
        assert (data["text"], data["encoding"]) == (WESTERN + "🙂", name)
        assert "warning" not in data


@pytest.mark.parametrize(
    ("text", "name"),
    [
        (WESTERN, "cp1252"),
        ("name,city\nJiří Dvořák,Brno\n", "cp1250"),
        ("café", "cp1252"),
        ("--output=FILE --format=json --verbose: 无法打开文件\n", "gb18030"),
        (WESTERN, "utf-16-le"),
        (WESTERN, "utf-16-be"),
        ("Привет, мир! Это проверка кодировки.\n", "cp1251"),
        ("こんにちは、世界。これはテストです。\n", "cp932"),
        ("你好世界。这是一个测试文件。\n", "gb18030"),
    ],
)
async def test_text_without_a_mark_is_guessed_and_says_so(tools, root, text, name):
    lay_out(root, {"a": text.encode(name)})
    data = await tools.data("read", path="a")
    assert (data["text"], data["encoding"]) == (text, name)
    assert "guess" in data["warning"]


@pytest.mark.parametrize(
    ("text", "name"),
    [("", "utf-8"), ("\x1b[31mred\x1b[0m é", "utf-8"), ("こんにちは", "iso2022_jp")],
)
async def test_empty_files_and_escape_codes_are_text(tools, root, text, name):
    lay_out(root, {"a": text.encode(name)})
    assert await tools.text("a") == text


async def test_an_accent_after_much_ascii_decides_the_encoding(tools, root):
    lay_out(root, {"a": ("plain\n" * 50_000 + "café\n").encode("cp1252")})
    assert await tools.text("a", start_line=-1) == "café\n"


async def test_bytes_that_do_not_decode_are_reported(tools, root):
    lay_out(root, {"a": "déjà vu ".encode() + b"\xff"})
    data = await tools.data("read", path="a", encoding="utf-8")
    assert data["text"] == "déjà vu \ufffd" and "U+FFFD" in data["warning"]


async def test_the_caller_or_the_operator_can_settle_the_encoding(tools, root):
    lay_out(root, {"old": "żółć".encode("cp1250"), "new": "żółć"})
    assert await tools.text("old", encoding="Windows-1250") == "żółć"
    async with configured(root, legacy_encoding="cp1250") as polish:
        assert [await polish.text("old"), await polish.text("new")] == ["żółć"] * 2
    for name in ("klingon", "zlib", "punycode", "\0"):
        result = await tools.failure("read", path="old", encoding=name)
        assert result.error_code == "INVALID_ARGUMENTS"


@pytest.mark.parametrize(
    ("name", "data", "kind", "mime_type"),
    [
        ("misnamed.jpg", PNG, "image", "image/png"),
        ("a.pdf", b"%PDF-1.4\n%\xe2\xe3\xcf\xd3\n", "file", "application/pdf"),
        ("a", bytes(range(256)), "file", "application/octet-stream"),
        ("a", bytes(range(1, 256)), "file", "application/octet-stream"),
    ],
)
async def test_binary_files_come_as_content(tools, root, name, data, kind, mime_type):
    lay_out(root, {name: data})
    (content,) = (await tools.call("read", {"path": name})).content
    assert (content.kind, content.mime_type, content.data) == (kind, mime_type, data)


async def test_a_binary_file_too_large_to_read_streams(tools, root):
    data = bytes(range(256)) * 33_000
    lay_out(root, {"a": data})
    result = await tools.failure("read", path="a")
    assert result.error_code == "TOO_LARGE" and "stream" in result.error
    chunks = await tools.data("stream", path="a")
    assert base64.b64decode("".join(chunk["base64"] for chunk in chunks)) == data


async def test_text_streams_decoded_or_as_its_exact_bytes(tools, root):
    text = "é🙂\r\n" * 20_000
    lay_out(root, {"a": text.encode("utf-16")})
    chunks = await tools.data("stream", path="a")
    assert len(chunks) > 1 and "".join(chunk["text"] for chunk in chunks) == text
    chunks = await tools.data("stream", path="a", encoding="base64")
    assert b"".join(base64.b64decode(c["base64"]) for c in chunks) == text.encode("utf-16")


@pytest.mark.parametrize(
    ("arguments", "text", "end_line", "rest"),
    [
        ({"max_lines": 2}, "a\nb\r\n", 2, {"start_line": 3}),
        ({"start_line": 3, "max_lines": 2}, "c\x0c\u2028\rd", 4, None),
        ({"start_line": -1}, "d", 4, None),
        ({"start_line": -9, "max_lines": 1}, "a\n", 1, {"start_line": 2}),
        ({"start_line": 5}, "", None, None),
    ],
)
async def test_a_range_of_lines(tools, root, arguments, text, end_line, rest):
    lay_out(root, {"a": "a\nb\r\nc\x0c\u2028\rd"})
    data = await tools.data("read", path="a", **arguments)
    assert (data["text"], data["end_line"], data["next"]) == (text, end_line, rest)
    assert data["total_lines"] == 4


async def test_a_large_files_lines_are_counted_only_to_find_its_end(tools, root, monkeypatch):
    monkeypatch.setattr(_reading, "_MAX_COUNTED_BYTES", 3)
    lay_out(root, {"a": "a\nb\n"})
    assert (await tools.data("read", path="a"))["total_lines"] is None
    assert await tools.text("a", start_line=-1) == "b\n"


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    parts=st.lists(st.sampled_from(["a", "é" * 49, "b" * 99, "\n", "\r", "\r\n"]), max_size=20),
    block=st.integers(1, 300),
    max_lines=st.integers(1, 5),
)
async def test_following_next_gives_the_whole_text_once(root, monkeypatch, parts, block, max_lines):
    monkeypatch.setattr(_text, "BLOCK_BYTES", block)
    lay_out(root, {"a": "".join(parts)})
    texts, rest = [], {}
    async with configured(root, max_chars=100) as tools:
        while rest is not None:
            data = await tools.data("read", path="a", max_lines=max_lines, **rest)
            texts.append(data["text"])
            rest = data["next"]
    assert "".join(texts) == "".join(parts)
    assert all(len(text) <= 100 and len(text.splitlines()) <= max_lines for text in texts)
    assert data["total_lines"] == len("".join(parts).splitlines())
