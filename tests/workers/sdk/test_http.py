"""`Network.http_client`, against servers on loopback. No name reaches a name server."""

import asyncio
import socket
import ssl
from contextlib import AsyncExitStack
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace
from urllib.parse import unquote

import httpx2
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec

from tests.workers.toolkits.sql.postgres.servers import Certificate
from toolcrib_worker import Network, ToolError


@pytest.fixture(autouse=True)
async def answers(monkeypatch):
    """Each look-up takes the first of these lists of addresses. With none left, it fails."""
    waiting = []

    async def answer(*arguments, **options):
        if not waiting:
            raise socket.gaierror(socket.EAI_NONAME, "No such name")
        return [(0, 0, 0, "", (address, 0)) for address in waiting.pop(0)]

    monkeypatch.setattr(asyncio.get_running_loop(), "getaddrinfo", answer)
    return waiting


@pytest.fixture
async def serve():
    """Starts a server that answers once on each connection, and redirects `/?to=URL`."""

    async def start(tls=None):
        site = SimpleNamespace(connections=0, requests=[])

        async def handle(reader, writer):
            site.connections += 1
            site.requests.append(head := (await reader.readuntil(b"\r\n\r\n")).decode())
            target = unquote(head.split()[1].partition("?to=")[2])
            status = f"307 Moved\r\nLocation: {target}" if target else "200 OK"
            writer.write(f"HTTP/1.1 {status}\r\nConnection: close\r\n".encode())
            writer.write(b"Content-Length: 0\r\n\r\n")
            writer.close()

        server = await asyncio.start_server(handle, "127.0.0.1", 0, ssl=tls)
        await servers.enter_async_context(server)
        site.port = server.sockets[0].getsockname()[1]
        site.host = f"127.0.0.1:{site.port}"
        return site

    async with AsyncExitStack() as servers:
        yield start


def certificate_for(name):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
    day = timedelta(days=1)
    builder = x509.CertificateBuilder(subject, subject, key.public_key(), 1, now - day, now + day)
    builder = builder.add_extension(x509.SubjectAlternativeName([x509.DNSName(name)]), False)
    return Certificate(key, builder.sign(key, hashes.SHA256()))


async def test_a_host_that_is_not_listed_gets_no_connection_even_by_a_redirect(serve):
    listed, other = await serve(), await serve()
    async with Network([listed.host]).http_client(follow_redirects=True) as client:
        home = f"http://{listed.host}/"
        assert (await client.get(home, params={"to": home})).status_code == 200
        for url in (f"http://{other.host}/", f"{home}?to=http://{other.host}/"):
            with pytest.raises(ToolError, match=f":{other.port}") as caught:
                await client.get(url)
            assert caught.value.code == "DENIED"
    assert (listed.connections, other.connections) == (3, 0)


async def test_each_connection_goes_to_the_address_that_was_judged(serve, answers):
    site = await serve()
    answers += [["127.0.0.1"], ["127.0.0.2"]]
    async with Network(["127.0.0.1"]).http_client(base_url=f"http://api.test:{site.port}") as api:
        await api.get("/")
        with pytest.raises(ToolError, match="may not connect"):
            await api.get("/")
    (request,) = site.requests
    assert f"Host: api.test:{site.port}" in request


async def test_an_address_that_does_not_answer_is_passed_over(serve, answers):
    site = await serve()
    answers.append(["127.0.0.2", "127.0.0.1"])
    async with Network(["api.test"]).http_client() as client:
        assert (await client.get(f"http://api.test:{site.port}/")).status_code == 200


async def test_a_certificate_is_checked_against_the_name(serve, answers, tmp_path):
    issued, file = certificate_for("api.test"), tmp_path / "server.pem"
    file.write_text(issued.key_pem + issued.pem)
    serving, trusting = (
        ssl.SSLContext(p) for p in (ssl.PROTOCOL_TLS_SERVER, ssl.PROTOCOL_TLS_CLIENT)
    )
    serving.load_cert_chain(file)
    trusting.load_verify_locations(cadata=issued.pem)
    site = await serve(serving)
    answers += [["127.0.0.1"]] * 2
    async with Network(["127.0.0.1"]).http_client(verify=trusting) as client:
        assert (await client.get(f"https://api.test:{site.port}/")).status_code == 200
        with pytest.raises(httpx2.ConnectError, match="mismatch"):
            await client.get(f"https://other.test:{site.port}/")


async def test_a_name_that_is_not_found_is_an_error_of_httpx():
    async with Network([]).http_client() as client:
        with pytest.raises(httpx2.ConnectError, match="No such name"):
            await client.get("http://api.test/")


async def test_only_an_unrestricted_client_uses_the_environments_proxy(serve, monkeypatch):
    site, proxy = await serve(), await serve()
    monkeypatch.setenv("http_proxy", f"http://{proxy.host}")
    monkeypatch.setenv("no_proxy", "nothing.test")
    for network, seen in [(Network([site.host]), (1, 0)), (Network(), (1, 1))]:
        async with network.http_client() as client:
            await client.get(f"http://{site.host}/")
        assert (site.connections, proxy.connections) == seen


@pytest.mark.parametrize("option", ["proxy", "mounts", "transport"])
def test_an_option_that_would_bypass_the_guard_is_refused(option):
    with pytest.raises(TypeError, match=option):
        Network().http_client(**{option: None})
