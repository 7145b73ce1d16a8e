"""Which replicas a host attaches to, as their name's addresses change."""

import asyncio
import socket

import pytest

from tests.support.waiting import eventually_async
from toolcrib_worker._host import links as links_module
from toolcrib_worker._host.links import Links
from toolcrib_worker._host.replicas import Replica, resolve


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

    links = Links(["crib:1", "alias:1"], Link)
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
