"""`toolcrib workers` and `hosts`."""

import re

from tests.support.waiting import eventually


def test_workers_are_a_table_or_json(cli):
    cli("call", "demo.mirror")
    workers = cli("workers", "--json").json
    [own] = [w for w in workers if (w["owner"], w["toolkit"]) == ("cli-tests", "demo")]
    row = [own["id"], "cli-tests", "demo", "demo", str(own["pid"]), "ready"]
    assert row in [cells[:6] for cells in cli("workers").table]


def test_a_workers_log_is_shown_and_it_is_restarted(cli):
    cli("call", "probe.shout", "size=12", "word=\x1b[2J")
    workers = cli("workers", "--json").json
    [old] = [w["id"] for w in workers if (w["owner"], w["toolkit"]) == ("cli-tests", "probe")]
    eventually(lambda: cli("workers", "log", old).out.endswith("\\x1b[2J\nend of noise\n"))
    new = cli("workers", "restart", old, "--json").json
    assert cli("call", "probe.pid", "--json").json["data"] == new["pid"]
    assert f"takes the calls of {new['id']}" in cli("workers", "restart", new["id"], "--force").out
    assert cli("workers", "log", "w_none").code == 1


def test_a_host_token_is_all_of_standard_output_and_is_never_listed(cli):
    token = cli("hosts", "add", "cli-lab", "--plugin=a", "--plugin=b").out.removesuffix("\n")
    assert re.fullmatch(r"tch_[\w-]{43}", token)
    listing = cli("hosts")
    assert listing.table[1][:2] == ["local", "(local)"]
    assert ["cli-lab", "a, b", "a, b"] in listing.table
    assert token not in listing.out + cli("hosts", "--json").out
    assert cli("hosts", "revoke", "cli-lab").code == 0
    assert "cli-lab" not in [each["name"] for each in cli("hosts", "--json").json["tokens"]]
