import os
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.workers.toolkits.files.calling import configured, lay_out
from toolcrib_worker.toolkits.files import _listing, _page
from toolcrib_worker.toolkits.files._glob import Glob

FILES = [".profile", "a.md", "src/b.js", "src/lib/c.ts", "src/lib/d.md", "src.txt"]
ALL = [*FILES[:2], "src", "src/b.js", "src/lib", *FILES[3:]]


@pytest.fixture
def tree(root):
    lay_out(root, dict.fromkeys(FILES, "abc"))


async def test_entries_say_what_they_are_and_links_are_not_followed(tools, root, outside):
    lay_out(root, {"d/a": "abc"})
    os.utime(root / "d/a", (0, 86_400))
    (root / "out").symlink_to(outside)
    assert (await tools.data("list", recursive=True))["entries"] == [
        {"path": "d", "type": "folder"},
        {"path": "d/a", "type": "file", "size": 3, "modified": "1970-01-02T00:00:00Z"},
        {"path": "out", "type": "link"},
    ]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({}, [".profile", "a.md", "src", "src.txt"]),
        ({"recursive": True}, ALL),
        ({"glob": "*.md"}, ["a.md"]),
        ({"glob": "*.md", "recursive": True}, ["a.md", "src/lib/d.md"]),
        ({"glob": "src/**/*.{js,ts}"}, ["src/b.js", "src/lib/c.ts"]),
        ({"glob": "src/lib/**"}, ["src/lib/c.ts", "src/lib/d.md"]),
        ({"path": "src", "glob": "./*/[a-c].??"}, ["src/lib/c.ts"]),
        ({"path": "src/b.js"}, ["src/b.js"]),
    ],
)
async def test_globs_choose_entries_and_pages_hold_each_once(tools, tree, arguments, expected):
    assert await tools.paths(**arguments) == expected
    pages = await tools.pages("list", limit=1, **arguments)
    assert [[entry["path"] for entry in page] for page in pages] == [[path] for path in expected]


async def test_deleting_between_pages_loses_no_entry(tools, root, tree):
    first = await tools.data("list", limit=1)
    (root / ".profile").unlink()
    (root / "a.md").unlink()
    second = await tools.data("list", cursor=first["next_cursor"])
    assert [entry["path"] for entry in second["entries"]] == ["src", "src.txt"]


async def test_pages_that_run_out_of_time_still_reach_the_end(tools, tree, monkeypatch):
    monkeypatch.setattr(_page, "_MAX_SECONDS", 0)
    assert len(await tools.pages("list", recursive=True)) > 1
    assert await tools.paths(recursive=True) == ALL


async def test_a_page_holds_no_more_than_max_chars(root):
    lay_out(root, {letter * 60: "" for letter in "abc"})
    async with configured(root, max_chars=130) as tools:
        assert [len(page) for page in await tools.pages("list")] == [2, 1]


async def test_folders_that_were_not_entered_are_named(tools, root, monkeypatch):
    monkeypatch.setattr(_listing, "MAX_NAMES", 3)
    lay_out(root, {".git/HEAD": "", "d/" * 65 + "a": ""} | {f"wide/{n}": "" for n in range(4)})
    data = await tools.data("list", recursive=True)
    assert [skip["path"] for skip in data["skipped"]] == [".git", "d/" * 63 + "d", "wide"]
    assert await tools.paths(path=".git") == [".git/HEAD"]


@pytest.mark.parametrize(
    "arguments", [{"glob": "../*"}, {"glob": "/*"}, {"glob": "{a,b}" * 50}, {"cursor": "x"}]
)
async def test_bad_arguments_are_refused(tools, arguments):
    assert (await tools.failure("list", **arguments)).error_code == "INVALID_ARGUMENTS"


async def test_a_glob_full_of_stars_ends(tools, root):
    lay_out(root, {"a/" * 40 + "a" * 250: ""})
    assert await tools.paths(glob="**/a/" * 30 + "*a" * 100 + "b") == []


@given(
    st.lists(st.sampled_from(["**", "*", "a", "b", "a*", "?b"]), min_size=1, max_size=5),
    st.lists(st.sampled_from(["a", "b", "ab", "aab"]), min_size=1, max_size=5),
)
def test_a_glob_agrees_with_the_regular_expression_that_it_means(steps, names):
    meant = "".join(
        "([^/]+/)*" if step == "**" else step.replace("*", "[^/]*").replace("?", "[^/]") + "/"
        for step in steps + ["*"] * (steps[-1] == "**")
    )
    glob = Glob("/".join(steps), recursive=False)
    progress = glob.start
    for name in names:
        progress = glob.advance(progress, name)
    assert glob.matches(progress) == bool(re.fullmatch(meant, "/".join(names) + "/"))


@pytest.mark.parametrize(
    ("glob", "found"),
    [
        ("shop/[sku]/*.tsx", ["shop/[sku]/page.tsx", "shop/s/page.tsx"]),
        ("shop/\\[sku\\]/*.tsx", ["shop/[sku]/page.tsx"]),
        ("shop/[^k]/*", ["shop/s/page.tsx"]),
        ("*.{py}", ["a.py"]),
        ("{{name}}/*", ["{{name}}/x"]),
        ("{{name}}/{x,y}", ["{{name}}/x"]),
    ],
)
async def test_brackets_and_braces_are_patterns_and_also_themselves(tools, root, glob, found):
    names = ["shop/[sku]/page.tsx", "shop/s/page.tsx", "a.py", "{{name}}/x"]
    lay_out(root, dict.fromkeys(names, ""))
    assert await tools.paths(glob=glob) == found


@pytest.mark.parametrize(
    "glob", ["!*.py", "*.{py", "@(a|b).py", "[[:alpha:]]", "a{1..3}", "*.+(py)", "~/*"]
)
async def test_a_glob_that_would_give_a_wrong_list_is_refused(tools, glob):
    assert "A glob has only" in (await tools.failure("list", glob=glob)).error
