"""One gateway with TLS and client certificates on every listener."""

import contextlib
import json
import re
import ssl
import subprocess
import tempfile
from types import SimpleNamespace

import httpx2
import pytest

from tests.client.bridge.editors import TOOLCRIB, Editor, environment
from tests.support.certificates import Authority
from tests.support.plugins import without_built_ins
from tests.support.probing import remote_host, worker_address
from tests.support.waiting import eventually
from toolcrib import AsyncClient, Client, Tls, UnavailableError
from toolcrib_worker.testing import LocalGateway

TOKEN = "shared-0123456789"
PLUGIN = """
from pathlib import Path
from toolcrib_worker import Toolkit

kit = Toolkit("{name}", description="For a test.")

@kit.tool(side_effects="none")
def echo(text: str) -> str:
    "Say it back."
    return text

@kit.tool(side_effects="read")
def read(path: str) -> str:
    "Read a file."
    return Path(path).read_text()
"""


def write_plugin(folder, name):
    (path := folder / f"{name}.py").write_text(PLUGIN.format(name=name))
    return path


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keys")
    authority, other = Authority(folder), Authority(folder, "other")
    client = authority.issue("client")
    return SimpleNamespace(
        folder=folder,
        server=vars(authority.issue()) | {"client_ca": authority.file},
        other=other,
        tls=Tls(ca=authority.file, **vars(client)),
        env={
            "TOOLCRIB_TLS_CA": str(authority.file),
            "TOOLCRIB_TLS_CERT": str(client.cert),
            "TOOLCRIB_TLS_KEY": str(client.key),
        },
    )


@pytest.fixture(scope="module")
def secured(files, tmp_path_factory):
    code = tmp_path_factory.mktemp("code")
    greedy = {"path": write_plugin(code, "greedy"), "read": files.folder}
    config = {
        "tls": files.server,
        "worker_tls": files.server,
        "worker_listen": "127.0.0.1:0",
        "plugins": [*without_built_ins(), {"path": write_plugin(code, "near")}, greedy],
    }
    with LocalGateway(config=config, env={"TOOLCRIB_HOST_TOKEN": TOKEN}) as gateway:
        gateway.url = by_name(re.search(r"gRPC +(\S+)", gateway.log)[1])
        yield gateway


def by_name(url):
    return url.replace("127.0.0.1", "localhost")


def test_a_client_calls_over_tls(secured, files):
    with Client(secured.url, secured.admin_key, tls=files.tls) as crib:
        assert crib.tools.call("near.echo", {"text": "hi"}).data == "hi"


async def test_an_async_client_takes_its_files_from_the_environment(secured, files, monkeypatch):
    for name, value in files.env.items():
        monkeypatch.setenv(name, value)
    async with AsyncClient(secured.url, secured.admin_key) as crib:
        assert (await crib.tools.call("near.echo", {"text": "hi"})).data == "hi"


def test_a_client_is_told_why_it_cannot_connect(secured, files, gateway):
    ca, own = {"ca": files.tls.ca}, {"cert": files.tls.cert, "key": files.tls.key}
    numeric = secured.url.replace("localhost", "127.0.0.1")
    for address, tls, remedy in [
        (numeric.removeprefix("https://"), None, f"If it has TLS, write {numeric}"),
        (f"https://{gateway.address}", files.tls, "not speak TLS"),
        (f"https://{gateway.http_url.removeprefix('http://')}", files.tls, "not speak TLS"),
        (by_name(secured.http_url), files.tls, "not a gRPC port"),
        (secured.url, Tls(**own), "not trusted. Set TOOLCRIB_TLS_CA"),
        (secured.url, Tls(ca=files.other.file, **own), "not trusted"),
        (numeric, files.tls, "for another name"),
        (secured.url, Tls(**ca), "client certificate"),
        (secured.url, Tls(**ca, **vars(files.other.issue())), "client certificate"),
    ]:
        crib = Client(address, secured.admin_key, session=False, tls=tls)
        with crib, pytest.raises(UnavailableError, match=remedy):
            crib.toolkits.list()


def test_http_wants_a_client_certificate(secured, files):
    def get():
        with httpx2.Client(verify=context, trust_env=False) as client:
            return client.get(f"{by_name(secured.http_url)}/healthz")

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(files.tls.ca)
    with pytest.raises(httpx2.TransportError):
        get()
    context.load_cert_chain(files.tls.cert, files.tls.key)
    assert get().text == "ok\n"


def test_no_plugin_is_granted_the_gateways_key(secured, files):
    with Client(data_dir=secured.data_dir, key=secured.admin_key) as crib:
        errors = {plugin.name: plugin.error for plugin in crib.admin.plugins()}
    assert f"would expose {files.server['key']}" in errors["greedy"]


@pytest.mark.slow
def test_commands_reach_it_locally_with_nothing_and_remotely_with_options(secured, files):
    remote = [f"--tls-{name}={path}" for name, path in vars(files.tls).items()]
    for options, env in [
        ([f"--data-dir={secured.data_dir}"], {}),
        ([f"--url={secured.url}", *remote], {"TOOLCRIB_KEY": secured.admin_key}),
    ]:
        command = [*TOOLCRIB, *options, "call", "near.echo", "text=hello"]
        assert b"hello" in subprocess.check_output(command, env=environment(**env))


@pytest.mark.slow
def test_the_bridge_reaches_it_locally_and_remotely(secured, files):
    env = files.env | {"TOOLCRIB_KEY": secured.add_user("editor")}
    url = by_name(secured.http_url)
    with Editor("--data-dir", secured.data_dir) as near, Editor("--url", url, env=env) as far:
        for editor in (near, far):
            assert "hello" in json.dumps(editor.call("near__echo", text="hello"))
    with Editor("--url", url, env=env | {"TOOLCRIB_TLS_CA": str(files.other.file)}) as wary:
        assert "not trusted" in wary.reply_to(wary.begin("tools/list"))["error"]["message"]


@pytest.fixture
def host_options(tmp_path):
    (tmp_path / "host.yaml").write_text(json.dumps({"plugins": without_built_ins()}))
    return [f"--config={tmp_path}/host.yaml", f"--plugin={write_plugin(tmp_path, 'far')}"]


@contextlib.contextmanager
def host(address, *options, **streams):
    with tempfile.TemporaryDirectory() as folder:
        gateway = SimpleNamespace(log=f"  Hosts {address}", data_dir=folder)
        with remote_host(gateway, TOKEN, *options, **streams) as process:
            yield process


@pytest.mark.slow
def test_a_hosts_workers_serve_over_tls_without_its_key(secured, files, host_options):
    address = by_name(worker_address(secured))
    with host(address, *host_options, env=files.env), secured.client() as crib:
        eventually(lambda: crib.toolkits.get("far"))
        text = "0123456789" * 300_000
        assert crib.tools.call("far.echo", {"text": text}).data == text
        refused = crib.tools.call("far.read", {"path": str(files.tls.key)})
        assert "Permission denied" in refused.error


@pytest.mark.slow
@pytest.mark.parametrize(
    ("address", "without", "remedy"),
    [
        ("https://localhost", "TOOLCRIB_TLS_(CERT|KEY)", "client certificate"),
        ("https://127.0.0.1", "nothing", "for another name"),
        ("127.0.0.1", "nothing", "If it has TLS"),
    ],
)
def test_a_host_logs_why_it_cannot_attach(
    secured, files, host_options, tmp_path, address, without, remedy
):
    address = worker_address(secured).replace("https://127.0.0.1", address)
    env = {name: path for name, path in files.env.items() if not re.match(without, name)}
    log = tmp_path / "log"
    with log.open("w") as output, host(address, *host_options, env=env, output=output):
        eventually(lambda: remedy in log.read_text())
    assert "Traceback" not in log.read_text()


@pytest.mark.slow
def test_a_local_client_and_a_host_outlast_a_restart(secured, files, host_options):
    address = secured.config["worker_listen"] = worker_address(secured).removeprefix("https://")
    with (
        host(f"https://{by_name(address)}", *host_options, env=files.env),
        secured.client() as crib,
    ):
        eventually(lambda: crib.tools.call("far.echo", {"text": "hi"}).success)
        secured.stop()
        secured.start()
        eventually(lambda: crib.tools.call("far.echo", {"text": "hi"}).success)
