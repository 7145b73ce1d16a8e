import pytest

from toolcrib._cli.app import run

URL = "postgresql://ana:hunter2@localhost/shop"
REMOTE = "http://127.0.0.1:1"


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ([URL], "as --postgres 'URL'"),
        (["--postgres", ""], "is empty"),
        (["--postgres", f"@{URL}"], "Cannot read the file given for --postgres"),
        (["--postgres", "@-"], "Standard input carries MCP"),
        (["--postgres", URL, "--name", URL], "lower-case letters"),
        (["--name", "shop"], "or --sqlite too"),
        (["--url", URL], "HTTP address"),
        (["--url", "127.0.0.1:1"], "HTTP address"),
        (["--url", "http://ana:hunter2@127.0.0.1:1"], "no password"),
        (["--url", "http://127.0.0.1:hunter2"], "HTTP address"),
        (["--url", REMOTE], "Set TOOLCRIB_KEY"),
        (["--url", REMOTE, "--postgres", URL], "for a local gateway"),
        (["--url", REMOTE, "--allow-writes"], "for a local gateway"),
        (["--url", REMOTE, "--data-dir", "."], "Keep one"),
    ],
)
def test_a_mistake_is_named_and_the_password_is_not(arguments, said, capsys):
    with pytest.raises(SystemExit) as ended:
        run(["mcp", *arguments])
    out, err = capsys.readouterr()
    assert (ended.value.code, out) == (2, "")
    assert said in err
    assert "hunter2" not in err
