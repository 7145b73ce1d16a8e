"""Two replicas and two worker hosts behind HAProxy, set up as docs/operate/deploy.md says."""

import base64
import csv
import json
import os
import random
import re
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from tests.support import programs
from tests.support.plugins import without_built_ins
from tests.support.waiting import PATIENCE, eventually
from toolcrib_worker.testing import LocalGateway

MANUAL = Path(__file__).parents[2] / "docs" / "operate" / "deploy.md"
KEY = "fleet-admin-key-0123456789abcdef0123456789"
SECRETS = {
    "TOOLCRIB_SECRET_KEY": base64.b64encode(bytes(range(32))).decode(),
    "TOOLCRIB_ADMIN_KEY": KEY,
    "TOOLCRIB_HOST_TOKEN": "fleet-host-token-0123456789",
}


def _quiet_ports():
    """Free ones below the ephemeral range, so that nothing takes one during a restart."""
    for port in random.SystemRandom().sample(range(20_000, 32_000), 1000):
        with suppress(OSError):
            socket.create_server(("127.0.0.1", port)).close()
            yield port


class Host:
    def __init__(self, name, file, gateways):
        self.name = name
        self._data_dir = {"TOOLCRIB_DATA_DIR": str(file.with_name("hosts"))}
        self._command = [sys.executable, "-m", "toolcrib", "worker", f"--name={name}"]
        self._command += [f"--config={file}", *(f"--gateway={each}" for each in gateways)]

    def start(self):
        token = {"TOOLCRIB_HOST_TOKEN": SECRETS["TOOLCRIB_HOST_TOKEN"]}
        self.process = subprocess.Popen(self._command, env=os.environ | token | self._data_dir)

    def stop(self):
        self.process.terminate()
        return self.process.wait(2 * PATIENCE)


class Fleet:
    def __init__(self, exits, folder, store_url):
        ports = _quiet_ports()
        self.folder = folder / "ledger"
        self.folder.mkdir()
        (self.folder / "entries").touch()
        self.replicas = {}
        for name in "ab":
            config = {
                "store": store_url,
                "worker_listen": f"127.0.0.1:{next(ports)}",
                "local_host": False,
                "toolkits": [{"toolkit": "ledger", "config": {"folder": self.folder}}],
                # A second signal ends the wait, once the balancer has been seen to notice.
                "limits": {"unready_seconds": 600, "rebalance_seconds": 2},
            }
            replica = self.replicas[name] = LocalGateway(config=config, env=SECRETS)
            replica.address = f"127.0.0.1:{next(ports)}"
            replica.http_url = f"http://127.0.0.1:{next(ports)}"
            exits.push(replica)
            exits.callback(replica.kill)

        plugin = {"path": str(Path(__file__).with_name("ledger.py")), "write": str(self.folder)}
        file = folder / "host.yaml"
        file.write_text(json.dumps({"plugins": [plugin, *without_built_ins()]}))
        gateways = [replica.config["worker_listen"] for replica in self.replicas.values()]
        self.hosts = [Host(name, file, gateways) for name in ("one", "two")]
        for host in self.hosts:
            host.start()
            exits.callback(host.stop)
        with ThreadPoolExecutor() as threads:
            list(threads.map(LocalGateway.start, self.replicas.values()))
        for name in self.replicas:
            eventually(lambda name=name: self.hosts_of(name) == {"one", "two"})

        self.address, http = f"127.0.0.1:{next(ports)}", f"127.0.0.1:{next(ports)}"
        self.http_url = f"http://{http}"
        self._start_balancer(exits, http)
        for name in self.replicas:
            eventually(lambda name=name: self.is_up(name))

    def _start_balancer(self, exits, http):
        text = re.search(r"```haproxy\n(.*?)```", MANUAL.read_text("utf-8"), re.DOTALL)[1]
        text = text.replace("bind :7411", f"bind {self.address}")
        text = text.replace("bind :7412", f"bind {http}").replace("inter 1s", "inter 200ms")
        for number, replica in enumerate(self.replicas.values(), 1):
            port = replica.http_url.rpartition(":")[2]
            text = text.replace(f"10.0.0.{number}:7411 port 7412", f"{replica.address} port {port}")
            text = text.replace(f"10.0.0.{number}:7412", f"127.0.0.1:{port}")
        # On a crowded machine, a check that is late is no sign of a dead replica.
        text = text.replace("defaults\n", f"defaults\n    timeout check {PATIENCE}s\n")
        folder = exits.enter_context(programs.server_folder())
        self._stats = folder / "stats"
        (folder / "haproxy.cfg").write_text(f"global\n    stats socket {self._stats}\n{text}")
        command = [programs.require("haproxy"), "-db", "-f", folder / "haproxy.cfg"]
        balancer = exits.enter_context(subprocess.Popen(command))
        exits.callback(balancer.terminate)
        eventually(self._stats.exists)

    def _state(self, name):
        with socket.socket(socket.AF_UNIX) as stats:
            stats.connect(str(self._stats))
            stats.sendall(b"show stat\n")
            with stats.makefile() as lines:
                rows = list(csv.DictReader(lines))
        return next(row for row in rows if (row["# pxname"], row["svname"]) == ("grpc", name))

    def is_up(self, name):
        state = self._state(name)
        return (state["status"], state["check_status"]) == ("UP", "L7OK")

    def is_down(self, name):
        return self._state(name)["status"] == "DOWN"

    def requests_to(self, name):
        return int(self._state(name)["lbtot"])

    def hosts_of(self, name):
        with self.replicas[name].client(session=False) as admin:
            return {host.name for host in admin.admin.hosts()}

    def entries(self):
        return (self.folder / "entries").read_text().split()


@contextmanager
def fleet_in(folder, store_url):
    with ExitStack() as exits:
        yield Fleet(exits, folder, store_url)
