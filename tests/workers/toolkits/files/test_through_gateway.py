"""What only a real gateway and a sandboxed worker can show."""

import pytest

from tests.workers.toolkits.files.calling import lay_out


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return tmp_path_factory.mktemp("files")


@pytest.fixture(scope="module")
def crib(gateway, root):
    """One configured client for this file, since each configuration starts a process."""
    key = gateway.add_user("files-admin", "admin")
    with gateway.client(key) as client:
        reply = client.toolkits.configure("files", {"root": str(root)})
        assert reply.status == "ok", reply.message
        yield client


def test_every_tool_works_under_the_sandbox(crib, root):
    def data(tool, **arguments):
        return crib.tools.call(f"files.{tool}", arguments).raise_for_error().data

    data("write", path="d/menu", content="café\n", encoding="cp1252")
    (root / "d/menu").chmod(0o750)
    data("write", path="d/menu", content="thé\n", mode="overwrite", encoding="cp1252")
    data("write", path="d/menu", content="crème\n", mode="append", encoding="cp1252")
    assert (root / "d/menu").stat().st_mode & 0o777 == 0o750
    assert data("read", path="d/menu")["text"] == "thé\ncrème\n"
    assert data("search", path="d", pattern="^cr.me", regex=True)["matches"][0]["line"] == 2
    assert [entry["path"] for entry in data("list", path="d")["entries"]] == ["d/menu"]
    assert data("delete", path="d", recursive=True)["deleted"] == 2


def test_a_write_protected_file_is_not_replaced(crib, root):
    lay_out(root, {"kept": "old"})
    (root / "kept").chmod(0o444)
    result = crib.tools.call("files.write", {"path": "kept", "content": "", "mode": "overwrite"})
    assert "Permission denied" in result.error
    assert (root / "kept").read_text() == "old"


def test_a_file_larger_than_a_result_streams_and_ends_though_it_grows(crib, root):
    text = ("é" + "x" * 99 + "\n") * 170_000
    lay_out(root, {"big.log": text})
    with crib.tools.stream("files.stream", {"path": "big.log"}) as events:
        chunks = [next(events).data["text"]]
        with (root / "big.log").open("a") as log:
            log.write("later\n")
        chunks += [event.data["text"] for event in events]
    assert events.result.success and "".join(chunks) == text


def test_a_user_who_is_no_admin_cannot_choose_a_root(gateway, new_key, root):
    with gateway.client(new_key("agent")) as agent:
        reply = agent.toolkits.configure("files", {"root": str(root)})
    assert reply.status == "error" and "operator" in reply.message
