"""What stands between the toolkit and a database: certificates, a proxy, and PgBouncer."""

import asyncio
import ssl
import subprocess
from contextlib import asynccontextmanager, closing, contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.support import programs
from tests.support.postgres import wait_until_serving


@dataclass(frozen=True)
class Certificate:
    key: ec.EllipticCurvePrivateKey
    certificate: x509.Certificate

    @property
    def pem(self):
        return self.certificate.public_bytes(serialization.Encoding.PEM).decode()

    @property
    def key_pem(self):
        return self.key.private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,
            serialization.NoEncryption(),
        ).decode()


def issue(name, authority=None):
    """A certificate that `authority` signed. Without one, it is itself an authority's."""
    key = ec.generate_private_key(ec.SECP256R1())
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
    now = datetime.now(UTC)
    builder = x509.CertificateBuilder(
        issuer_name=authority.certificate.subject if authority else subject,
        subject_name=subject,
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=now - timedelta(days=1),
        not_valid_after=now + timedelta(days=1),
    ).add_extension(x509.BasicConstraints(ca=authority is None, path_length=None), critical=True)
    return Certificate(key, builder.sign(authority.key if authority else key, hashes.SHA256()))


@asynccontextmanager
async def full_record_proxy(server, folder):
    """Ends TLS for `server`, and sends each long reply in one write, as some hosted servers do."""
    own = issue("localhost")
    (folder / "proxy.pem").write_text(own.key_pem + own.pem)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "proxy.pem")
    ready_for_query = b"Z\0\0\0\5I"

    async def relay(reader, writer, *, whole_replies):
        with closing(writer):
            while data := await reader.read(2**20):
                if whole_replies and len(data) > 4096:
                    while not data.endswith(ready_for_query):
                        data += await reader.read(2**20)
                writer.write(data)

    async def serve(reader, writer):
        await reader.readexactly(8)  # The request for TLS.
        writer.write(b"S")
        await writer.start_tls(context)
        replies, requests = await asyncio.open_connection(server.host, server.port)
        relays.create_task(relay(reader, requests, whole_replies=False))
        relays.create_task(relay(replies, writer, whole_replies=True))

    async with (
        await asyncio.start_server(serve, "127.0.0.1", 0) as proxy,
        asyncio.TaskGroup() as relays,
    ):
        yield replace(server, port=proxy.sockets[0].getsockname()[1], ssl_mode="require")


@contextmanager
def pgbouncer(server, connect_query="SELECT 1", **settings):
    """PgBouncer in transaction mode before `server`. Yields where it is."""
    pooled = replace(server, host="127.0.0.1", port=programs.free_port())
    with programs.server_folder() as folder:
        users = f'"{server.username}" "{server.password}"\n'
        settings = {
            "listen_addr": pooled.host,
            "listen_port": pooled.port,
            "unix_socket_dir": "",
            "pool_mode": "transaction",
            "auth_type": "scram-sha-256",
            "auth_file": programs.write_private(folder / "users", users),
            **settings,
        }
        target = f"host={server.host} port={server.port} connect_query='{connect_query}'"
        lines = ["[databases]", f"* = {target}", "[pgbouncer]"]
        lines += [f"{name} = {value}" for name, value in settings.items()]
        ini = programs.write_private(folder / "pgbouncer.ini", "\n".join(lines) + "\n")
        log = folder / "log"
        with log.open("wb") as output:
            process = subprocess.Popen(
                [programs.require("pgbouncer"), ini],
                cwd=folder,
                stdout=output,
                stderr=output,
                **programs.unprivileged(),
            )
        try:
            wait_until_serving(pooled, process, log)
            yield pooled
        finally:
            process.kill()
            process.wait()
