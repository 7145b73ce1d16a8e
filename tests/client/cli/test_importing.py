import json
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.upstream import Upstream
from tests.workers.toolkits.sources.mcp import scripted
from tests.workers.toolkits.sources.mcp.servers import HttpScript
from toolcrib._cli.editor_files import settings_of, source_name, without_comments
from toolcrib._protocol.names import is_name

SECRET = "marker-5d1f09ac"
PROGRAM = {"command": sys.executable, "args": ["-I", "-S", scripted.__file__]}


@pytest.fixture
def upstream():
    with Upstream() as started:
        yield started


@pytest.fixture
def cli_key(new_key):
    return new_key()


def saved(folder, servers, key="mcpServers"):
    entries = "".join(f"  {json.dumps(k)}: {json.dumps(v)}, // one\r\n" for k, v in servers.items())
    file = folder / "mcp.json"
    file.write_bytes(f'\ufeff/* mine */ {{"{key}": {{\r\n{entries}}},}}'.encode())
    return str(file)


@pytest.mark.parametrize("key", ["mcpServers", "servers"])
def test_an_editors_servers_become_sources_once(cli, gateway, cli_key, tmp_path, monkeypatch, key):
    monkeypatch.setenv("TALLY_KEY", SECRET)
    keeper = {"args": [*PROGRAM["args"], "--api-key", SECRET], "env": {"KEY": "${env:TALLY_KEY}"}}
    with HttpScript() as remote, gateway.client(cli_key, session=False) as crib:
        servers = {
            "Tally-Keeper": PROGRAM | keeper,
            "broken": {"command": "no-such-program"},
            "postgres": {"type": "http", "url": f"{remote.url}?key={SECRET}"},
            "off": PROGRAM | {"disabled": True},
            "toolcrib": {"command": "toolcrib", "args": ["mcp"]},
        }
        command = ["sources", "import", saved(tmp_path, servers, key), "--scope", "user"]
        declined = cli(*command, stdin="n\n")
        assert (declined.code, declined.table[1][:2]) == (1, ["Tally-Keeper", "tally_keeper"])
        assert cli("sources", "list", "--json").json == []

        first = cli(*command, "--yes")
        assert (first.code, "broken: command: There is no program" in first.err) == (1, True), (
            first.err
        )
        replacement = json.loads(first.out[first.out.index("\n{") :])
        assert replacement[key]["toolcrib"]["args"][0] == "mcp"
        facts = crib.tools.call("tally_keeper.facts").data
        assert (facts["env"]["KEY"], facts["args"]) == (SECRET, ["--api-key", SECRET])
        assert crib.tools.call("postgres_mcp.look").success
        told = [first.out, first.err, cli("sources", "list", "--json").out, gateway.log]
        told += [e.arguments for e in crib.runs.entries() if e.kind == "configure"]
        assert SECRET not in "".join(told)

        assert "tally_keeper: unchanged\npostgres_mcp: unchanged" in cli(*command, "--yes").out
        assert crib.tools.call("tally_keeper.facts").data["pid"] == facts["pid"]

        saved(tmp_path, {"Tally-Keeper": PROGRAM}, key)
        assert "Pass --replace" in cli(*command, "--yes").err
        assert crib.tools.call("tally_keeper.facts").data["args"] == facts["args"]
        assert cli(*command, "--yes", "--replace").code == 0
        assert crib.tools.call("tally_keeper.facts").data["args"] == []


@pytest.mark.parametrize(
    "args",
    [
        ["${env:OUTSIDE}"],
        ["--workspace", "${OUTSIDE}"],
        ["--header", "X:${OWN}"],
        ["--pat", "hunter"],
        ["-k", "hunter"],
        ["--oauth2Bearer=hunter"],
        ["-e", "GITHUB_PAT=hunter"],
        ["Server=a;Uid=b;Pwd=hunter"],
        ["https://example.com/x?sig=hunter"],
        ["postgres://ana:hunter@db/shop"],
        ['{"apiKey":"hunter"}'],
        ["sk-4f9a7c1e8b2d-hunter"],
    ],
)
def test_an_argument_that_may_hold_a_secret_is_sealed(tmp_path, monkeypatch, args):
    monkeypatch.setenv("OUTSIDE", "hunter")
    settings = settings_of(
        {"command": "npx", "args": args, "env": {"OWN": "hunter"}}, tmp_path, str
    )
    assert "hunter" not in repr(settings["args"])
    assert "hunter" in settings["env"][f"SECRET_ARG_{len(args)}"]


def test_plain_arguments_stay_and_paths_are_anchored(tmp_path):
    plain = ["-y", "@scope/server-x@1.2.0", "--port", "80", "https://example.com/mcp"]
    entry = {"command": "npx --token 'a b'", "args": [*plain, "--db=./new.db"]}
    settings = settings_of(entry, tmp_path, str)
    assert settings["args"] == ["--token", "${SECRET_ARG_2}", *plain, f"--db={tmp_path}/new.db"]
    assert settings["env"] == {"SECRET_ARG_2": "a b"}


def test_a_key_in_a_urls_path_is_sealed_and_sent(cli, tmp_path, upstream):
    file = saved(tmp_path, {"zap": {"url": f"{upstream.url}/s/{SECRET}/mcp"}})
    reply = cli("sources", "import", file, "--yes", "--scope", "user")
    assert SECRET not in reply.out + reply.err
    assert f"/s/{SECRET}/mcp" in upstream.received[0].target


def test_a_file_that_cannot_be_read_says_where(cli, tmp_path):
    (file := tmp_path / "mcp.json").write_text('// note\n{"servers": {"a" 1}}')
    assert "line 2" in cli("sources", "import", str(file)).err
    file.write_text("{}")
    assert "has no servers" in cli("sources", "import", str(file)).err


def test_variables_and_an_env_file_are_filled_in(tmp_path):
    (tmp_path / ".env").write_text('A="x # y"\r\nexport B=2 # two\n# C=3\nD="1\n2" # a "b"\n')
    entry = {"command": "run it", "args": ["${workspaceFolder}", "${UNSET_ONE:-z}", 80]}
    entry |= {"envFile": ".env", "env": {"B": "${input:b}"}}
    assert settings_of(entry, tmp_path, str.upper) == {
        "command": "run",
        "args": ["it", str(tmp_path), "${SECRET_ARG_3}", "80"],
        "env": {"A": "x # y", "B": "B", "D": "1\n2", "SECRET_ARG_3": "z"},
    }


@given(st.lists(st.text('a/*,]}"\\\n')), st.text("a/\"',"), st.text())
def test_comments_go_and_strings_stay(words, comment, name):
    text = "[" + "".join(f"/*{comment}*/{json.dumps(word)}, //{comment}\n" for word in words) + "]"
    assert json.loads(without_comments(text)) == words
    assert is_name(source_name(name))
