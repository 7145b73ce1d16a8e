import json
import os
import re
import signal
import socket
import ssl
import subprocess
import sys

import pytest

from tests.support.certificates import Authority
from tests.support.desk import DESK
from tests.support.waiting import eventually
from toolcrib import Client, InvalidRequestError, Tls
from toolcrib_worker.testing import LocalGateway

pytestmark = pytest.mark.slow


class Site:
    def __init__(self, folder, **config):
        self.file = folder / "toolcrib.yaml"
        self.write(**config)
        self.gateway = LocalGateway(plugins=[DESK], arguments=[f"--config={self.file}"])

    def write(self, **config):
        self.file.write_text(json.dumps(config, indent=1, default=str))


def test_a_reload_ends_only_the_calls_that_are_no_longer_allowed(tmp_path):
    site = Site(tmp_path, roles={"clerk": {"allow": "desk.*"}})
    with site.gateway as gateway, gateway.client(gateway.add_user("ana", "clerk")) as ana:
        streams = [iter(ana.tools.stream("desk.hold", {"line": line})) for line in (1, 2)]
        assert [next(stream).kind for stream in streams] == ["status"] * 2

        rule = {"tools": "desk.hold", "when": "args.line == 2", "then": "deny"}
        site.write(roles={"clerk": {"allow": "desk.*", "rules": [rule]}}, audit_days=1)
        with gateway.client() as admin:
            assert admin.admin.reload() == ["audit_days"]
        assert "ended 1 calls" in eventually(lambda: "ended" in gateway.log and gateway.log)

        site.write(roles={"clerk": {"allow": "desk.mine"}})
        os.kill(gateway.pid, signal.SIGHUP)
        eventually(lambda: gateway.log.count("ended 1 calls") == 2)
        assert [tool.name for tool in ana.tools.list()] == ["mine"]


def test_a_secret_file_is_read_again_and_a_bad_file_changes_nothing(tmp_path):
    def settings(**more):
        return {"toolkits": [{"toolkit": "files", "config": {"root": "${file:root.txt}"} | more}]}

    def names():
        return str(admin.tools.call("files.list", {}).data)

    site = tmp_path / "site"
    for folder in (site, tmp_path / "old", tmp_path / "new"):
        folder.mkdir()
        (folder / f"in-{folder.name}").touch()
    (root := site / "root.txt").write_text(f"{tmp_path}/old\n")
    site = Site(site, **settings())
    with site.gateway as gateway, gateway.client() as admin:
        assert "in-old" in names()
        root.write_bytes(f"\ufeff{tmp_path}/new\r\n".encode())
        for bad in (settings(rot=1), settings() | {"roles": {"admin": {"deny": "fils.list"}}}):
            site.write(**bad)
            with pytest.raises(InvalidRequestError, match=r"(?s)Nothing was changed.*line \d"):
                admin.admin.reload()
            assert "in-old" in names()
        site.write(**settings())
        admin.admin.reload()
        assert "in-new" in names()
        eventually(lambda: len(admin.admin.workers()) == 1)


def test_a_renewed_certificate_is_served_at_both_doors(tmp_path):
    old, new = Authority(tmp_path, "old"), Authority(tmp_path, "new")
    site = Site(tmp_path, tls=vars(old.issue()))
    with site.gateway as gateway:
        site.write(tls=vars(new.issue()))
        os.kill(gateway.pid, signal.SIGHUP)
        eventually(lambda: "Reloaded" in gateway.log)
        port = re.search(r"https://[\d.]+:(\d+)", gateway.log)[1]
        with Client(f"https://localhost:{port}", gateway.admin_key, tls=Tls(ca=new.file)) as crib:
            assert crib.toolkits.list()
        context = ssl.create_default_context(cafile=new.file)
        plain = socket.create_connection(("127.0.0.1", int(gateway.http_url.rpartition(":")[2])))
        with context.wrap_socket(plain, server_hostname="localhost") as secure:
            assert secure.getpeercert()


MISTAKES = """\
listen: nowhere
toolkits:
  - toolkit: postgres
    name: desk
    config:
      url: ${NO_SUCH_VARIABLE}
      max_row: 5
  - toolkit: fils
roles:
  customer:
    allow: [desk.*]
    rules:
      - {tools: desk.db_query, when: args.n >, then: deny}
  guest:
    allow: ["*"]
    deny: [desk.db_exceute]
limts: {}
"""


def test_check_reports_every_mistake_with_its_line(tmp_path):
    def check(text):
        (tmp_path / "toolcrib.yaml").write_text(text)
        command = [sys.executable, "-m", "toolcrib", "check"]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)

    failed = check(MISTAKES)
    assert failed.returncode
    assert {1, 6, 7, 8, 13, 16, 17} <= set(map(int, re.findall(r"line (\d+)", failed.stderr))), (
        failed
    )
    passed = check("toolkits: [{toolkit: postgres, config: {url: 'postgres://a@db.invalid/b'}}]")
    assert "has no mistakes" in passed.stdout, passed.stderr
