"""Restarting a worker, and reading what it printed."""

import subprocess
import sys
import time

import pytest

from tests.support.probing import data, in_background, is_gone, worker_with
from tests.support.waiting import eventually
from toolcrib import NotFoundError, PermissionDeniedError, UnavailableError
from toolcrib._protocol.limits import MIB


def test_a_restart_lets_running_calls_finish(crib):
    crib.toolkits.configure("locker", {"token": "t0ken", "label": "kept"})
    old = worker_with(crib, data(crib, "locker.peek")["pid"])
    with crib.tools.stream("locker.linger", {"seconds": 0.5}) as events:
        next(events)
        restarting = in_background(crib.admin.restart_worker, old.id)
        list(events)
    assert events.result.data == "kept"
    new = restarting.result()
    assert (new.pid, new.restarts) == (data(crib, "locker.peek")["pid"], 1)
    eventually(lambda: is_gone(old.pid))
    eventually(lambda: "locked kept" in crib.admin.worker_log(old.id))


def test_restarts_and_reloads_are_audited_unless_nothing_was_done(crib):
    worker, since = worker_with(crib, data(crib, "probe.pid")), time.time()
    for mistaken in (crib.admin.restart_worker, crib.admin.reload_plugins):
        with pytest.raises(NotFoundError):
            mistaken("nothing")
    crib.admin.restart_worker(worker.id, force=True)
    crib.admin.reload_plugins("exported")
    rows = [row for row in crib.runs.entries(since=since) if row.kind == "admin"]
    assert [(row.user, row.subject, row.outcome, row.detail) for row in rows] == [
        (worker.owner, worker.id, "ok", f"restarted {worker.owner}'s probe worker by force"),
        (worker.owner, "exported", "ok", "reloaded the plugin"),
    ]


def test_a_restart_whose_new_worker_does_not_start_is_audited_too(ana, host):
    calling = in_background(data, ana, "kit.read")
    worker, since = host.worker(), time.time()
    worker.answer(worker.next_call())
    calling.result()
    restarting = in_background(ana.admin.restart_worker, worker.id)
    host.exited(host.expect("start").start.worker_id, "could not be started")
    with pytest.raises(UnavailableError, match="no new worker started"):
        restarting.result()
    (row,) = (row for row in ana.runs.entries(since=since) if row.kind == "admin")
    assert (row.subject, row.outcome) == (worker.id, UnavailableError.reason)


def test_the_log_of_a_crashed_worker_can_be_read_without_its_secret(crib):
    crib.toolkits.configure("locker", {"token": "marker-31f7b2aa"})
    worker = worker_with(crib, data(crib, "locker.peek")["pid"])
    crib.tools.call("locker.leak", {"crash": True})
    assert "printed [redacted]" in crib.admin.worker_log(worker.id)
    with pytest.raises(NotFoundError, match="toolcrib workers"):
        crib.admin.restart_worker(worker.id)


def test_what_a_plugin_prints_at_import_goes_to_the_log(gateway):
    eventually(lambda: "The probe is imported." in gateway.log)


@pytest.mark.parametrize("word", ["noise ", "x\n"])
def test_a_megabyte_of_output_is_logged_within_limits(gateway, crib, word):
    worker = worker_with(crib, data(crib, "probe.pid"))
    data(crib, "probe.shout", {"size": MIB, "word": word})
    eventually(lambda: crib.admin.worker_log(worker.id)[-1:] == ["end of noise"])
    lines = crib.admin.worker_log(worker.id)
    assert len(lines) <= 200
    assert max(map(len, lines)) < 4100
    eventually(lambda: f"Worker {worker.id} " in gateway.log)
    assert sum(len(line) for line in gateway.log.splitlines() if worker.id in line) < MIB / 2


def test_these_are_for_admins_even_on_ones_own_worker(gateway, new_key):
    with gateway.client(new_key("agent")) as crib:
        worker, admin = worker_with(crib, data(crib, "probe.pid")), crib.admin
        for method, *arguments in [
            (admin.restart_worker, worker.id),
            (admin.worker_log, worker.id),
            (admin.hosts,),
            (admin.host_tokens,),
            (admin.add_host_token, "lab", ["kit"]),
            (admin.revoke_host_token, "lab"),
        ]:
            with pytest.raises(PermissionDeniedError):
                method(*arguments)


def test_the_listing_warns_of_workers_without_a_sandbox(tight, tight_user):
    crib = tight_user()
    assert worker_with(crib, data(crib, "probe.pid")).sandbox == "none"
    command = [sys.executable, "-m", "toolcrib", f"--data-dir={tight.data_dir}", "workers"]
    assert "have no sandbox" in subprocess.run(command, capture_output=True, text=True).stderr
