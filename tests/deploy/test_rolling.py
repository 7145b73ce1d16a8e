"""Restarts and a crash, under load, behind a real balancer."""

import json
import os
import signal
import time
from collections import Counter

import httpx
import pytest

from tests.deploy.fleet import KEY, fleet_in
from tests.deploy.load import Load
from tests.support.probing import in_background
from tests.support.waiting import PATIENCE, eventually
from toolcrib import Client, UnavailableError

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def fleet(postgres_server, tmp_path_factory):
    with (
        postgres_server.new_database() as database,
        fleet_in(tmp_path_factory.mktemp("fleet"), database.url) as running,
    ):
        yield running


def hold_write(fleet, crib, entry):
    """A write that has happened, and is answered when `release` says."""
    call = in_background(crib.tools.call, "ledger.add", {"entry": entry, "until": entry})
    eventually(lambda: entry in fleet.entries())
    return call


def release(fleet, entry):
    (fleet.folder / entry).touch()


def audited_writes(fleet, load):
    """Check that each write happened once at most, as its caller was told, and has its row."""
    with Client(fleet.address, key=KEY, session=False) as crib:
        rows = [row for row in crib.runs.entries(limit=10**6) if row.subject == "ledger.add"]
    audited = Counter(json.loads(row.arguments)["entry"] for row in rows)
    written = Counter(fleet.entries())
    confirmed = {each.entry for each in load.outcomes if each.tool == "add" and not each.failure}
    assert set(written.values()) == set(audited.values()) == {1}
    assert confirmed <= written.keys() <= audited.keys()
    return {json.loads(row.arguments)["entry"]: row for row in rows}


def restart_replica(fleet, name, load):
    replica = fleet.replicas[name]
    with replica.client(session=False) as direct:
        held = hold_write(fleet, direct, f"held-on-{name}")
        os.kill(replica.pid, signal.SIGTERM)
        eventually(lambda: fleet.is_down(name))
        probe = httpx.get(f"{replica.http_url}/readyz", trust_env=False)
        assert (probe.status_code, probe.text) == (503, "the gateway is stopping\n")
        assert direct.tools.call("ledger.echo", {"entry": "still"}).data == "still"
        load.go_round()
        stopped = in_background(replica.stop)
        load.go_round()
        release(fleet, f"held-on-{name}")
        assert held.result(PATIENCE).success
    assert stopped.result(2 * PATIENCE) == 0
    bring_back(fleet, name)


def bring_back(fleet, name):
    fleet.replicas[name].start()
    eventually(lambda: fleet.is_up(name) and fleet.hosts_of(name) == {"one", "two"})


def test_a_rolling_restart_of_everything_fails_no_call(fleet):
    with Load(fleet) as load:
        load.go_round()
        for host in fleet.hosts:
            assert host.stop() == 0
            load.go_round()
            host.start()
            eventually(lambda: fleet.hosts_of("a") == fleet.hosts_of("b") == {"one", "two"})
        for name in fleet.replicas:
            restart_replica(fleet, name, load)
        before = fleet.requests_to("b")
        eventually(lambda: fleet.requests_to("b") > before)
        load.go_round()
    assert [outcome for outcome in load.outcomes if outcome.failure] == []
    audited_writes(fleet, load)


def test_killing_a_replica_fails_only_its_calls_in_flight(fleet):
    doomed, survivor = fleet.replicas.values()
    with (
        Load(fleet) as load,
        doomed.client(session=False) as on_doomed,
        survivor.client(session=False) as on_survivor,
    ):
        load.go_round()
        lost, kept = hold_write(fleet, on_doomed, "lost"), hold_write(fleet, on_survivor, "kept")
        killing = time.monotonic()
        doomed.kill()
        eventually(lambda: fleet.is_down("a"))
        noticed = time.monotonic()
        load.go_round()
        with pytest.raises(UnavailableError) as caught:
            lost.result(PATIENCE)
        release(fleet, "kept")
        assert kept.result(PATIENCE).success
        bring_back(fleet, "a")
        load.go_round()

    failed = [outcome for outcome in load.outcomes if outcome.failure]
    assert [each for each in failed if not each.began < noticed or each.ended < killing] == []
    rows = audited_writes(fleet, load)
    assert caught.value.outcome_unknown
    assert (rows["lost"].call_id, rows["lost"].outcome) == (caught.value.call_id, "started")
    for each in failed:
        if each.entry in fleet.entries() and isinstance(each.failure, UnavailableError):
            assert each.failure.outcome_unknown
