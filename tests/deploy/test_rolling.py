"""Restarts and a crash, under load, behind a real balancer."""

import asyncio
import json
import os
import queue
import signal
import time
from collections import Counter

import httpx2
import pytest

from tests.deploy.fleet import KEY, fleet_in
from tests.deploy.load import Load
from tests.support.probing import in_background, raw_channel
from tests.support.waiting import PATIENCE, eventually, eventually_async
from toolcrib import AsyncClient, Client, UnavailableError
from toolcrib._protocol.worker import bearer
from toolcrib.v1 import gateway_pb2 as pb
from toolcrib.v1.gateway_pb2_grpc import GatewayServiceStub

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
        probe = httpx2.get(f"{replica.http_url}/readyz", trust_env=False)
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


def outlive_a_stream(address):
    """Open a CallTools stream, and use it once more after it was asked to move."""
    requests = queue.SimpleQueue()
    with raw_channel(address) as channel:
        call_tools = GatewayServiceStub(channel).CallTools
        answers = call_tools(iter(requests.get, None), metadata=bearer(KEY), timeout=PATIENCE)
        assert next(answers).draining
        call = pb.CallToolRequest(tool="ledger.echo", arguments_json='{"entry": "x"}', call_id="1")
        requests.put(pb.CallToolsRequest(calls=[call]))
        requests.put(None)
        assert [result.data_json for each in answers for result in each.results] == ['"x"']


async def test_an_old_stream_is_asked_to_move_and_its_calls_can_still_be_cancelled(fleet):
    replica = fleet.replicas["b"]
    async with AsyncClient(replica.address, key=KEY) as crib:
        arguments = {"entry": "aged", "until": "never"}
        call = asyncio.create_task(crib.tools.call("ledger.add", arguments))
        await eventually_async(lambda: "aged" in fleet.entries())
        for _ in range(2):  # Ages vary by a tenth, so after two the first stream is past its own.
            await asyncio.to_thread(outlive_a_stream, replica.address)
        call.cancel()
        with replica.client(session=False) as admin:
            await eventually_async(
                lambda: [row.outcome for row in admin.runs.inspect(crib.id)] == ["CANCELLED"]
            )


def test_a_reload_on_one_replica_reaches_the_other(fleet):
    def pids():
        crib.tools.call("ledger.echo", {"entry": "x"}).raise_for_error()
        return {worker.pid for worker in crib.admin.workers() if worker.state == "ready"}

    first, second = fleet.replicas.values()
    with first.client(session=False) as admin, second.client(session=False) as crib:
        before = pids()
        admin.admin.reload_plugins("ledger")
        eventually(lambda: pids().isdisjoint(before))
