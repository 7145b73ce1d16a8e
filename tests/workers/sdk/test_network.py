"""The guard's decisions. Nothing here opens a connection or asks a name server."""

import asyncio
import contextlib
import ipaddress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from toolcrib_worker import Network, ToolError
from toolcrib_worker._sandbox.reach import HostList

PUBLIC = ["8.8.8.8", "172.32.0.1", "2606:4700::1111", "::ffff:8.8.8.8", "64:ff9b::808:808"]
INTERNAL = [
    *("127.0.0.1", "127.9.9.9", "0.0.0.0", "10.0.0.1", "172.16.0.1", "192.168.1.1", "100.64.0.1"),
    *("169.254.0.1", "192.0.0.8", "198.18.0.1", "224.0.0.1", "255.255.255.255"),
    *("::", "::1", "fe80::1%eth0", "fd00::1", "fec0::1", "ff02::1"),
    *("::ffff:127.0.0.1", "::10.0.0.1", "64:ff9b::a00:1", "2002:a00:1::", "2001::1"),
]


def limit(hosts, public=True):
    return HostList(hosts, "", public)


@pytest.mark.parametrize("address", PUBLIC + INTERNAL)
def test_only_public_addresses_are_open_by_default(address):
    assert limit([]).allows(["db.example"], address, 5432) == (address in PUBLIC)
    assert not limit([], public=False).allows(["db.example"], address, 5432)
    assert limit(["*"]).allows(["db.example"], address, 5432)


@pytest.mark.parametrize(
    ("rule", "host", "address", "allowed"),
    [
        ("db.internal", "DB.internal.", "10.0.0.1", True),
        ("db.internal", "db.internal.example", "10.0.0.1", False),
        ("*.internal", "a.b.internal", "10.0.0.1", True),
        ("*.internal", "internal", "10.0.0.1", False),
        ("*.internal", "notinternal", "10.0.0.1", False),
        ("*.internal", "localhost\0.internal", "127.0.0.1", False),
        ("*.internal", "127.0.0.1 .internal", "127.0.0.1", False),
        ("db.internal:5432", "db.internal", "10.0.0.1", True),
        ("db.internal:6432", "db.internal", "10.0.0.1", False),
        ("10.0.0.0/24", "any.example", "10.0.0.255", True),
        ("10.0.0.0/24", "any.example", "::ffff:10.0.0.1", True),
        ("10.0.0.0/24", "10.0.0.1", "10.0.1.1", False),
        ("127.0.0.1", "localhost", "::1", False),
        ("::1", "localhost", "::1", True),
        ("[::1]:5432", "localhost", "::1", True),
        ("[::1]:6432", "localhost", "::1", False),
        ("fd00::/8", "any.example", "fd00::1", True),
        ("*:6432", "any.example", "10.0.0.1", False),
    ],
)
def test_a_listed_host_is_open(rule, host, address, allowed):
    assert limit([rule]).allows([host], address, 5432) == allowed


@given(st.ip_addresses(v=4), st.integers(0, 32), st.ip_addresses(v=4))
def test_an_address_is_judged_alike_however_it_is_written(base, bits, address):
    listed = ipaddress.ip_network((base, bits), strict=False)
    guard = limit([str(listed)], public=False)
    for form in (str(address), f"::ffff:{address}", f"64:ff9b::{address}"):
        assert guard.allows(["db.example"], form, 1) == (address in listed)


async def test_resolve_keeps_only_the_allowed_addresses(monkeypatch):
    async def answer(*arguments, **options):
        return [(0, 0, 0, "", (each, 0)) for each in ("127.0.0.1", "127.0.0.2", "127.0.0.2")]

    monkeypatch.setattr(asyncio.get_running_loop(), "getaddrinfo", answer)
    assert await Network(["127.0.0.2"]).resolve("db.example", 5432) == ["127.0.0.2"]
    with pytest.raises(ToolError, match=r"db\.example:5432") as caught:
        await Network([]).resolve("db.example", 5432)
    assert caught.value.code == "DENIED"


async def test_a_name_that_cannot_be_encoded_is_not_found():
    with pytest.raises(OSError, match="host name"):
        await Network([]).resolve("a..b", 5432)


@pytest.mark.parametrize(
    ("given", "open_ports"),
    [
        ("https://127.0.0.1/v1", {443}),
        ("http://127.0.0.1", {80, 443}),
        ("postgresql://ana:pw@127.0.0.1:5432/shop", {5432}),
        (" 127.0.0.1:80 ", {80}),
        ("127.0.0.1", {80, 443, 5432}),
        ("http://[broken", set()),
    ],
)
async def test_restrict_narrows_for_good(given, open_ports):
    network, reached = Network(), set()
    network.restrict([given])
    network.restrict(["*"])
    for port in (80, 443, 5432):
        with contextlib.suppress(ToolError):
            await network.resolve("127.0.0.1", port)
            reached.add(port)
    assert reached == open_ports
