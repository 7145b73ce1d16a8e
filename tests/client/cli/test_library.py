"""`toolcrib resources` and `toolcrib prompts`, run in this process against the real gateway."""

import pytest


@pytest.fixture
def cli_key(new_key):
    return new_key("agent")


def test_a_file_is_added_found_read_and_removed(cli, tmp_path):
    (file := tmp_path / "refunds.txt").write_text("Five days.\x1b[2J", "utf-16")
    assert cli("resources", "add", str(file), "--meta", "team=finance").code == 0
    assert cli("resources").table[1][:3] == ["refunds.txt", "user", "text/plain"]
    assert cli("resources", "search", "finance", "--json").json[0]["name"] == "refunds.txt"
    assert cli("resources", "get", "refunds.txt").out == "Five days.\\x1b[2J\n"
    assert cli("resources", "remove", "refunds.txt").code == 0
    assert 'no resource "refunds.txt"' in cli("resources", "remove", "refunds.txt").err


@pytest.mark.parametrize(("kind", "name"), [("resources", "README.md"), ("prompts", "README")])
def test_a_second_file_of_one_name_is_refused_with_both_ways_on(cli, tmp_path, kind, name):
    first, second = (tmp_path / folder / "README.md" for folder in "ab")
    for file in (first, second):
        file.parent.mkdir()
        file.write_text(file.parent.name)
    assert cli(kind, "add", str(first)).code == 0
    refused = cli(kind, "add", str(second))
    assert refused.code != 0 and "--replace" in refused.err and "--name" in refused.err
    assert cli(kind, "get", name).out == "a\n"
    assert cli(kind, "add", str(second), "--replace").code == 0
    assert cli(kind, "get", name).out == "b\n"


def test_bytes_are_saved_and_not_printed(cli, tmp_path):
    (file := tmp_path / "a.png").write_bytes(b"\x89PNG\r\n")
    cli("resources", "add", str(file))
    assert "--output" in cli("resources", "get", "a.png").err
    assert cli("resources", "get", "a.png", "--json").json["content"] == "iVBORw0K"
    cli("resources", "get", "a.png", "-o", str(tmp_path / "copy"))
    assert (tmp_path / "copy").read_bytes() == file.read_bytes()


def test_a_prompt_is_rendered_with_values_as_typed(cli):
    cli("prompts", "add", "-", "--name", "quote", stdin="{{user.name}} owes {{Sum}} {{sum}}\n")
    assert cli("prompts").table[1] == ["quote", "user", "user.name Sum sum"]
    rendered = cli("prompts", "render", "quote", "user.name=null", "Sum=1.50", "sum=1e3")
    assert rendered.out == "null owes 1.50 1e3\n"
    missing = cli("prompts", "render", "quote", "Sum=1")
    assert missing.code != 0
    assert '"user.name", "sum"' in missing.err


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["-"], "--name"),
        (["no-such-file"], "No such file"),
        (["-", "--name=a", "--encoding=klingon"], "must name an encoding"),
        (["-", "--name=a", "--scope=operator"], "Only an admin"),
    ],
)
def test_a_mistake_is_explained(cli, arguments, words):
    assert words in cli("resources", "add", *arguments).err
