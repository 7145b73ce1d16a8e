"""Orders of events that real workers give only now and then."""

from concurrent.futures import wait

from tests.server.pool.by_hand import plugin
from tests.support.probing import data, in_background
from tests.support.waiting import eventually
from toolcrib.v1 import worker_pb2 as pb

PONG = pb.WorkerFrame(pong=pb.Pong())


def warm(ana, host):
    calling = in_background(data, ana, "kit.read")
    worker = host.worker()
    worker.answer(worker.next_call())
    calling.result()
    return worker


def time_out(ana, worker):
    """Returns the number of a call that the worker has been told to cancel."""
    assert ana.tools.call("kit.read", timeout=0.1).error_code == "TIMEOUT"
    return worker.expect("cancel").call


def test_a_hung_worker_keeps_anothers_write_until_it_ends_and_is_then_killed(ana, host):
    old = warm(ana, host)
    writing = in_background(data, ana, "kit.write")
    write = old.next_call()
    time_out(ana, old)
    reading = in_background(data, ana, "kit.read")
    new = host.worker()
    new.answer(new.next_call(), '"fresh"')
    assert reading.result() == "fresh"
    old.answer(write, '"written"')
    assert writing.result() == "written"
    assert host.obey_stop() == pb.StopWorker(worker_id=old.id, grace_ms=0)
    assert old.unread("start") == new.unread("start") == []


def test_a_worker_that_blocks_after_ending_its_call_is_replaced(ana, host):
    old = warm(ana, host)
    old.answer(time_out(ana, old))
    reading = in_background(data, ana, "kit.read")
    new = host.worker()
    new.answer(new.next_call())
    assert reading.result() == 1


def test_a_worker_that_blocks_after_answering_the_ping_gives_up_its_reads(ana, host):
    old = warm(ana, host)
    time_out(ana, old)
    old.send(PONG)
    reading = in_background(data, ana, "kit.read")
    new = host.worker()
    new.answer(new.next_call())
    assert reading.result() == 1


def test_a_read_that_blocks_every_worker_is_moved_once_and_then_waited_for(ana, host):
    first = warm(ana, host)
    slow = in_background(data, ana, "kit.read")
    first.next_call()
    time_out(ana, first)
    second = host.worker()
    number = second.next_call()
    time_out(ana, second)
    probing = in_background(data, ana, "kit.read")
    third = host.worker()
    third.answer(third.next_call())
    probing.result()
    second.answer(number, '"at last"')
    assert slow.result() == "at last"


def test_a_result_that_arrives_after_the_report_of_the_exit_counts(ana, host):
    writing = in_background(data, ana, "kit.write")
    worker = host.worker()
    number = worker.next_call()
    host.exited(worker.id, "exited with status 0")
    eventually(lambda: ana.admin.hosts()[0].workers == 0)
    worker.answer(number)
    assert writing.result() == 1


def test_a_call_ends_even_if_the_host_never_reports_the_exit(ana, host):
    writing = in_background(ana.tools.call, "kit.write")
    worker = host.worker()
    worker.next_call()
    worker.hang_up()
    result = writing.result()
    assert (result.error_code, result.outcome_unknown) == ("WORKER_CRASHED", True)
    assert ana.admin.hosts()[0].workers == 0


def test_a_start_that_hangs_is_killed_and_gives_its_cause(ana, host):
    calling = in_background(ana.tools.call, "kit.write")
    worker = host.connect()
    host.send(pb.HostFrame(output=pb.WorkerOutput(worker_id=worker.id, text="dialling")))
    assert host.obey_stop().grace_ms == 0
    result = calling.result()
    assert (result.error_code, result.outcome_unknown) == ("WORKER_UNAVAILABLE", False)
    assert "was not ready after 3 s.\nIts last output:\ndialling" in result.error


def test_a_start_that_is_killed_from_outside_is_tried_again_but_not_for_ever(ana, host):
    def kill_the_next():
        host.exited(host.expect("start").start.worker_id, "was killed", killed_from_outside=True)

    writing = in_background(data, ana, "kit.write")
    kill_the_next()
    worker = host.worker()
    worker.answer(worker.next_call())
    assert writing.result() == 1
    restarting = in_background(ana.admin.restart_worker, worker.id)
    for _ in range(3):
        kill_the_next()
    assert "no new worker started" in str(restarting.exception())


def test_starts_that_fail_back_off_until_the_plugin_is_loaded_again(ana, host):
    for _ in range(5):
        calling = in_background(ana.tools.call, "kit.read")
        while not calling.done():
            for order in host.unread("start"):
                host.exited(order.start.worker_id, "exited with status 7")
            wait([calling], timeout=0.01)
        assert 'The worker for "kit" exited with status 7.' in calling.result().error
    assert "The next try is in" in calling.result().error
    host.register(plugin(revision="mended"), plugin("other"))
    eventually(lambda: ana.admin.hosts()[0].problems)
    warm(ana, host)


def test_workers_of_an_earlier_revision_drain(ana, host):
    old = warm(ana, host)
    host.register(plugin(revision="2"))
    assert host.obey_stop().worker_id == old.id
    assert warm(ana, host).id != old.id
