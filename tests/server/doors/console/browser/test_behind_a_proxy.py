"""Two replicas, under a path of a proxy that ends TLS and keeps no affinity."""

import socket
import subprocess
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

from tests.deploy.fleet import KEY, SECRETS
from tests.server.issuer import AUDIENCE
from tests.support import programs
from tests.support.certificates import Authority
from tests.support.overseen import LEDGER
from tests.support.plugins import without_built_ins
from tests.support.waiting import eventually
from toolcrib_worker.testing import LocalGateway

pytestmark = pytest.mark.slow

HAPROXY = """
defaults
    mode http
    option redispatch
    option abortonclose
    timeout connect 5s
    timeout client 60s
    timeout server 60s
listen console
    bind 127.0.0.1:{port} ssl crt {pem} alpn h2,http/1.1
    balance roundrobin
    http-request deny unless {{ path_beg /crib/ }}
    http-request replace-path /crib(.*) \\1
    server one {one}
    server two {two}
"""


@pytest.fixture
def proxied(database, issuer, tmp_path):
    """The console's address, and the replicas."""
    port = programs.free_port()
    config = {
        "store": database.url,
        "public_url": f"https://127.0.0.1:{port}/crib",
        "oidc": {"issuer": issuer.url, "audience": AUDIENCE},
        "plugins": [*without_built_ins(), {"path": LEDGER}],
        "toolkits": [{"toolkit": "ledger", "name": "bank", "config": {"branch": "main"}}],
    }
    pair = Authority(tmp_path).issue()
    (pem := tmp_path / "proxy.pem").write_bytes(pair.cert.read_bytes() + pair.key.read_bytes())

    def listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with ExitStack() as exits:
        replicas = [exits.enter_context(LocalGateway(config=config, env=SECRETS)) for _ in "12"]
        one, two = (replica.http_url.removeprefix("http://") for replica in replicas)
        (file := tmp_path / "haproxy.cfg").write_text(
            HAPROXY.format(port=port, pem=pem, one=one, two=two)
        )
        proxy = exits.enter_context(
            subprocess.Popen([programs.require("haproxy"), "-db", "-f", file])
        )
        exits.callback(proxy.terminate)
        eventually(listening)
        yield f"{config['public_url']}/", replicas


def test_a_sign_in_and_an_approved_call_work_across_replicas_and_restarts(proxied, page):
    url, replicas = proxied
    page.goto(f"{url}#/tools/bank.wipe")
    page.get_by_label("Key").fill(KEY)
    page.keyboard.press("Enter")
    page.get_by_label("tag").fill("proxied")
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Approve", exact=True).click()
    expect(page.get_by_role("region", name="Result").get_by_role("status")).to_have_text("ok")
    (cookie,) = page.context.cookies()
    assert (cookie["path"], cookie["secure"], cookie["httpOnly"]) == ("/crib/console", True, True)

    page.get_by_label("tag").fill("patient")
    page.keyboard.press("Enter")
    approve = page.get_by_role("button", name="Approve", exact=True)
    expect(approve).to_be_visible()
    for replica in replicas:
        replica.stop()
    lost = page.get_by_text("The gateway is not answering")
    expect(lost).to_be_visible()
    replicas[0].start()
    expect(lost).to_be_hidden()
    with replicas[0].client(KEY, session=False) as admin:
        (request,) = admin.approvals.list()
        admin.approvals.approve(request.id)
    expect(page.get_by_role("region", name="Result").get_by_role("status")).to_have_text("ok")
    page.get_by_role("link", name="Overview").click()
    expect(page.locator(".tile").first).to_have_text("Calls4")


def test_a_token_from_the_identity_provider_signs_in_with_its_role(proxied, issuer, page):
    url, replicas = proxied
    page.goto(f"{url}#/tools/bank.wipe")
    page.get_by_label("Key").fill(issuer.token(exp=1))
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("expired")
    page.get_by_label("Key").fill(issuer.token())
    page.keyboard.press("Enter")
    expect(page.get_by_text("Role: agent")).to_be_visible()
    page.get_by_label("tag").fill("signed-in")
    page.keyboard.press("Enter")
    expect(page.get_by_text("Somebody else must approve this")).to_be_visible()
    with replicas[1].client(KEY, session=False) as admin:
        admin.approvals.approve(admin.approvals.list()[0].id)
    expect(page.get_by_role("region", name="Result").get_by_role("status")).to_have_text("ok")
