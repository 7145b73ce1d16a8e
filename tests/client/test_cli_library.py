"""`toolcrib resources` and `toolcrib prompts`, run in this process against the real gateway."""

import pytest

from tests.client.test_cli import cli  # noqa: F401


@pytest.fixture
def cli_key(new_key):
    return new_key("agent")


@pytest.fixture
def run(cli):  # noqa: F811
    return cli


def test_a_file_is_added_found_read_and_removed(run, tmp_path):
    (file := tmp_path / "refunds.txt").write_text("Five days.\x1b[2J", "utf-16")
    assert run("resources", "add", str(file), "--meta", "team=finance").code == 0
    assert run("resources").table[1][:3] == ["refunds.txt", "user", "text/plain"]
    assert run("resources", "search", "finance", "--json").json[0]["name"] == "refunds.txt"
    assert run("resources", "get", "refunds.txt").out == "Five days.\\x1b[2J\n"
    assert run("resources", "remove", "refunds.txt").code == 0
    assert 'no resource "refunds.txt"' in run("resources", "remove", "refunds.txt").err


def test_bytes_are_saved_and_not_printed(run, tmp_path):
    (file := tmp_path / "a.png").write_bytes(b"\x89PNG\r\n")
    run("resources", "add", str(file))
    assert "--output" in run("resources", "get", "a.png").err
    assert run("resources", "get", "a.png", "--json").json["content"] == "iVBORw0K"
    run("resources", "get", "a.png", "-o", str(tmp_path / "copy"))
    assert (tmp_path / "copy").read_bytes() == file.read_bytes()


def test_a_prompt_is_rendered_with_values_as_typed(run):
    run("prompts", "add", "-", "--name", "quote", stdin="{{user.name}} owes {{Sum}} {{sum}}\n")
    assert run("prompts").table[1] == ["quote", "user", "user.name Sum sum"]
    rendered = run("prompts", "render", "quote", "user.name=null", "Sum=1.50", "sum=1e3")
    assert rendered.out == "null owes 1.50 1e3\n"
    missing = run("prompts", "render", "quote", "Sum=1")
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
def test_a_mistake_is_explained(run, arguments, words):
    assert words in run("resources", "add", *arguments).err
