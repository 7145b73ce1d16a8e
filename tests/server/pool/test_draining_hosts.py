"""Several hosts for one plugin, and hosts that leave."""

import httpx2
from grpc_health.v1 import health_pb2, health_pb2_grpc

from tests.server.pool.by_hand import Host, plugin
from tests.support.probing import data, in_background, raw_channel, worker_address
from tests.support.waiting import PATIENCE, eventually
from toolcrib.v1 import worker_pb2 as pb

DRAINING = pb.HostFrame(draining=pb.Draining())
Status = health_pb2.HealthCheckResponse


def offered_by(crib):
    return {host.name: host.toolkits for host in crib.admin.hosts()}


def second_host(bare, ana, token, offer):
    host = Host(worker_address(bare), token, offer, name="second")
    eventually(lambda: "second" in offered_by(ana))
    return host


def test_a_draining_host_finishes_its_write_while_new_calls_go_to_another(bare, ana, host):
    writing = in_background(data, ana, "kit.write")
    old = host.worker()
    write = old.next_call()
    with second_host(bare, ana, host.token, plugin()) as second:
        host.send(DRAINING)
        eventually(lambda: offered_by(ana) == {"by-hand": [], "second": ["kit"]})
        reading = in_background(data, ana, "kit.read")
        new = second.worker()
        new.answer(new.next_call(), "2")
        assert reading.result(PATIENCE) == 2
        assert host.unread("stop") == []
        old.answer(write)
        assert writing.result(PATIENCE) == 1
        assert host.obey_stop().worker_id == old.id


def test_a_call_whose_worker_was_starting_on_a_draining_host_waits_for_the_next(bare, ana, host):
    writing = in_background(data, ana, "kit.write")
    host.connect()
    host.send(DRAINING)
    host.obey_stop()
    with second_host(bare, ana, host.token, plugin()) as second:
        worker = second.worker()
        worker.answer(worker.next_call())
        assert writing.result(PATIENCE) == 1


def test_the_workers_of_one_configuration_spread_over_hosts(bare, ana, host):
    host.register(plugin(workers=2))
    with second_host(bare, ana, host.token, plugin(workers=2)) as second:
        calls = [in_background(data, ana, "kit.read")]
        workers = [in_background(each.worker) for each in (host, second)]
        first = eventually(lambda: [w.result() for w in workers if w.done()])[0]
        numbers = [first.next_call()]
        calls.append(in_background(data, ana, "kit.read"))
        numbers.append(first.next_call())
        assert len({worker.result(PATIENCE).id for worker in workers}) == 2
        for number in numbers:
            first.answer(number)
        assert [call.result(PATIENCE) for call in calls] == [1, 1]


def test_calls_go_to_the_listed_version_which_is_no_draining_hosts(bare, ana, host):
    newer = plugin()
    newer.toolkits[0].definition.description = "Newer."
    with second_host(bare, ana, host.token, newer) as second:
        for serving, description in ((second, "Newer."), (host, "")):
            eventually(lambda text=description: ana.toolkits.list()[0].description == text)
            reading = in_background(data, ana, "kit.read")
            worker = serving.worker()
            worker.answer(worker.next_call())
            assert reading.result(PATIENCE) == 1
            serving.send(DRAINING)


def test_both_probes_say_whether_some_host_takes_workers(bare, ana, host):
    def readyz():
        response = httpx2.get(f"{bare.http_url}/readyz", trust_env=False)
        return response.status_code, response.text

    with raw_channel(bare.address) as channel:
        health, request = health_pb2_grpc.HealthStub(channel), health_pb2.HealthCheckRequest()
        watching = health.Watch(request, timeout=PATIENCE)
        assert (next(watching).status, readyz()) == (Status.SERVING, (200, "ok\n"))
        host.send(DRAINING)
        assert next(watching).status == health.Check(request).status == Status.NOT_SERVING
        assert readyz() == (503, "no worker host is attached\n")
        assert httpx2.get(f"{bare.http_url}/healthz", trust_env=False).status_code == 200
