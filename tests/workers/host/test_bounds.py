import os
import sys

import pytest

from tests.support.probing import data, names_below
from tests.support.waiting import eventually
from tests.workers.host.conftest import SNOOP
from toolcrib_worker.testing import LocalGateway

HOARD = f"{sys.executable} -S -c 'import time; x = b\"x\" * (80 << 20); time.sleep(30)'"
UNNAMED = "exec 3>$TMPDIR/f; rm $TMPDIR/f; head -c 20000000 /dev/zero >&3; sleep 30"


@pytest.fixture(scope="module")
def gateway():
    bounds = {"path": SNOOP, "processes": 20, "memory_mib": 200, "scratch_mib": 8}
    with LocalGateway(config={"plugins": [bounds]}) as gateway:
        yield gateway


@pytest.fixture(scope="module")
def neighbour(gateway):
    with gateway.client(gateway.add_user("neighbour", "agent")) as crib:
        yield crib, data(crib, "snoop.facts")["pid"]


@pytest.fixture
def crib(gateway, request):
    name = f"user{abs(hash(request.node.name))}"
    with gateway.client(gateway.add_user(name, "agent")) as crib:
        yield crib


def run(crib, line):
    return crib.tools.call("snoop.attempt", {"action": "run", "target": line})


@pytest.mark.parametrize(
    ("line", "bound"),
    [
        ("for n in $(seq 40); do setsid sleep 30.25 & done; wait", "processes allows 20"),
        (f"{HOARD} & {HOARD} & {HOARD}; wait", "memory_mib allows 200 MiB"),
        ("head -c 20000000 /dev/zero > $TMPDIR/f; sleep 30", "scratch_mib allows 8 MiB"),
        ("mkdir d; cd d; seq 4000 | xargs touch; sleep 30", "scratch_mib allows 8 MiB"),
        (UNNAMED, "scratch_mib allows 8 MiB"),
    ],
)
def test_past_a_bound_the_call_fails_with_its_name(gateway, crib, neighbour, line, bound):
    result = run(crib, line)
    assert (result.error_code, bound in result.error) == ("WORKER_CRASHED", True), result.error
    assert data(neighbour[0], "snoop.facts")["pid"] == neighbour[1]
    eventually(lambda: not {"sleep", "sh"} & set(names_below(gateway.pid)))


def test_work_within_the_bounds_goes_on(crib):
    busy = "for n in $(seq 100); do head -c 1000000 /dev/zero > f | cat; done; sleep 0.5; echo done"
    assert run(crib, busy).data == {"done": "done\n"}


def test_a_worker_whose_home_is_full_starts_and_can_clear_it(crib):
    assert not run(crib, "head -c 20000000 /dev/zero > big; sleep 30").success
    line = "head -c 2000000 /dev/zero > small; sleep 0.5; rm big small && echo cleared"
    assert run(crib, line).data == {"done": "cleared\n"}


def test_a_worker_yields_the_cpu_to_the_gateway_for_good(gateway, crib):
    worker = data(crib, "snoop.facts")["pid"]
    assert os.getpriority(os.PRIO_PROCESS, worker) > os.getpriority(os.PRIO_PROCESS, gateway.pid)
    attempt = {"action": "renice", "target": 0}
    assert data(crib, "snoop.attempt", attempt) == {"refused": "PermissionError"}


def test_a_home_that_was_filled_takes_no_more_until_it_is_cleared(crib):
    assert "scratch_mib" in run(crib, "head -c 20000000 /dev/zero > full; sleep 30").error
    grow = "head -c 1000 /dev/zero > more; wc -c < more"
    assert run(crib, grow).data == {"done": "0\n"}
    run(crib, "rm full")
    eventually(lambda: run(crib, grow).data == {"done": "1000\n"})
