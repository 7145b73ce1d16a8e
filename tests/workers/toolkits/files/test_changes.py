import asyncio
import errno
import os

import pytest

from tests.workers.toolkits.files.calling import configured, lay_out, snapshot


def failing(number):
    def call(*args, **keywords):
        raise OSError(number, os.strerror(number))

    return call


async def test_a_new_file_gets_its_folders_and_exactly_its_content(tools, root):
    data = await tools.data("write", path="d/e/a.txt", content="é\r\n")
    assert data == {"path": "d/e/a.txt", "encoding": "utf-8", "bytes_written": 4, "created": True}
    await tools.data("write", path="d/e/b", content="AP\n8=", encoding="base64")
    assert sorted(snapshot(root / "d/e").values()) == [b"\0\xff", "é\r\n".encode()]


@pytest.mark.parametrize("hard_links", [True, False])
async def test_of_many_who_create_one_file_exactly_one_does(tools, root, monkeypatch, hard_links):
    if not hard_links:
        monkeypatch.setattr(os, "link", failing(errno.EPERM))
    calls = [tools.call("write", {"path": "d/a", "content": str(n)}) for n in range(10)]
    results = await asyncio.gather(*calls)
    (winner,) = [n for n, result in enumerate(results) if result.success]
    assert list(snapshot(root / "d").values()) == [str(winner).encode()]
    assert '"overwrite"' in results[winner - 1].error


async def test_overwriting_keeps_the_mode_and_never_shows_half_a_file(tools, root):
    lay_out(root, {"a": "old"})
    (root / "a").chmod(0o750)
    (root / "link").symlink_to("a")
    with (root / "a").open() as reader:
        data = await tools.data("write", path="link", content="new", mode="overwrite")
        assert reader.read() == "old"
    assert not data["created"] and (root / "link").is_symlink()
    assert ((root / "a").read_text(), (root / "a").stat().st_mode & 0o777) == ("new", 0o750)


async def test_a_write_that_fails_leaves_the_old_file_and_no_draft(tools, root, monkeypatch):
    lay_out(root, {"a": "old"})
    monkeypatch.setattr(os, "fsync", failing(errno.ENOSPC))
    result = await tools.failure("write", path="a", content="new", mode="overwrite")
    assert "No space left" in result.error
    assert list(snapshot(root).values()) == [b"old"]


async def test_an_append_that_is_cut_short_is_taken_back(tools, root, monkeypatch):
    lay_out(root, {"a": "old"})
    write = os.write
    monkeypatch.setattr(os, "write", lambda fd, data: write(fd, b"ne" if data == b"new" else data))
    result = await tools.failure("write", path="a", content="new", mode="append")
    assert "Nothing was added" in result.error and (root / "a").read_text() == "old"


async def test_nothing_is_written_to_a_root_that_was_replaced(tools, root):
    moved = root.rename(root.with_name("old"))
    root.mkdir()
    assert "restart" in (await tools.failure("write", path="a", content="")).error
    assert snapshot(moved) == {}


@pytest.mark.parametrize("name", ["utf-8", "utf-8-sig", "utf-16"])
async def test_a_file_keeps_its_encoding_and_its_one_mark(tools, root, name):
    await tools.data("write", path="a", content="café\n", encoding=name)
    await tools.data("write", path="a", content="thé\n", mode="append")
    assert (root / "a").read_bytes() == "café\nthé\n".encode(name)
    await tools.data("write", path="a", content="crème\n", mode="overwrite")
    assert (root / "a").read_bytes() == "crème\n".encode(name)
    await tools.data("write", path="a", content="🙂", mode="overwrite", encoding="utf-8")
    assert (root / "a").read_bytes() == "🙂".encode()


@pytest.mark.parametrize("mode", ["append", "overwrite"])
async def test_only_ascii_is_written_in_a_guessed_encoding(tools, root, mode):
    lay_out(root, {"a": (old := "Müller\n".encode("cp1252")), "b": old, "c": old})
    refused = await tools.failure("write", path="a", content="Jörg", mode=mode)
    assert refused.error_code == "INVALID_ARGUMENTS" and "Pass encoding" in refused.error
    await tools.data("write", path="a", content="Jörg", mode=mode, encoding="cp1252")
    await tools.data("write", path="b", content="Ann", mode=mode)
    async with configured(root, legacy_encoding="cp1252") as western:
        await western.data("write", path="c", content="Jörg", mode=mode)
    kept = old if mode == "append" else b""
    written = [(root / name).read_bytes() for name in "abc"]
    assert written == [kept + b"J\xf6rg", kept + b"Ann", kept + b"J\xf6rg"]


async def test_only_ascii_is_appended_to_a_file_that_looks_binary(tools, root):
    lay_out(root, {"a": b"\0\1M\xfcller"})
    assert "encoding" in (await tools.failure("write", path="a", content="ö", mode="append")).error


async def test_appends_at_once_all_arrive_even_if_the_file_is_new(tools, root):
    lines = [f"{n}\n" for n in range(10)]
    await asyncio.gather(*(tools.data("write", path="a", content=n, mode="append") for n in lines))
    assert sorted((root / "a").read_text().splitlines(keepends=True)) == lines


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"path": "new/a", "content": "🙂", "encoding": "cp1252"}, "cp1252 cannot hold"),
        ({"path": "new/a", "content": "é!", "encoding": "base64"}, "not base64"),
        ({"path": "new/", "content": ""}, "names a folder"),
        ({"path": "d", "content": "", "mode": "overwrite"}, "is a folder"),
        ({"path": "new/../../a", "content": ""}, "does not exist"),
        ({"path": "new/" * 64 + "a", "content": ""}, "64 levels"),
    ],
)
async def test_a_refused_write_changes_nothing(tools, root, arguments, cause):
    lay_out(root, {"d/old": b"caf\xe9\n"})
    before = snapshot(root)
    assert cause in (await tools.failure("write", **arguments)).error
    assert snapshot(root) == before


async def test_a_folder_with_contents_goes_only_when_asked_and_links_go_alone(tools, root, outside):
    lay_out(root, {"d/e/a": ""})
    (root / "d/out").symlink_to(outside)
    (root / "link").symlink_to(outside)
    assert "recursive" in (await tools.failure("delete", path="d")).error
    assert await tools.data("delete", path="d", recursive=True) == {"path": "d", "deleted": 4}
    await tools.data("delete", path="link/", recursive=True)
    assert snapshot(root) == {} and (outside / "a.txt").exists()


@pytest.mark.parametrize("path", ["", ".", "./", "d/..", "d/.", "{}"])
async def test_the_root_cannot_be_deleted(tools, root, path):
    lay_out(root, {"d/a": ""})
    result = await tools.failure("delete", path=path.format(root), recursive=True)
    assert result.error_code == "INVALID_ARGUMENTS" and (root / "d/a").exists()


async def test_a_delete_that_stops_part_way_says_where(tools, root, monkeypatch):
    lay_out(root, {"d/e/a": ""})
    monkeypatch.setattr(os, "rmdir", failing(errno.EACCES))
    error = (await tools.failure("delete", path="d", recursive=True)).error
    assert '"d/e" cannot be deleted: Permission denied' in error and "so far: 1" in error


async def test_read_only_removes_the_tools_that_change_things(root):
    async with configured(root, read_only=True) as tools:
        assert tools.names == ["list", "read", "stream", "search"]
