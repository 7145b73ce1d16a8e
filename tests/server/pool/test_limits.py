import contextlib
from concurrent.futures import as_completed

from tests.server.pool.by_hand import Host, plugin
from tests.support.probing import data, in_background, is_gone, worker_address, worker_with
from tests.support.waiting import PATIENCE, eventually
from toolcrib_worker.testing import LocalGateway


def locker(crib, name):
    """Configure one, and return its worker's pid."""
    assert crib.toolkits.configure("locker", {"token": name}, name=name).status == "ok"
    return data(crib, f"{name}.peek")["pid"]


@contextlib.contextmanager
def busy(crib, name):
    pid = locker(crib, name)
    with crib.tools.stream(f"{name}.linger", {"seconds": 600}) as events:
        next(events)
        yield pid


def test_calls_past_a_workers_limit_queue_and_past_the_queue_are_refused(tight_user):
    crib = tight_user()
    pid = data(crib, "probe.pid")
    calls = [in_background(crib.tools.call, "probe.wait") for _ in range(4 + 3 + 1)]
    refused = next(as_completed(calls, PATIENCE)).result()
    assert (refused.error_code, refused.retryable) == ("OVERLOADED", True)
    assert "limits.queued_calls" in refused.error
    running = worker_with(crib, pid)
    assert running.active_calls == 4
    new = crib.admin.restart_worker(running.id, force=True)
    eventually(lambda: worker_with(crib, new.pid).active_calls == 3)
    data(crib, "probe.release")
    codes = sorted(call.result().error_code or "ok" for call in calls)
    assert codes == ["OVERLOADED", *["WORKER_CRASHED"] * 4, *["ok"] * 3]


def test_the_longest_idle_worker_is_evicted_and_comes_back_when_called(tight_user):
    ana, bo, cy = tight_user(), tight_user(), tight_user()
    first, second, third = locker(ana, "a"), locker(bo, "b"), locker(cy, "c")
    data(ana, "a.peek")
    fourth = locker(cy, "d")
    assert {worker.pid for worker in ana.admin.workers()} == {first, third, fourth}
    assert is_gone(second)
    assert data(bo, "b.peek")["token"] == "b"


def test_busy_workers_are_never_evicted_and_one_user_cannot_take_all(tight_user):
    ana, bo = tight_user(), tight_user()
    with busy(ana, "a") as first, busy(ana, "b") as second, busy(bo, "c") as third:
        past_share = in_background(ana.tools.call, "probe.pid")
        past_cap = bo.tools.call("probe.pid")
        assert past_cap.error_code == past_share.result().error_code == "OVERLOADED"
        assert "limits.max_workers" in past_cap.error
        assert "limits.workers_per_user" in past_share.result().error
        assert {worker.pid for worker in ana.admin.workers()} == {first, second, third}
    assert bo.tools.call("probe.pid").success


def test_a_session_with_more_toolkits_than_workers_opens(tight_user):
    entries = [
        {"toolkit": "locker", "name": f"n{n}", "config": {"token": "t", "size": n}}
        for n in range(5)
    ]
    with tight_user().session(entries) as turn:
        assert all(turn.tools.call(f"n{n}.peek").success for n in range(5))


def test_a_worker_that_stays_idle_is_stopped():
    config = {"worker_listen": "0", "local_host": False, "limits": {"worker_idle_seconds": 0.2}}
    with LocalGateway(config=config) as gateway, gateway.client() as crib:
        token = crib.admin.add_host_token("lab", ["kit"])
        with Host(worker_address(gateway), token, plugin()) as host:
            eventually(crib.admin.hosts)
            calling = in_background(data, crib, "kit.read")
            worker = host.worker()
            worker.answer(worker.next_call())
            assert calling.result() == 1
            assert host.obey_stop().worker_id == worker.id
