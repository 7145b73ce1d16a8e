import os
import signal

import pytest

from tests.support.probing import (
    count,
    data,
    in_background,
    is_gone,
    local_host_of,
    wait_for,
    worker_with,
)
from tests.support.waiting import eventually

CAUSES = {
    "exit": "exited with status 3",
    "segfault": "was killed by SIGSEGV",
    "kill": "was killed by SIGKILL",
}


@pytest.mark.parametrize("how", CAUSES)
def test_a_crash_fails_that_workers_calls_alone_and_the_next_call_works(
    gateway, new_key, crib, how
):
    with gateway.client(new_key()) as bo:
        elsewhere = in_background(data, bo, "probe.wait")
        writing = in_background(crib.tools.call, "probe.wait_writing")
        wait_for(bo, "gate started")
        wait_for(crib, "gate started")
        crashed, write = crib.tools.call("probe.crash", {"how": how}), writing.result()
        data(bo, "probe.release")
        assert elsewhere.result() == data(bo, "probe.pid")
    assert crashed.error_code == write.error_code == "WORKER_CRASHED"
    assert CAUSES[how] in crashed.error
    assert ("in crash" if how == "segfault" else "last words") in crashed.error
    assert (crashed.retryable, crashed.outcome_unknown) == (True, False)
    assert (write.retryable, write.outcome_unknown) == (False, True)
    assert count(crib, "gate started") == 0  # The new worker was not sent the write.
    assert worker_with(crib, data(crib, "probe.pid")).restarts >= 1


def test_settings_outlive_a_worker_that_is_killed(crib):
    crib.toolkits.configure("locker", {"token": "t0ken", "label": "mine"})
    killed = data(crib, "locker.peek")["pid"]
    os.kill(killed, signal.SIGKILL)
    eventually(lambda: killed not in [worker.pid for worker in crib.admin.workers()])
    assert data(crib, "locker.peek")["label"] == "mine"


def test_a_crash_loop_backs_off_with_the_redacted_cause_and_recovers(crib):
    token = "marker-77d01c5e"
    crib.toolkits.configure("locker", {"token": token})
    results = []
    while not results or results[-1].error_code == "WORKER_CRASHED":
        assert len(results) < 10
        results.append(crib.tools.call("locker.leak", {"crash": True}))
    refused = results[-1]
    assert len(results) > 3
    assert (refused.error_code, refused.retryable) == ("WORKER_UNAVAILABLE", True)
    assert "exited with status 1. It keeps crashing. The next try is in" in refused.error
    assert "printed [redacted]" in refused.error
    assert token not in refused.error
    eventually(lambda: crib.tools.call("locker.peek").success)


def test_only_admins_see_the_output_of_a_worker_that_all_share(tight, tight_user):
    admin = tight_user()
    admin.toolkits.configure("probe", name="ours", scope="operator")
    with tight.client(tight.add_user("onlooker")) as agent:
        assert "last words" not in agent.tools.call("ours.crash").error
    assert "last words" in admin.tools.call("ours.crash").error


def test_the_local_host_dying_heals_by_itself(tight, tight_user):
    crib = tight_user()
    crib.toolkits.configure("locker", {"token": "t0ken", "label": "kept"})
    writing = in_background(crib.tools.call, "probe.wait_writing")
    wait_for(crib, "gate started")
    worker = data(crib, "probe.pid")
    local_host_of(tight).kill()
    write = writing.result()
    assert (write.error_code, write.outcome_unknown) == ("WORKER_CRASHED", True)
    assert data(crib, "locker.peek")["label"] == "kept"
    assert count(crib, "gate started") == 0
    eventually(lambda: is_gone(worker))
