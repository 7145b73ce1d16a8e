import os
import socket
import unicodedata

import psutil
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.workers.toolkits.files.calling import configured, lay_out, snapshot
from toolcrib_worker import ConfigError, ToolError
from toolcrib_worker.toolkits.files._root import Root

CALLS = [
    ("list", {}),
    ("read", {}),
    ("stream", {}),
    ("search", {"pattern": "s"}),
    ("write", {"content": "x", "mode": "overwrite"}),
    ("write", {"content": "x", "mode": "append"}),
    ("delete", {"recursive": True}),
]
sharing_fixtures = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


@pytest.mark.parametrize(
    "path", ["../root2/a.txt", "d/../../root2/a.txt", "{}/a.txt", "relative/a.txt", "absolute/new"]
)
async def test_no_tool_leaves_the_root(tools, root, outside, path):
    (root / "d").mkdir()
    (root / "relative").symlink_to("../root2")
    (root / "absolute").symlink_to(outside)
    before = snapshot(outside)
    for tool, arguments in CALLS:
        result = await tools.failure(tool, path=path.format(outside), **arguments)
        assert result.error_code == "DENIED"
    assert snapshot(outside) == before


async def test_links_and_absolute_paths_that_stay_inside_work(root, tmp_path):
    lay_out(root, {"d/e/a.txt": "here"})
    (root / "near").symlink_to("d/e")
    (root / "d" / "far").symlink_to(root / "d/e/a.txt")
    (tmp_path / "alias").symlink_to(root)
    async with configured(tmp_path / "alias") as tools:
        for path in ["near/a.txt", "near/../far", f"{tmp_path}/alias/d/far", "./d//e/a.txt"]:
            data = await tools.data("read", path=path)
            assert (data["path"], data["text"]) == ("d/e/a.txt", "here")


@pytest.mark.parametrize("swapped", ["d", "d/a.txt"])
@pytest.mark.parametrize(("tool", "arguments"), CALLS)
async def test_a_link_swapped_in_at_any_step_is_not_followed(
    root, outside, monkeypatch, swapped, tool, arguments
):
    """The swap comes after the call's first system call, then after its second, and so on."""
    before = snapshot(outside)
    countdown = -1

    def swapping(real):
        def call(*args, **keywords):
            nonlocal countdown
            try:
                return real(*args, **keywords)
            finally:
                if keywords.get("dir_fd") and (countdown := countdown - 1) == 0:
                    if os.path.lexists(home / swapped):
                        (home / swapped).rename(home / "moved")
                    (home / swapped).symlink_to(outside / swapped[2:])

        return call

    monkeypatch.setattr(os, "stat", swapping(os.stat))
    monkeypatch.setattr(os, "open", swapping(os.open))
    path = "d" if tool in ("list", "search", "delete") else "d/a.txt"
    for step in range(1, 100):
        lay_out(home := root / str(step), {"d/a.txt": "mine"})
        async with configured(home) as tools:
            countdown = step
            result = await tools.call(tool, {"path": path} | arguments)
            never_swapped, countdown = countdown > 0, -1
        assert "secret" not in result.data_json and '"size":6' not in result.data_json
        assert snapshot(outside) == before
        if never_swapped:
            break
    assert step > 3 and result.success


@sharing_fixtures
@given(st.lists(st.sampled_from(["d", "e", "f", "..", ".", "", "up", "in", "abs", "out", "root2"])))
def test_a_path_leads_where_the_system_says_or_is_refused(root, outside, names):
    if not (root / "d").exists():
        lay_out(root, {"d/e/f": "", "d/f": "", "f": ""})
        for folder in (root, root / "d", root / "d/e"):
            for name, target in {"up": "..", "in": "d", "abs": root / "d", "out": outside}.items():
                (folder / name).symlink_to(target)
    steps = [root.joinpath(*names[:count]) for count in range(len(names) + 1)]
    allowed = all(step.exists() and step.resolve().is_relative_to(root) for step in steps)
    opened = Root(root)
    try:
        with opened.find("/".join([".", *names])) as place:
            found = place.status(), root / place.path
    except ToolError:
        assert not allowed
    else:
        assert allowed
        assert os.path.samestat(found[0], steps[-1].stat()) and found[1] == steps[-1].resolve()
    finally:
        opened.close()


@sharing_fixtures
@given(st.text() | st.text("./\\\0~xe9é", max_size=12))
async def test_any_path_gets_a_plain_answer_and_changes_nothing_outside(root, outside, path):
    before = snapshot(outside)
    async with configured(root) as tools:
        for tool, arguments in CALLS:
            result = await tools.call(tool, {"path": path} | arguments)
            assert result.success or "Error:" not in result.error
    assert snapshot(outside) == before
    assert sorted(root.parent.iterdir()) == [root, outside]


async def test_bad_paths_are_explained_and_leak_no_descriptor(tools, root):
    lay_out(root, {"d/a.txt": ""})
    (root / "d/loop").symlink_to("loop")
    causes = {
        "d/nope": "does not exist",
        "d": "is a folder",
        "d/a.txt/b": "not a folder",
        "d/loop": "too many links",
        "d/" + "n" * 300: "too long",
        "d/\0": "NUL",
    }
    held = psutil.Process().num_fds()
    for path, cause in causes.items():
        error = (await tools.failure("read", path=path)).error
        assert cause in error and str(root) not in error
    assert psutil.Process().num_fds() <= held


async def test_pipes_and_sockets_are_listed_and_never_opened(tools, root, monkeypatch):
    os.mkfifo(root / "pipe")
    monkeypatch.chdir(root)  # A socket's path must be short.
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind("socket")
    assert [entry["type"] for entry in (await tools.data("list"))["entries"]] == ["other"] * 2
    assert await tools.paths("search", pattern="s") == []
    for path in ("pipe", "socket"):
        for tool, arguments in CALLS[1:-1]:
            result = await tools.failure(tool, path=path, **arguments)
            assert "pipe, socket or device" in result.error


async def test_a_file_that_becomes_a_pipe_before_it_is_opened_does_not_block(
    tools, root, monkeypatch
):
    lay_out(root, {"a": "text"})
    real = os.open

    def swap_then_open(name, *args, **keywords):
        if name == "a":
            (root / "a").unlink()
            os.mkfifo(root / "a")
        return real(name, *args, **keywords)

    monkeypatch.setattr(os, "open", swap_then_open)
    assert "pipe, socket or device" in (await tools.failure("read", path="a")).error


async def test_accents_match_however_the_name_spells_them(tools, root):
    lay_out(root, {unicodedata.normalize("NFD", "résumé.txt"): "cv"})
    assert await tools.text("résumé.txt") == "cv"
    assert "exists already" in (await tools.failure("write", path="résumé.txt", content="")).error


async def test_a_name_that_is_not_utf8_can_be_listed_and_read(tools, root):
    lay_out(root, {"a": "", os.fsdecode(b"caf\xe9"): "menu", "z": ""})
    assert await tools.paths(limit=1) == ["a", r"caf\xe9", "z"]
    assert await tools.text(r"caf\xe9") == "menu"


async def test_bad_settings_are_refused_by_name(root):
    lay_out(root, {"a": ""})
    for folder, more, field, cause in [
        (root / "nope", {}, "root", "No such file"),
        (root / "a", {}, "root", "Not a directory"),
        ("relative", {}, "root", "absolute"),
        (root, {"trusted": False}, "root", "operator"),
        (root, {"legacy_encoding": "zlib"}, "legacy_encoding", "not a known encoding"),
    ]:
        with pytest.raises(ConfigError, match=cause) as caught:
            async with configured(folder, **more):
                pass
        assert caught.value.problems[0].field == field


async def test_a_name_that_only_looks_the_same_is_read_but_never_changed(tools, root):
    typed = "Shot 9.41 AM.txt"
    (root / "Shot 9.41\u202fAM.txt").write_text("one")
    assert await tools.text(typed) == "one"
    for tool, more in (("write", {"content": "", "mode": "overwrite"}), ("delete", {})):
        assert "9.41\\u202fAM" in (await tools.failure(tool, path=typed, **more)).error
    (root / "Shot\xa09.41 AM.txt").write_text("two")
    error = (await tools.failure("read", path=typed)).error
    assert "9.41\\u202fAM" in error and "Shot\\u00a0" in error


@pytest.mark.parametrize("path", ["~/notes/list.txt", "~ana/a", "$HOME/a", "C:\\a", "file:///a"])
async def test_a_path_that_only_a_shell_would_expand_is_refused(tools, root, path):
    assert str(root) in (await tools.failure("write", path=path, content="")).error
    assert not any(root.iterdir())
    await tools.data("write", path="~$draft.docx", content="")
    (root / "~").mkdir()
    assert str(root) in (await tools.failure("write", path=path, content="")).error
