"""The Dockerfile, docker-compose.yml and deploy/kubernetes, as their own tools read them."""

import json
import os
import re
import ssl
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import httpx2
import kubernetes_validate
import pytest
import yaml

from tests.support import programs
from tests.support.certificates import Authority
from tests.support.containers import ROOT, Container, Image, Network, run, stages
from tests.support.postgres import temporary_cluster
from tests.support.waiting import eventually
from toolcrib import Client

pytestmark = pytest.mark.slow

START_SECONDS = 90
ADD = {"a": "0.1", "operation": "add", "b": "0.2"}


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    return Image(tmp_path_factory.mktemp("image"))


@pytest.fixture(scope="module")
def store():
    with temporary_cluster() as cluster:
        yield cluster.server


@pytest.fixture(scope="module")
def env_file(tmp_path_factory):
    file = tmp_path_factory.mktemp("secrets") / ".env"
    run(sys.executable, ROOT / "deploy" / "write_secrets.py", file)
    return file


@pytest.fixture(scope="module")
def secrets(env_file):
    return dict(line.split("=", 1) for line in env_file.read_text().splitlines())


@pytest.fixture
def roots():
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:  # Short enough for a host's sockets.
        yield Path(folder)


def compose_config(env_file):
    command = [programs.require("docker-compose"), "--env-file", env_file, "config"]
    return subprocess.run(
        [*command, "--format=json"],
        cwd=ROOT,
        env={"PATH": os.defpath, "HOME": env_file.parent},
        capture_output=True,
        text=True,
    )


@pytest.fixture(scope="module")
def services(env_file):
    done = compose_config(env_file)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)["services"]


@pytest.fixture(scope="module", params=["base", "tls"])
def variant(request):
    return request.param


@pytest.fixture(scope="module")
def manifests(variant):
    built = run(programs.require("kustomize"), "build", ROOT / "deploy" / "kubernetes" / variant)
    return {(each["kind"], each["metadata"]["name"]): each for each in yaml.safe_load_all(built)}


def bound(service):
    return [mount for mount in service["volumes"] if mount["type"] == "bind"]


def pod_of(manifests, component):
    return manifests["Deployment", f"toolcrib-{component}"]["spec"]["template"]


def test_the_image_has_pinned_libraries_no_development_tools_and_no_root(image):
    listing = "import importlib.metadata as m\nfor d in m.distributions(): print(d.name, d.version)"
    lines = run("python", "-Ic", listing, env={"PATH": image.path}).lower().splitlines()
    installed = {re.sub("[_.]", "-", name): version for name, version in map(str.split, lines)}
    pins = re.findall(r"^(\S+)==(\S+)", (ROOT / "pins" / "dev.txt").read_text(), re.MULTILINE)

    assert installed.pop("toolcrib")
    assert set(installed.items()) <= set(pins)
    assert installed.keys() & {"grpcio", "pytest", "uv", "hatchling"} == {"grpcio"}
    assert dict(stages()[-1])["USER"] == "10001:10001"


def test_compose_refuses_to_start_without_any_one_secret(secrets, tmp_path):
    for missing in secrets:
        lines = (f"{name}={value}\n" for name, value in secrets.items() if name != missing)
        (tmp_path / ".env").write_text("".join(lines))
        done = compose_config(tmp_path / ".env")
        assert done.returncode != 0
        assert f"{missing} is missing a value: run make up" in done.stderr


def test_compose_publishes_on_loopback_and_keeps_hosts_from_the_store(services, secrets):
    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert {(p["host_ip"], p["target"]) for p in ports} == {
        ("127.0.0.1", 7411),
        ("127.0.0.1", 7412),
    }
    worker = services["worker"]
    assert not worker["networks"].keys() & services["store"]["networks"].keys()
    assert [name for name in secrets if secrets[name] in str(worker)] == ["TOOLCRIB_HOST_TOKEN"]
    assert all(mount["read_only"] and Path(mount["source"]).is_file() for mount in bound(worker))


def test_every_host_has_its_data_directory_on_one_volume(services, manifests):
    data_dir = re.search(r"TOOLCRIB_DATA_DIR=(\S+)", dict(stages()[-1])["ENV"])[1]
    volumes = services["worker"]["volumes"]
    assert [mount["target"] for mount in volumes if mount["type"] == "volume"] == [data_dir]

    pod = pod_of(manifests, "worker")["spec"]
    [name] = [m["name"] for m in pod["containers"][0]["volumeMounts"] if m["mountPath"] == data_dir]
    [claim] = [v["persistentVolumeClaim"]["claimName"] for v in pod["volumes"] if v["name"] == name]
    assert manifests["PersistentVolumeClaim", claim]["spec"]["accessModes"] == ["ReadWriteMany"]


def test_the_composed_services_become_healthy_and_serve_a_call(
    services, secrets, image, store, roots
):
    # What the postgres image's entry point does with its variables.
    user, password, name = (
        services["store"]["environment"][f"POSTGRES_{key}"] for key in ("USER", "PASSWORD", "DB")
    )
    store.run(f"CREATE ROLE {user} LOGIN PASSWORD '{password}'")
    store.run(f"CREATE DATABASE {name} OWNER {user}")
    network = Network({"store": [5432], "gateway": [7413]}, store.port)
    checks = {name: service["healthcheck"]["test"][1:] for name, service in services.items()}
    program, *arguments = map(network.local, checks["store"])
    run(programs.require("initdb").with_name(program), *arguments)

    def start(name, number=0):
        service = services[name]
        files = {m["target"]: Path(m["source"]).read_text() for m in bound(service)}
        root = roots / f"{name}{number}"
        container = Container(image, network, root, env=service["environment"], files=files)
        assert "--allow-plaintext" in service["command"]  # Which loopback does not need.
        return stack.enter_context(container.running(service["command"]))

    with ExitStack() as stack:
        gateway = start("gateway")
        eventually(lambda: gateway.alive() and "is ready" in gateway.log, START_SECONDS)
        assert not gateway.passes(checks["gateway"])
        workers = [start("worker", n) for n in range(services["worker"]["deploy"]["replicas"])]
        for worker in workers:
            eventually(lambda worker=worker: worker.passes(checks["worker"]), START_SECONDS)
        eventually(lambda: gateway.passes(checks["gateway"]))

        called = gateway.execute("toolcrib", "call", "calculator.calculate", json.dumps(ADD))
        assert "0.3" in called.stdout, called.stderr
        with Client(f"127.0.0.1:{network.ports[7411]}", key=secrets["TOOLCRIB_ADMIN_KEY"]) as crib:
            assert len(crib.admin.hosts()) == len(workers)
            assert crib.toolkits.configure("postgres", store.settings).status == "ok"
            assert crib.tools.call("db_query", {"sql": "SELECT 1 AS n"}).data["rows"] == [{"n": 1}]

        assert gateway.stop() == 0
        eventually(lambda: not any(worker.passes(checks["worker"]) for worker in workers))
        assert [worker.stop() for worker in workers] == [0, 0]
        logs = "".join(container.log for container in (gateway, *workers))
        assert [name for name in secrets if secrets[name] in logs] == []


@pytest.mark.parametrize("version", ["1.30", "1.37"])
def test_the_manifests_match_the_schemas(manifests, version):
    for manifest in manifests.values():
        assert kubernetes_validate.validate(manifest, version, strict=True) == version


def selectors(node):
    if isinstance(node, dict):
        if node.get("kind") == "Service":
            yield node["spec"]["selector"]
        elif "app.kubernetes.io/name" in node.get("matchLabels", ()):
            yield node["matchLabels"]
        node = list(node.values())
    for child in node if isinstance(node, list) else ():
        yield from selectors(child)


def test_every_selector_and_autoscaler_finds_its_pods(manifests):
    labels = [pod_of(manifests, name)["metadata"]["labels"] for name in ("gateway", "worker")]
    found = list(selectors(list(manifests.values())))
    assert found and all(selector in labels for selector in found)
    for name in ("toolcrib-gateway", "toolcrib-worker"):
        assert manifests["HorizontalPodAutoscaler", name]["spec"]["scaleTargetRef"]["name"] == name
        selector = manifests["Deployment", name]["spec"]["selector"]
        assert manifests["PodDisruptionBudget", name]["spec"]["selector"] == selector
        assert manifests["NetworkPolicy", name]["spec"]["podSelector"] == selector


def test_hosts_find_gateways_that_are_not_ready_and_hold_one_secret(manifests):
    replicas = manifests["Service", "toolcrib-replicas"]["spec"]
    assert (replicas["clusterIP"], replicas["publishNotReadyAddresses"]) == ("None", True)
    worker = pod_of(manifests, "worker")["spec"]
    assert re.findall(r'"secretKeyRef": {"key": "(\w+)"', json.dumps(worker)) == [
        "TOOLCRIB_HOST_TOKEN"
    ]
    assert worker["automountServiceAccountToken"] is False


def files_of(pod, manifests, stored):
    """What the kubelet would mount, by path."""
    mounts = {mount["name"]: mount["mountPath"] for mount in pod["containers"][0]["volumeMounts"]}
    for volume in pod["volumes"]:
        files = {}
        if source := volume.get("configMap"):
            files = manifests["ConfigMap", source["name"]]["data"]
        elif source := volume.get("secret"):
            files = stored[source["secretName"]]
            if "items" in source:
                files = {item["path"]: files[item["key"]] for item in source["items"]}
        yield from ((f"{mounts[volume['name']]}/{name}", text) for name, text in files.items())


def variables_of(pod, stored):
    for each in pod["containers"][0]["env"]:
        source = each.get("valueFrom", {}).get("secretKeyRef")
        yield each["name"], stored[source["name"]][source["key"]] if source else each["value"]


def test_the_pods_pass_their_probes_and_serve_a_call(
    variant, manifests, secrets, image, store, roots, tmp_path, monkeypatch
):
    names = {
        name: [port["port"] for port in manifest["spec"]["ports"]]
        for (kind, name), manifest in manifests.items()
        if kind == "Service"
    }
    network = Network(names, store.port)
    pods = {name: pod_of(manifests, name)["spec"] for name in ("gateway", "worker")}
    specs = {name: pod["containers"][0] for name, pod in pods.items()}
    pair = (authority := Authority(tmp_path)).issue()
    pems = {"tls.crt": pair.cert, "tls.key": pair.key, "ca.crt": authority.file}
    stored = {"toolcrib": secrets, "toolcrib-tls": {k: v.read_text() for k, v in pems.items()}}

    def start(name):
        env = dict(variables_of(pods[name], stored))
        files = dict(files_of(pods[name], manifests, stored))
        assert ("PRIVATE KEY" in str(files)) == ((variant, name) == ("tls", "gateway"))
        assert ("--allow-plaintext" in specs[name]["args"]) == (variant == "base")
        container = Container(image, network, roots / name, env=env, files=files)
        return stack.enter_context(container.running(specs[name]["args"]))

    def answers(probe):
        request = specs["gateway"][probe]["httpGet"]
        ports = {port["name"]: port["containerPort"] for port in specs["gateway"]["ports"]}
        origin = f"{request.get('scheme', 'HTTP').lower()}://127.0.0.1:{ports[request['port']]}"
        trust = ssl.create_default_context(cafile=authority.file)
        url = network.local(origin) + request["path"]
        return httpx2.get(url, verify=trust, trust_env=False, timeout=START_SECONDS).is_success

    address = "127.0.0.1:7411"
    if variant == "tls":
        address = f"https://{address}"
        monkeypatch.setenv("TOOLCRIB_TLS_CA", str(authority.file))
    with store.new_database() as database, ExitStack() as stack:
        stored["toolcrib-store"] = {"url": database.url}
        gateway, worker = start("gateway"), start("worker")
        ready = specs["worker"]["readinessProbe"]["exec"]["command"]
        eventually(lambda: gateway.alive() and worker.passes(ready), START_SECONDS)
        eventually(lambda: "is ready" in gateway.log)
        eventually(lambda: all(map(answers, ("startupProbe", "livenessProbe", "readinessProbe"))))

        with Client(network.local(address), key=secrets["TOOLCRIB_ADMIN_KEY"]) as crib:
            assert crib.toolkits.configure("postgres", database.settings).status == "ok"
            assert crib.tools.call("db_query", {"sql": "SELECT 1 AS n"}).data["rows"] == [{"n": 1}]
        listed = gateway.execute("toolcrib", "hosts")
        assert "postgres" in listed.stdout, listed.stderr

        gateway.signal()
        eventually(lambda: not answers("readinessProbe"))
        assert answers("livenessProbe")
        assert (gateway.stop(), worker.stop()) == (0, 0)
