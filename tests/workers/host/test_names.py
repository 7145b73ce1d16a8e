"""A confined program looks names up at a name server of the test's own."""

import asyncio
import contextlib
import socket
import socketserver
import sys
import threading

import dns.message
import dns.rrset
import pytest
from hypothesis import given
from hypothesis import strategies as st

from toolcrib_worker._host.names import Names
from toolcrib_worker._host.network_guard import NetworkGuard
from toolcrib_worker._host.supervisor import Supervisor
from toolcrib_worker._host.system_calls import serve_system_calls
from toolcrib_worker._sandbox.reach import HostList

CONFINED = """
import socket, sys
import dns.message, dns.query
from toolcrib_worker._sandbox import kernel, seccomp

kernel.drop_privileges()
socket.send_fds(socket.socket(fileno=int(sys.argv[1])), [b"!"], [seccomp.install_supervised(1024)])
for line in sys.stdin:
    protocol, name, port = line.split()
    try:
        query = dns.message.make_query(name, "A")
        answer = getattr(dns.query, protocol)(query, "127.0.0.1", 5, int(sys.argv[2]))
        socket.create_connection((address := answer.answer[-1][0].address, int(port))).close()
        print(address, flush=True)
    except (EOFError, OSError):
        print("refused", flush=True)
"""


@pytest.fixture
def name_server():
    """Every name is an alias of one whose address is another of loopback's each time."""
    asked = []

    def answer(wire):
        query = dns.message.from_wire(wire)
        asked.append(name := query.question[0].name.to_text())
        response = dns.message.make_response(query)
        response.answer = [
            dns.rrset.from_text(name, 1, "IN", "CNAME", "api.shop.test."),
            dns.rrset.from_text("api.shop.test.", 1, "IN", "A", f"127.0.1.{len(asked)}"),
        ]
        return response

    class Udp(socketserver.DatagramRequestHandler):
        def handle(self):
            self.wfile.write(answer(self.rfile.read()).to_wire())

    class Tcp(socketserver.StreamRequestHandler):
        def handle(self):
            wire = self.rfile.read(int.from_bytes(self.rfile.read(2)))
            self.wfile.write(answer(wire).to_wire(prepend_length=True))

    with contextlib.ExitStack() as stack:
        tcp = stack.enter_context(socketserver.TCPServer(("127.0.0.1", 0), Tcp))
        for server in (tcp, stack.enter_context(socketserver.UDPServer(tcp.server_address, Udp))):
            threading.Thread(target=server.serve_forever, args=[0.01]).start()
            stack.callback(server.shutdown)
        yield tcp.server_address[1], asked


@contextlib.asynccontextmanager
async def confined(lists, names, refusals):
    guard = NetworkGuard(
        lists,
        label="name: test",
        gateway="unix:none",
        sockets=[],
        may_name_sockets=False,
        on_refusal=lambda entry, message: refusals.append(message),
        names=names,
    )
    supervisor = Supervisor(guard, [], 1024)
    ours, theirs = socket.socketpair()
    with ours, theirs:
        argv = [sys.executable, "-c", CONFINED, str(theirs.fileno()), str(names.port)]
        process = await asyncio.create_subprocess_exec(
            *argv, stdin=-1, stdout=-1, pass_fds=[theirs.fileno()]
        )
        theirs.close()
        serve_system_calls(socket.recv_fds(ours, 1, 1)[1][0], supervisor.take)

    async def visit(*words):
        process.stdin.write(" ".join(map(str, words)).encode() + b"\n")
        return (await process.stdout.readline()).decode().strip()

    try:
        yield visit
    finally:
        process.stdin.close()
        await process.wait()
        supervisor.close()


@pytest.mark.parametrize("protocol", ["udp", "tcp"])
async def test_a_name_allows_each_address_that_the_worker_is_given(
    name_server, tmp_path, protocol, monkeypatch
):
    monkeypatch.setattr(socket, "getaddrinfo", only_addresses(socket.getaddrinfo))
    dns_port, asked = name_server
    (tmp_path / "resolv.conf").write_text("nameserver 127.0.0.1 # here\r\nsearch corp.test\n")
    with contextlib.ExitStack() as stack:
        port = 0
        for last in range(1, 6):
            server = stack.enter_context(socket.create_server((f"127.0.1.{last}", port)))
            port = server.getsockname()[1]
        hosts, refusals = [f"*.shop.test:{port}", f"db:{port}", "mail.test:25"], []
        async with confined([HostList(hosts, "")], Names(tmp_path, dns_port), refusals) as visit:
            assert await visit(protocol, "eu.shop.test", port) == "127.0.1.1"
            assert await visit(protocol, "EU.shop.test", port) == "127.0.1.2"
            assert await visit(protocol, "db.corp.test", port) == "127.0.1.3"
            # An answer counts for the name that was asked, whatever others it has.
            assert await visit(protocol, "mail.test", port) == "refused"
            assert await visit(protocol, "secret.elsewhere.test.corp.test", port) == "refused"
    assert len(asked) == 4
    assert f"to mail.test:{port} (127.0.1.4:{port})." in refusals[0]
    assert "to secret.elsewhere.test." in refusals[1]


def only_addresses(look_up):
    """Keeps the host's own look-ups off this machine's name server."""
    return lambda host, *more, **named: look_up(
        host, *more, **named | {"flags": socket.AI_NUMERICHOST}
    )


def test_the_hosts_file_counts_for_a_wildcard(tmp_path):
    (tmp_path / "hosts").write_text("# note\n10.1.1.1\tdb.corp.test db # old\nnonsense here\n")
    (names := Names(tmp_path)).look_up([])
    assert names.of("::ffff:10.1.1.1") == ["db.corp.test", "db"]


@given(st.binary(max_size=80), st.integers(0, 60))
def test_a_damaged_message_teaches_nothing_false(noise, at):
    query = dns.message.make_query("a.test", "A").to_wire()
    names, damaged = Names(), query[:at] + noise + query[at + len(noise) :]
    names.learn(damaged)
    assert all(isinstance(name, str) for name in names.asked_in(damaged))
    assert names.of("127.0.0.1") == []
