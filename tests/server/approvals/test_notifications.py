import base64
import hmac

import pytest

from tests.support.desk import CONFIG, DESK, webhook
from tests.support.waiting import eventually
from toolcrib_worker.testing import LocalGateway

KEY = b"twenty-four bytes of key"


@pytest.fixture
def hook():
    with webhook() as server:
        yield server


def gateway_for(hook, **limits):
    secret = "whsec_" + base64.b64encode(KEY).decode()
    config = CONFIG | {"notifications": [{"url": hook.url, "secret": secret}], "limits": limits}
    return LocalGateway(plugins=[DESK], config=config)


def ask(gateway, **arguments):
    with gateway.client(gateway.add_user("shop", "backend"), session=False) as backend:
        return backend.as_user("7").tools.call("desk.refund", arguments).approval_id


def test_a_request_and_its_decision_are_posted_signed_and_masked(hook):
    with gateway_for(hook) as gateway, gateway.client() as admin:
        approval_id = ask(gateway, amount=30, pin="hunter2-pin")
        admin.approvals.deny(approval_id, reason="<!channel>")
        eventually(lambda: len(hook.received) == 2)
    assert [m["type"] for *_, m in hook.received] == ["approval.requested", "approval.denied"]
    for headers, body, message in hook.received:
        signed = f"{headers['webhook-id']}.{headers['webhook-timestamp']}.".encode() + body
        signature = base64.b64encode(hmac.digest(KEY, signed, "sha256")).decode()
        assert headers["webhook-signature"] == f"v1,{signature}"
        assert message["data"]["url"] == f"{gateway.http_url}/#/approvals/{approval_id}"
        assert message["data"]["url"] in message["text"]
        assert b"hunter2" not in body


@pytest.mark.slow
def test_delivery_outlasts_a_refusal_and_a_restart_and_tells_of_expiry(hook):
    hook.status = 503
    with gateway_for(hook, approval_seconds=1) as gateway:
        ask(gateway, amount=30)
        eventually(lambda: "answered 503" in gateway.log)
        gateway.stop()
        hook.status = 200
        gateway.start()
        eventually(lambda: len(hook.received) == 2)
    sent = {message["type"]: headers["webhook-id"] for headers, _, message in hook.received}
    assert sent.keys() == {"approval.requested", "approval.expired"}
    assert sent["approval.requested"] == hook.refused[0][0]["webhook-id"]
