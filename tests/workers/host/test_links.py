"""Which replicas a host attaches to, as their name's addresses change."""

import asyncio
import json
import socket

import grpc
import pytest

from tests.support.plugins import without_built_ins
from tests.support.probing import PROBE, data, is_gone, remote_host
from tests.support.waiting import PATIENCE, eventually, eventually_async
from toolcrib_worker._host import links as links_module
from toolcrib_worker._host.link import Replica, resolve
from toolcrib_worker._host.links import Links
from toolcrib_worker.testing import LocalGateway


class Names:
    """Stands in for DNS."""

    def __init__(self):
        self.addresses = []
        self.asked = 0

    async def getaddrinfo(self, name, port, **_):
        self.asked += 1
        if not self.addresses:
            raise socket.gaierror("no such name")
        families = {False: socket.AF_INET, True: socket.AF_INET6}
        return [(families[":" in each], 0, 0, "", (each, port)) for each in self.addresses]

    async def answer_with(self, *addresses):
        self.addresses, asked = addresses, self.asked
        await eventually_async(lambda: self.asked > asked + 3)


@pytest.fixture
async def names(monkeypatch):
    monkeypatch.setattr(links_module, "_RESOLVE_SECONDS", 0.005)
    monkeypatch.setattr(links_module, "_RECONNECT_SECONDS", 0)
    names = Names()
    monkeypatch.setattr(asyncio.get_running_loop(), "getaddrinfo", names.getaddrinfo)
    return names


async def test_an_address_keeps_the_name_that_its_certificate_must_have(names):
    names.addresses = ["127.0.0.1", "::1", "127.0.0.1"]
    assert await resolve("crib:7413") == {
        Replica("127.0.0.1:7413", "crib"),
        Replica("[::1]:7413", "crib"),
    }


async def test_links_follow_the_name_and_outlast_a_failed_look_up(names):
    attached = {}

    class Link:
        def __init__(self, replica):
            self.address, self.ended = replica.address, asyncio.Event()
            self.drain = self.ended.set

        async def run(self):
            assert attached.setdefault(self.address, self) is self
            await self.ended.wait()
            del attached[self.address]

    links = Links(["crib:1", "alias:1"], Link, on_refused=pytest.fail)
    running = asyncio.create_task(links.run())
    await names.answer_with()
    await names.answer_with("127.0.0.1", "127.0.0.2")
    await names.answer_with("127.0.0.2", "127.0.0.3")
    assert sorted(attached) == ["127.0.0.1:1", "127.0.0.2:1", "127.0.0.3:1"]

    await names.answer_with()
    for link in attached.values():
        link.ended.set()
    await names.answer_with()
    assert sorted(attached) == ["127.0.0.2:1", "127.0.0.3:1"]

    await links.drain()
    await running
    assert attached == {}


async def test_a_host_gives_up_only_when_every_replica_refuses_its_token(names):
    refuses, is_down = grpc.StatusCode.UNAUTHENTICATED, grpc.StatusCode.UNAVAILABLE
    answers = {"127.0.0.1:1": None, "127.0.0.2:1": refuses, "127.0.0.3:1": is_down}
    replaced, refused = asyncio.Event(), asyncio.Event()

    class Link:
        def __init__(self, replica):
            self.answer = answers[replica.address]
            self.attached = self.answer is None

        async def run(self):
            if self.answer:
                raise grpc.aio.AioRpcError(self.answer, None, None, details="No.")
            await replaced.wait()

    links = Links(["crib:1"], Link, on_refused=refused.set)
    running = asyncio.create_task(links.run())
    await names.answer_with("127.0.0.1", "127.0.0.2")
    await names.answer_with("127.0.0.2")  # The first has left the name, and still serves.
    await names.answer_with("127.0.0.2", "127.0.0.3")
    replaced.set()
    await names.answer_with("127.0.0.2", "127.0.0.3")
    assert not refused.is_set()

    answers["127.0.0.3:1"] = refuses
    await asyncio.wait_for(refused.wait(), PATIENCE)
    assert links.refusal == "No."
    running.cancel()
    await asyncio.wait([running])


async def test_a_refusal_over_ipv4_counts_though_nobody_listens_on_ipv6(names):
    class Link:
        attached = False

        def __init__(self, replica):
            self.ipv6 = replica.address.startswith("[")

        async def run(self):
            code = grpc.StatusCode.UNAVAILABLE if self.ipv6 else grpc.StatusCode.UNAUTHENTICATED
            raise grpc.aio.AioRpcError(code, None, None, details="No.")

    refused = asyncio.Event()
    running = asyncio.create_task(Links(["crib:1"], Link, on_refused=refused.set).run())
    await names.answer_with("127.0.0.1", "::1")
    await asyncio.wait_for(refused.wait(), PATIENCE)
    running.cancel()
    await asyncio.wait([running])


@pytest.mark.slow
def test_a_host_whose_token_is_revoked_says_so_and_exits(tmp_path):
    config = {"worker_listen": "127.0.0.1:0", "local_host": False}
    (own := tmp_path / "host.yaml").write_text(json.dumps({"plugins": without_built_ins()}))
    log, options = tmp_path / "log", [f"--config={own}", f"--plugin={PROBE}"]
    with LocalGateway(config=config) as gateway, gateway.client() as crib, log.open("w") as output:
        token = crib.admin.add_host_token("lab", ["probe"])
        with remote_host(gateway, token, *options, output=output) as host:
            eventually(lambda: crib.toolkits.get("probe"))
            worker = data(crib, "probe.pid")
            crib.admin.revoke_host_token("lab")
            assert host.wait(PATIENCE) != 0
    assert is_gone(worker)
    said = " ".join(log.read_text().split())
    assert 'No gateway takes this host\'s token. The token "lab" was revoked. Start' in said
    assert "Traceback" not in said
