from unicodedata import normalize

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.workers.toolkits.files.calling import configured, lay_out
from toolcrib_worker.toolkits.files import _page, _text


async def test_text_is_found_in_every_encoding_but_not_in_binaries_or_links(tools, root, outside):
    line = "été secret"
    lay_out(root, {name: f"x\r\n{line}\r\n".encode(name) for name in ("cp1252", "utf-16", "utf-8")})
    lay_out(root, {"binary": b"\0\1\2secret", ".git/a": line})
    (root / "link").symlink_to(outside / "a.txt")
    assert (await tools.data("search", pattern="secret$", regex=True))["matches"] == [
        {"path": name, "line": 2, "column": 5, "text": line}
        for name in ("cp1252", "utf-16", "utf-8")
    ]


@pytest.mark.parametrize("path", [".", "a.log"])
async def test_a_log_with_a_nul_is_searched(tools, root, path):
    lay_out(root, {"a.log": "started\n" * 9 + "\0\nerror\n"})
    assert await tools.paths("search", pattern="error", path=path) == ["a.log"]


async def test_all_that_may_hide_a_match_is_listed_as_skipped(tools, root):
    lay_out(root, {"legacy": b"Ji\xf8\xed", "plain": "a"})
    (root / "link").symlink_to("plain")
    data = await tools.data("search", pattern="ř")
    assert [each["path"] for each in data["skipped"]] == ["legacy", "link"]
    lay_out(root, {"binary": b"\0\1\2a"})
    data = await tools.data("search", pattern="a")
    assert [each["path"] for each in data["skipped"]] == ["binary", "link"]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=40)
@given(
    before=st.text("aé한が", max_size=5),
    padding=st.sampled_from([0, 490, 496, 1200]),
    word=st.sampled_from(["café", "élan", "서울"]),
    saved=st.sampled_from(["NFC", "NFD"]),
    typed=st.sampled_from(["NFC", "NFD"]),
    regex=st.booleans(),
)
async def test_accents_match_in_either_form(root, before, padding, word, saved, typed, regex):
    start = normalize(saved, "x" * padding + before)
    lay_out(root, {normalize(saved, "é.txt"): start + normalize(saved, word)})
    wanted = {"pattern": normalize(typed, word), "regex": regex}
    async with configured(root) as tools:
        matches = (await tools.data("search", path=normalize(saved, "é.txt"), **wanted))["matches"]
        assert normalize(saved, "é.txt") in await tools.paths(glob=normalize(typed, "é.*"))
    assert [match["column"] for match in matches] == [len(start) + 1]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"pattern": "f(x"}, ["a.py", "a.py", "d/b.txt"]),
        ({"pattern": "f(x", "names_only": True, "limit": 1}, ["a.py", "d/b.txt"]),
        ({"pattern": "f(x", "glob": "*.txt"}, ["d/b.txt"]),
        ({"pattern": "f(x", "path": "a.py", "limit": 1}, ["a.py", "a.py"]),
        ({"pattern": "été"}, []),
        ({"pattern": "été", "ignore_case": True}, ["d/b.txt"]),
        ({"pattern": r"^f\(x\d", "regex": True}, ["a.py"]),
        ({"pattern": r"\Af\(x\d", "regex": True}, ["a.py"]),
    ],
)
async def test_options_choose_what_is_found(tools, root, arguments, expected):
    lay_out(root, {"a.py": "f(x)\nf(x2)\n", "d/b.txt": "ÉTÉ f(x)"})
    assert await tools.paths("search", **arguments) == expected


@pytest.mark.parametrize("pattern", ["(a+)+$", "(a|aa)*b", "(.*a){30}b"])
async def test_patterns_that_make_other_engines_backtrack_end(tools, root, pattern):
    lay_out(root, {"a": "a" * 100_000 + "!"})
    assert await tools.paths("search", pattern=pattern, regex=True) == []


@pytest.mark.parametrize("pattern", ["(", "(?=a)", r"(a)\1", "(a{1000}){1000}", ".{999}", "a\nb"])
async def test_a_pattern_that_cannot_be_used_is_refused(tools, pattern):
    result = await tools.failure("search", pattern=pattern, regex=True)
    assert result.error_code == "INVALID_ARGUMENTS"


async def test_a_long_line_is_shown_around_its_match_and_a_cut_is_reported(tools, root):
    lay_out(root, {"a": "x" * 500_000 + "pin" + "x" * 900_000 + "\npin"})
    data = await tools.data("search", pattern="pin")
    first, second = data["matches"]
    assert first["text"] == "…" + "x" * 100 + "pin" + "x" * 297 + "…"
    assert (first["column"], second["line"]) == (500_001, 2)
    assert "1,000,000" in data["skipped"][0]["reason"]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    lines=st.lists(st.sampled_from(["pin", "a pin", "hay", ""]), max_size=10),
    block=st.integers(1, 30),
    context=st.integers(0, 3),
    limit=st.integers(1, 4),
    seconds=st.sampled_from([0, 10]),
)
async def test_pages_hold_every_match_once_with_its_context(
    root, monkeypatch, lines, block, context, limit, seconds
):
    monkeypatch.setattr(_text, "BLOCK_BYTES", block)
    monkeypatch.setattr(_page, "_MAX_SECONDS", seconds)
    lay_out(root, dict.fromkeys(["a/b", "c"], "".join(f"{line}\r\n" for line in lines)))
    async with configured(root) as tools:
        pages = await tools.pages("search", pattern="pin", context=context, limit=limit)
    assert all(len(page) <= limit for page in pages)
    assert [
        (match["path"], match["line"], match.get("before", []), match.get("after", []))
        for page in pages
        for match in page
    ] == [
        (path, at + 1, lines[max(0, at - context) : at], lines[at + 1 : at + 1 + context])
        for path in ("a/b", "c")
        for at, line in enumerate(lines)
        if "pin" in line
    ]
