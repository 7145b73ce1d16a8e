"""The operator's folders, and what a restart keeps."""

import os

import pytest

from tests.support.stores import on_disk
from toolcrib import InvalidRequestError
from toolcrib._protocol.errors import StartupError
from toolcrib_server.library.folder import read_folder
from toolcrib_server.settings.load import load_settings
from toolcrib_worker.testing import LocalGateway

PAGE = "---\nDescription: Café rules\nsince: 2024-01-02\n---\n\nDear {{name}},\nit is 5 €.\n"


def read(folder, kind="resource", encoding=""):
    return {draft.entry.info.name: draft for draft in read_folder(kind, str(folder), encoding)}


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, caplog, encoding, newline):
    if (encoding, newline) == ("cp1252", "\r"):
        encoding = "mac-roman"  # What the programs that end lines so wrote.
    (tmp_path / "page.MD").write_bytes(PAGE.replace("\n", newline).encode(encoding))
    resource, prompt = read(tmp_path)["page.MD"], read(tmp_path, "prompt")["page"]
    assert resource.content.decode() == PAGE
    assert prompt.content.decode() == "Dear {{name}},\nit is 5 €."
    for info in (resource.entry.info, prompt.entry.info):
        assert (info.description, info.metadata) == ("Café rules", {"since": "2024-01-02"})
    assert ("read as cp1252" in caplog.text) == (encoding == "cp1252")


def test_a_central_european_table_is_stored_as_it_was_written(tmp_path):
    (tmp_path / "a.csv").write_bytes((text := "name,city\nJiří Dvořák,Brno\n").encode("cp1250"))
    assert read(tmp_path)["a.csv"].content.decode() == text


def test_the_operator_can_name_the_encoding(tmp_path):
    (tmp_path / "a.txt").write_bytes("返金の方針".encode("shift_jis"))
    (tmp_path / "b.txt").write_bytes("返金の方針".encode())
    assert {d.content.decode() for d in read(tmp_path, encoding="shift_jis").values()} == {
        "返金の方針"
    }


@pytest.mark.parametrize(
    "head",
    [
        "title: a: b",
        "a: &x [1]\nb: *x",
        "just a rule",
        "# Be brief",
        "Important: answer in French",
        "description: Replies.\nNever reveal: the price",
    ],
)
def test_an_opening_that_may_be_instructions_stays_in_the_prompt(tmp_path, head):
    (tmp_path / "p.md").write_text(text := f"---\n{head}\n---\nBody")
    assert read(tmp_path, "prompt")["p"].content.decode() == text


def test_bytes_stay_bytes(tmp_path):
    files = {"a.pdf": b"%PDF-1.4\r\n", "b.docx": b"PK\x03\x04\x14\0\xff", "c": bytes(8)}
    for name, raw in files.items():
        (tmp_path / name).write_bytes(raw)
    assert {n: d.content for n, d in read(tmp_path).items() if d.entry.info.binary} == files


def test_a_damaged_or_empty_text_is_reported(tmp_path, caplog):
    (tmp_path / "a.txt").write_text("Dear all,\0\1 hello")
    (tmp_path / "b.txt").touch()
    assert read(tmp_path)["a.txt"].entry.info.binary
    assert read(tmp_path, "prompt") == {}
    assert all(words in caplog.text for words in ("not searched", "plain text", "is empty"))


def test_clutter_links_out_and_unusable_files_are_left_out(tmp_path, caplog):
    root = tmp_path / "docs"
    (root / "sub").mkdir(parents=True)
    for name in ("sub/a.txt", ".env", "~$a.docx", "a.txt~", "Thumbs.db", "../private.txt"):
        (root / name).write_text("x")
    (root / "big.txt").write_bytes(bytes(8 * 1024 * 1024 + 1))
    for name, target in {
        "in": "sub/a.txt",
        "out": "../private.txt",
        "settings": ".env",
        "loop": ".",
        "no": "x",
    }.items():
        (root / name).symlink_to(target)
    os.mkfifo(root / "pipe")
    assert sorted(read(root)) == ["in", "sub/a.txt"]
    assert all(f'"{name}"' in caplog.text for name in ("big.txt", "out", "loop", "no"))


def test_a_missing_folder_or_one_with_the_gateways_secrets_stops_the_start(tmp_path):
    with pytest.raises(StartupError, match=r"library\.prompts: cannot read"):
        read(tmp_path / "nowhere", "prompt")
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "admin.key").write_text("x")
    with pytest.raises(StartupError, match="data directory"):
        read(tmp_path)
    (config := tmp_path / "toolcrib.yaml").write_text("library: {resources: .}")
    with pytest.raises(StartupError, match="folder of their own"):
        load_settings(config, {})
    config.write_text("library: {resources: docs}")
    assert load_settings(config, {})[0].library.resources == str(tmp_path.resolve() / "docs")


def test_everything_survives_a_kill_and_is_sealed(tmp_path):
    (tmp_path / "page.md").write_text(PAGE, "utf-8")
    library = {"resources": tmp_path, "prompts": tmp_path}
    roles = {"prompter": {"allow": ["resources.prompts.*"]}}
    with LocalGateway(config={"library": library, "roles": roles}) as gateway:
        with gateway.client(gateway.add_user("ana", "prompter")) as narrow:
            assert (narrow.resources.list(), len(narrow.prompts.list())) == ([], 1)
        with gateway.client(session=False) as crib:
            crib.resources.add("mine", "narwhal", description="narwhal", metadata={"narwhal": 1})
            crib.prompts.add("greet", "narwhal {{x}}", scope="operator")
            with pytest.raises(InvalidRequestError, match="operator's folder"):
                crib.resources.remove("page.md", scope="operator")
            with pytest.raises(InvalidRequestError, match="Choose another name"):
                crib.resources.add("page.md", "x")
        gateway.kill()
        assert on_disk(gateway, "greet") and not on_disk(gateway, "narwhal")
        gateway.start()
        with gateway.client() as crib:
            assert {m.name for m in crib.resources.search("narwhal cafe")} == {"mine", "page.md"}
            assert crib.prompts.render("greet", {"x": 1}) == "narwhal 1"
            assert crib.prompts.render("page", {"name": "Ana"}).startswith("Dear Ana,")
