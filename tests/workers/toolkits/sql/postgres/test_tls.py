"""Encrypted connections, and whose certificates they use."""

import asyncio
from dataclasses import replace
from urllib.parse import quote

import pytest
import sqlalchemy as sa
import uvloop
from hypothesis import given
from hypothesis import strategies as st
from psycopg.conninfo import conninfo_to_dict

from tests.support.waiting import eventually_async
from tests.workers.toolkits.sql.postgres.calling import busy, configured, refusal, sleeping
from tests.workers.toolkits.sql.postgres.servers import full_record_proxy, issue, pgbouncer
from toolcrib._bridge.database import authority_of
from toolcrib._protocol.errors import ToolcribError
from toolcrib_server.store.engines import Postgres, cause_of
from toolcrib_worker.toolkits.sql import _connecting

ENCRYPTED = "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()"


@pytest.fixture
def settings(cluster):
    return cluster.server.settings | {"host": "localhost", "ssl_mode": None}


@pytest.mark.parametrize(
    ("mode", "encrypted"), [(None, True), ("disable", False), ("prefer", True), ("require", True)]
)
async def test_ssl_mode_decides_whether_tls_is_used(settings, mode, encrypted):
    async with configured(settings, ssl_mode=mode) as pg:
        assert await pg.value(ENCRYPTED) is encrypted


@pytest.fixture
def trust(tmp_path, monkeypatch):
    """Makes a certificate the system's only authority."""
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "system.pem"))
    return lambda certificate: (tmp_path / "system.pem").write_text(certificate.pem)


@pytest.mark.parametrize(
    ("hosts", "local"),
    [
        *[(hosts, True) for hosts in ("127.0.0.1", "::1", "localhost", "/run/postgresql")],
        *[(hosts, False) for hosts in ("192.0.2.1", "db.example", "localhost,db.example")],
    ],
)
def test_only_loopback_and_sockets_go_unverified(hosts, local):
    assert _connecting.is_local(hosts) is local
    keywords = conninfo_to_dict(Postgres(f"host={hosts}").conninfo)
    assert keywords.get("sslmode") == (None if local else "verify-full")


@pytest.mark.parametrize(
    ("url", "mode"),
    [
        ("host=db.example sslmode=disable", "disable"),
        ("host=localhost hostaddr=192.0.2.1", "verify-full"),
        ("service=shop", "verify-full"),
    ],
)
def test_the_store_goes_by_the_mode_given_and_then_by_the_address(url, mode):
    assert conninfo_to_dict(Postgres(url).conninfo)["sslmode"] == mode


@pytest.mark.parametrize("by_service", [False, True])
async def test_a_server_beyond_loopback_is_verified_when_no_mode_is_given(
    settings, authority, trust, monkeypatch, tmp_path, by_service
):
    monkeypatch.setattr(_connecting, "is_local", lambda hosts: not hosts)
    if by_service:
        lines = "[shop]\nhost={host}\nport={port}\nuser={username}\npassword={password}\n"
        (tmp_path / ".pg_service.conf").write_text(lines.format(**settings))
        settings = {"url": "service=shop"}
    trust(issue("Another"))
    error = str(await refusal(settings, trusted=True))
    assert "as ssl_root_cert" in error
    assert "sslmode=require" in error
    for more in ({"ssl_mode": "require"}, {"ssl_root_cert": authority.pem}):
        async with configured(settings, trusted=True, **more) as pg:
            assert await pg.value(ENCRYPTED)
    trust(authority)
    async with configured(settings, trusted=True) as pg:
        assert await pg.value(ENCRYPTED)
    assert "does not match host" in str(await refusal(settings, trusted=True, host="127.0.0.1"))


def test_the_stores_verify_full_url_trusts_the_systems_authorities(cluster, authority, trust):
    url = replace(cluster.server, host="localhost", ssl_mode="verify-full").url
    url += "&hostaddr=127.0.0.1"
    trust(issue("Another"))
    with pytest.raises(sa.exc.DBAPIError) as caught:
        Postgres(url).engine.connect()
    assert "sslrootcert=FILE" in cause_of(caught.value)
    trust(authority)
    engine = Postgres(url).engine
    with engine.connect() as connection:
        assert connection.exec_driver_sql(ENCRYPTED).scalar()
    engine.dispose()


async def test_the_bridge_hands_over_the_authority_that_its_url_names(cluster, authority, tmp_path):
    path = tmp_path / "my ca.pem"
    url = replace(cluster.server, host="localhost", ssl_mode="verify-full").url
    url += f"&sslrootcert={quote(str(path))}"
    with pytest.raises(ToolcribError, match="not a readable PEM file"):
        authority_of(url)
    path.write_text(authority.pem)
    assert authority_of(f"host=a sslrootcert = '{path}' user=b") == authority_of(url)
    async with configured({"url": url} | authority_of(url)) as pg:
        assert await pg.value(ENCRYPTED)


@given(st.text())
def test_the_bridge_takes_no_password_for_an_authority(text):
    assert authority_of(f"postgresql://u:{quote(' sslrootcert=' + text)}@localhost/d") == {}


async def test_a_server_without_tls_serves_loopback_and_otherwise_says_how_to_proceed(cluster):
    with pgbouncer(cluster.server) as plain:
        async with configured(plain.settings, ssl_mode=None) as pg:
            assert await pg.value("SELECT 1") == 1
        assert 'set ssl_mode to "disable"' in str(await refusal(plain.settings, ssl_mode="require"))


async def test_verify_full_takes_the_authority_as_text_or_from_an_admin_as_a_file(
    settings, authority, tmp_path
):
    (path := tmp_path / "ca.pem").write_text(authority.pem)
    for ca in (authority.pem, authority.pem.replace("\n", "\\n"), str(path)):
        more = {"ssl_mode": "verify-full", "ssl_root_cert": ca, "trusted": ca == str(path)}
        async with configured(settings, **more) as pg:
            assert await pg.value(ENCRYPTED)


@pytest.mark.parametrize("mode", [None, "require", "verify-ca", "verify-full"])
async def test_another_authoritys_certificate_is_refused(settings, mode):
    error = await refusal(settings, ssl_mode=mode, ssl_root_cert=issue("Another").pem)
    assert "authority that signed the server's" in str(error)


async def test_only_verify_full_checks_the_name(settings, authority):
    by_address = settings | {"host": "127.0.0.1", "ssl_root_cert": authority.pem}
    assert "does not match host name" in str(await refusal(by_address, ssl_mode="verify-full"))
    async with configured(by_address, ssl_mode="verify-ca") as pg:
        assert await pg.value(ENCRYPTED)


async def test_the_machines_certificates_are_used_only_when_an_admin_names_them(
    cluster, settings, authority, tmp_path, monkeypatch
):
    monkeypatch.setenv("HOME", str(tmp_path))
    (folder := tmp_path / ".postgresql").mkdir()
    client = issue("by_certificate", authority)
    (folder / "root.crt").write_text(authority.pem)
    (folder / "postgresql.crt").write_text(client.pem)
    (folder / "postgresql.key").write_text(client.key_pem)
    (folder / "postgresql.key").chmod(0o600)
    role = replace(cluster.server, username="by_certificate", password="", ssl_mode="require")
    assert role.run("SELECT 1") == [(1,)]  # Left to itself, libpq finds them.

    assert "requires a valid client certificate" in str(await refusal(role.settings))
    assert "verify failed" in str(await refusal(settings, ssl_mode="verify-full"))
    url = f"sslcert={folder}/postgresql.crt sslkey={folder}/postgresql.key"
    async with configured(role.settings, url=url, trusted=True) as pg:
        assert await pg.value("SELECT current_user") == "by_certificate"


async def test_large_values_and_cancelling_work_over_tls(cluster, settings):
    text = "x" * 5_000_000
    async with configured(settings, ssl_mode="require") as pg:
        assert await pg.value("SELECT $1::text", text) == text
        call = asyncio.create_task(pg.value("SELECT pg_sleep(60)"))
        await eventually_async(lambda: sleeping(cluster.server))
        call.cancel()
        await asyncio.wait([call])
        assert busy(cluster.server) == []


def test_a_reply_whose_end_waits_inside_openssl_is_read(cluster, tmp_path):
    # Five such rows make two nearly full records, and the second does not fit libpq's buffer.
    sql = "SELECT repeat('x', 6300) FROM generate_series(1, 5)"

    async def query():
        async with (
            full_record_proxy(cluster.server, tmp_path) as proxied,
            configured(proxied.settings) as pg,
        ):
            return await pg.rows(sql)

    assert len(uvloop.run(query())) == 5  # A worker's loop; asyncio's wakes once too often to hang.
