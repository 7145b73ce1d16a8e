import socket
import sys

import pytest

from tests.support.probing import names_below
from tests.support.waiting import eventually
from toolcrib import InvalidRequestError
from toolcrib_worker import ConfigError
from toolcrib_worker.testing import LocalGateway, running
from toolcrib_worker.toolkits.shell import shell

RULES = [{"tools": "shell.run", "when": 'args.command in ["ls", "pwd"]', "then": "allow"}]


@pytest.fixture(scope="module")
def gateway():
    config = {
        "toolkits": [{"toolkit": "shell", "config": {"max_output_bytes": 2000}}],
        "roles": {"agent": {"rules": RULES}, "builder": {"allow": "*", "preapprove": "shell.*"}},
    }
    with LocalGateway(config=config) as gateway:
        yield gateway


@pytest.fixture(scope="module")
def crib(gateway):
    with gateway.client(gateway.add_user("ana", "builder")) as crib:
        yield crib


def run(crib, command, tool="shell.run", **more):
    """Its output, its errors and its last chunk."""
    *pieces, ending = crib.tools.call(tool, {"command": command, **more}).raise_for_error().data
    return *("".join(p.get(name, "") for p in pieces) for name in ("stdout", "stderr")), ending


def sleepers(gateway):
    return [name for name in names_below(gateway.pid) if name == "sleep"]


def test_a_command_gives_its_output_and_then_its_status(crib):
    command = "tr a-z A-Z; echo 'é' >&2; yes | head -1; exit 3"
    assert run(crib, command, stdin="one\r\n") == ("ONE\r\ny\n", "é\n", {"exit_status": 3})
    assert run(crib, "cat; printf '\\xff'; kill -TERM $$") == ("\ufffd", "", {"exit_status": 143})
    assert run(crib, "wc -c", stdin="x" * 3_000_000)[0] == "3000000\n"


def test_output_streams_and_a_cancelled_command_ends(gateway, crib):
    with crib.tools.stream("shell.run", {"command": "setsid sleep 60 & echo up; wait"}) as events:
        assert next(iter(events)).data == {"stdout": "up\n"}
        eventually(lambda: sleepers(gateway))
    eventually(lambda: not sleepers(gateway))


def test_no_process_is_left_behind(gateway, crib):
    command = (
        "sleep 60 & (setsid sh -c 'sleep 60 & sleep 60' &); kill -9 $PPID; sleep 0.1; echo end"
    )
    output, errors, ending = run(crib, command)
    assert (output, ending) == ("end\n", {"exit_status": 0})
    assert "Operation not permitted" in errors
    assert sleepers(gateway) == []


def test_a_command_is_killed_at_its_timeout_and_keeps_its_output(gateway, crib):
    ending = {"exit_status": None, "timed_out": True}
    assert run(crib, "echo begun; sleep 60", timeout=2) == ("begun\n", "", ending)
    assert sleepers(gateway) == []


def test_output_is_capped(crib):
    output, _, ending = run(crib, "head -c 1000000 /dev/zero | tr '\\0' a")
    assert (output, ending) == ("a" * 2000, {"exit_status": 0, "dropped_bytes": 998_000})


def test_each_user_has_a_folder_of_their_own(gateway, crib):
    folder = run(crib, "mkdir -p a b; echo kept > a/f; ln a/f b/f; pwd")[0].strip()
    assert run(crib, "cat b/f")[0] == "kept\n"
    with gateway.client(gateway.add_user("bo", "builder")) as other:
        output, errors, _ = run(other, f"ls; cat {folder}/b/f {gateway.data_dir}/admin.key")
    assert (output, errors.count("Permission denied")) == ("", 2)


def test_a_command_is_in_no_argv_and_cannot_read_its_worker(crib):
    search = "cat /proc/[0-9]*/cmdline | grep -ac 'marker-[4]1'; env | grep -c COMMAND"
    output, errors, _ = run(crib, f"{search}; cat /proc/$PPID/environ # marker-41")
    assert (output, "Permission denied" in errors) == ("0\n0\n", True)


def test_it_needs_approval_unless_a_rule_allows_the_command(gateway):
    with gateway.client(gateway.add_user("cy", "agent"), on_approval=None) as agent:
        assert run(agent, "ls")[2] == {"exit_status": 0}
        refused = agent.tools.call("shell.run", {"command": "ls; rm -r ."})
        assert refused.error_code == "APPROVAL_REQUIRED"


def test_an_admin_attaches_one_for_a_turn_with_a_root_and_a_network(gateway, crib, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server, gateway.client() as admin:
        port = server.getsockname()[1]
        connect = f": > /dev/tcp/127.0.0.1/{port}"
        result = crib.tools.call("shell.run", {"command": connect})
        assert result.data[-1] == {"exit_status": 1}
        assert f'add "127.0.0.1:{port}" to its setting `network`' in result.warnings[0]
        settings = {"root": str(tmp_path), "network": [f"127.0.0.1:{port}"]}
        choice = {"toolkit": "shell", "name": "work", "config": settings}
        with admin.session(toolkits=[choice]) as turn:
            assert run(turn, f"{connect} && touch made", "work.run")[2] == {"exit_status": 0}
        assert (tmp_path / "made").exists()
        assert admin.tools.call("work.run", {"command": "ls"}).error_code == "UNKNOWN_TOOL"


def test_nobody_has_it_unasked_and_only_an_admin_can_configure_it():
    with LocalGateway() as gateway, gateway.client(gateway.add_user("ana", "agent")) as agent:
        assert "may not configure" in agent.toolkits.configure("shell", {}).message
        with pytest.raises(InvalidRequestError, match="may not configure"):
            agent.session(toolkits=[{"toolkit": "shell"}]).__enter__()
        assert agent.tools.call("shell.run", {"command": "ls"}).error_code == "UNKNOWN_TOOL"
        with gateway.client() as admin:
            assert admin.tools.call("shell.run", {"command": "ls"}).error_code == "NOT_CONFIGURED"


async def test_it_does_not_start_without_the_sandbox():
    with pytest.raises(ConfigError, match="needs the whole sandbox"):
        async with running(shell):
            pass
    with LocalGateway(config={"sandbox": "off"}) as gateway, gateway.client() as admin:
        assert "needs the whole sandbox" in admin.toolkits.configure("shell", {}).message


def test_everyday_commands_work_in_its_folder(crib):
    command = (
        "mkdir usual && cd usual && git init -q . && echo a > f && install -m 755 f g && cp -p g h"
        " && sed -i s/a/b/ h && tar cf t.tar --owner=7 h && tar xf t.tar && stat -c %a h"
    )
    output, errors, ending = run(crib, command)
    assert (output, ending) == ("755\n", {"exit_status": 0}), errors


def test_connecting_ends_as_it_does_outside_the_sandbox(gateway):
    script = """
import errno, select, signal, socket, sys
closed, full = (("127.0.0.1", int(port)) for port in sys.argv[1:])
first = socket.socket(type=socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
if (outcome := first.connect_ex(closed)) == errno.EINPROGRESS:
    select.select([], [first], [])
    outcome = first.connect_ex(closed)
print(errno.errorcode[outcome])
original = socket.socket()
copy = original.dup()
original.close()
socket.socket().close()
print(copy.connect_ex(full))
signal.signal(signal.SIGALRM, lambda *_: sys.exit("interrupted"))
signal.setitimer(signal.ITIMER_REAL, 0.5)
kept = [socket.create_connection(full) for _ in range(8)]
"""
    with socket.socket() as closed, socket.create_server(("127.0.0.1", 0), backlog=0) as full:
        closed.bind(("127.0.0.1", 0))
        command = f"{sys.executable} -S - {closed.getsockname()[1]} {full.getsockname()[1]}"
        choice = {"toolkit": "shell", "name": "work", "config": {"network": ["127.0.0.1"]}}
        with gateway.client() as admin, admin.session(toolkits=[choice]) as turn:
            outcome = run(turn, command, "work.run", stdin=script)
    assert outcome == ("ECONNREFUSED\n0\n", "interrupted\n", {"exit_status": 1})
