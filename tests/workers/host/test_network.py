import contextlib
import socket
import tempfile
import threading
import types
from pathlib import Path

import pytest

from tests.support.probing import data
from tests.support.waiting import eventually
from toolcrib_worker._host.network_guard import REPORTS_A_MINUTE
from toolcrib_worker.testing import LocalGateway

DIALLER = Path(__file__).with_name("dialler.py").read_text()
STREAMS = ["tcp", "without_blocking", "program"]
DATAGRAMS = ["sendto", "sendmsg", "sendmmsg", "connected"]


class Listener:
    """A port of both loopback addresses, over TCP and UDP."""

    def __init__(self, stack):
        self.sockets = []
        while len(self.sockets) < 4:
            self.sockets, self.port = [], 0
            with contextlib.suppress(OSError):  # The port is taken in another of the four.
                for family, host in ((socket.AF_INET, "127.0.0.1"), (socket.AF_INET6, "::1")):
                    for kind in (socket.SOCK_STREAM, socket.SOCK_DGRAM):
                        each = stack.enter_context(socket.socket(family, kind))
                        each.bind((host, self.port))
                        self.port = each.getsockname()[1]
                        self.sockets.append(each)
        for each in self.sockets[::2]:
            each.listen(200)

    def heard(self):
        """On loopback, whatever was sent has arrived by the time that sending returns."""
        words = []
        for each in self.sockets:
            each.setblocking(False)
            with contextlib.suppress(BlockingIOError):
                while True:
                    if each.type == socket.SOCK_DGRAM:
                        words.append(each.recv(100))
                    else:
                        with each.accept()[0] as stream:
                            words.append(stream.recv(100))
        return words


@pytest.fixture(scope="module")
def net(tmp_path_factory):
    root = tmp_path_factory.mktemp("network")
    with contextlib.ExitStack() as stack:
        listed, named, other = (Listener(stack) for _ in range(3))
        sockets = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp")))
        (sockets / "granted").mkdir()
        hosts = [f"127.0.0.1:{listed.port}", f"[::1]:{listed.port}", f"localhost:{named.port}"]
        entries = {
            "listed": {"network": hosts, "write": sockets / "granted"},
            "closed": {"network": []},
            "nearby": {"network": "127.0.0.1"},
            "unlisted": {},
        }
        plugins = []
        for name, entry in entries.items():
            (root / f"{name}.py").write_text(DIALLER.replace('"dialler', f'"{name}'))
            plugins.append({"path": root / f"{name}.py"} | entry)
        eager = f"import socket\nsocket.create_connection(('127.0.0.1', {other.port}))"
        (root / "eager.py").write_text(eager)
        roles = {"local": {"allow": "*", "hosts": [f"127.0.0.1:{listed.port}"]}}
        config = {"plugins": [*plugins, {"path": root / "eager.py"}], "roles": roles}
        gateway = stack.enter_context(LocalGateway(config=config | {"sandbox": "required"}))
        clients = {
            role: stack.enter_context(gateway.client(gateway.add_user(f"a_{role}", role)))
            for role in ("admin", "agent", "local")
        }
        yield types.SimpleNamespace(
            gateway=gateway, listed=listed, named=named, other=other, sockets=sockets, **clients
        )


def dial(crib, plugin, way, host="127.0.0.1", port=0, **more):
    return crib.tools.call(f"{plugin}.dial", {"way": way, "host": host, "port": port, **more})


@pytest.mark.parametrize("host", ["127.0.0.1", "::1", "::ffff:127.0.0.1"])
@pytest.mark.parametrize("way", STREAMS + DATAGRAMS)
def test_a_list_allows_its_addresses_and_no_others(net, way, host):
    if way == "sendmmsg":
        host = "127.0.0.1"
    dial(net.agent, "listed", way, host, net.listed.port).raise_for_error()
    assert net.listed.heard() == [b"hello"]
    for plugin, listener in (("listed", net.other), ("closed", net.listed)):
        error = dial(net.admin, plugin, way, host, listener.port).error
        entry = f"[::1]:{listener.port}" if host == "::1" else f"127.0.0.1:{listener.port}"
        assert f"refused a connection to {entry}." in error
        assert f"{plugin}.py, network: [" in error
        assert f'"{entry}"]}}]`' in error
        assert listener.heard() == []


def test_a_name_allows_what_it_resolves_to(net):
    for host in ("localhost", "127.0.0.1"):
        dial(net.agent, "listed", "tcp", host, net.named.port).raise_for_error()
    assert net.named.heard() == [b"hello"] * 2
    assert not dial(net.agent, "listed", "tcp", "127.0.0.2", net.named.port).success


def test_answers_to_a_datagram_come_back_from_their_sender(net):
    with socket.socket(type=socket.SOCK_DGRAM) as server:
        server.bind(("127.0.0.1", 0))
        server.settimeout(10)
        echo = threading.Thread(
            target=lambda: [server.sendto(*server.recvfrom(100)) for _ in range(50)]
        )
        echo.start()
        result = dial(net.agent, "nearby", "echoed", port=server.getsockname()[1])
        echo.join()
    assert result.error is None


@pytest.mark.parametrize(
    "way",
    ["fast_open", "copied", "ping", "multipath", "unix_datagram", "datagram_pair", "source_route"],
)
def test_what_could_send_unchecked_is_refused(net, way):
    assert "Error: [Errno" in dial(net.admin, "listed", way, port=net.other.port).error
    assert net.other.heard() == []


def test_the_address_that_was_checked_is_the_one_connected_to(net):
    ports = {"allowed": net.listed.port, "forbidden": net.other.port}
    connections = data(net.agent, "listed.race", ports)
    assert len(net.listed.heard()) == connections
    assert net.other.heard() == []


def test_without_an_entry_a_plugin_reaches_what_its_owners_role_may(net):
    for crib, listener, reached in [
        (net.agent, net.listed, False),
        (net.local, net.listed, True),
        (net.local, net.other, False),
        (net.admin, net.other, True),
    ]:
        result = dial(crib, "unlisted", "program", port=listener.port)
        assert listener.heard() == [b"hello"] * reached
        assert reached or "to the role's `hosts`" in result.error


def test_a_setting_that_is_marked_as_a_host_narrows_the_worker_and_widens_no_role(net):
    ports = net.listed.port, net.named.port, net.other.port
    settings = {"url": f"http://localhost:{ports[0]}/a", "mirrors": [f"127.0.0.1:{ports[1]}"]}
    for crib, expected in [(net.admin, [1, 1, 0]), (net.local, [1, 0, 0]), (net.agent, [0, 0, 0])]:
        assert crib.toolkits.configure("unlisted_marked", settings).status == "ok"
        reached = [dial(crib, "unlisted_marked", "tcp", port=port).success for port in ports]
        assert reached == expected
    assert len(net.listed.heard() + net.named.heard() + net.other.heard()) == 3


def test_a_listener_needs_its_address_listed(net):
    assert "refused" in dial(net.agent, "unlisted", "listen").error
    assert "refused" in dial(net.agent, "nearby", "listen", "0.0.0.0").error
    dial(net.agent, "nearby", "free_port").raise_for_error()


def test_a_unix_socket_needs_a_grant(net):
    granted, closed = net.sockets / "granted" / "s", net.sockets / "s"
    abstract = f"@{net.sockets.name}"
    with contextlib.ExitStack() as stack:
        for path in (granted, closed, abstract):
            server = stack.enter_context(socket.socket(socket.AF_UNIX))
            server.bind(str(path).replace("@", "\0"))
            server.listen()
        (link := granted.with_name("link")).symlink_to(closed)
        dial(net.admin, "listed", "local", str(granted)).raise_for_error()
        for path in (closed, link):
            assert f'write: ["{closed}"]' in dial(net.admin, "listed", "local", str(path)).error
        assert "refused" in dial(net.admin, "unlisted", "local", str(granted)).error
        assert "abstract" in dial(net.admin, "unlisted", "local", abstract).error
    dial(net.agent, "closed", "within_itself").raise_for_error()


def test_a_refusal_that_the_tool_ignores_is_a_warning(net):
    result = dial(net.agent, "closed", "tcp", port=net.other.port, quietly=True)
    assert result.success
    assert [f"127.0.0.1:{net.other.port}" in warning for warning in result.warnings] == [True]
    assert dial(net.agent, "closed", "ping", quietly=True).warnings == []


def test_refusals_are_on_record_but_not_without_end(net):
    def rows():
        entries = net.admin.runs.entries()
        return [row for row in entries if row.kind == "network" and row.user == "noisy"]

    with net.gateway.client(net.gateway.add_user("noisy", "agent")) as crib:
        crib.toolkits.configure("closed_marked", {"url": "https://example.com"})
        assert crib.tools.call("closed_marked.resolve", {"port": 9}).error_code == "DENIED"
        for port in [1, 1, *range(2, 30)]:
            dial(crib, "closed", "sendto", port=port)
    eventually(lambda: len(rows()) == 1 + REPORTS_A_MINUTE)
    assert {(row.subject, row.outcome) for row in rows()} == {("closed", "DENIED")}
    addresses = [row.detail.partition(",")[0] for row in rows()]
    assert addresses[:3] == ["127.0.0.1:9", "127.0.0.1:1", "127.0.0.1:2"]


def test_an_import_is_held_to_public_addresses(net):
    (eager,) = (plugin for plugin in net.admin.admin.plugins() if plugin.name == "eager")
    assert f"refused a connection to 127.0.0.1:{net.other.port}" in eager.error


def test_workers_are_listed_with_what_they_may_reach(net, tmp_path):
    net.admin.toolkits.configure("files", {"root": str(tmp_path)})
    for crib in (net.admin, net.local):
        for plugin in ("nearby", "closed", "unlisted"):
            dial(crib, plugin, "ping")
    shown = {(w.owner, w.toolkit): w.network for w in net.admin.admin.workers()}
    assert shown["a_admin", "files"] == shown["a_admin", "closed"] == []
    assert shown["a_admin", "nearby"] == shown["a_local", "nearby"] == ["127.0.0.1"]
    assert shown["a_admin", "unlisted"] == ["*"]
    assert shown["a_local", "unlisted"] == ["public", f"127.0.0.1:{net.listed.port}"]
