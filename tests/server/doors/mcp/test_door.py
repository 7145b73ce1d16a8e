"""Who gets in, what is refused, and how the door closes."""

import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.server.doors.mcp.clients import HANDSHAKE, REVISIONS, STATELESS, STUDIO, events_in
from tests.support.plugins import without_built_ins
from tests.support.waiting import eventually
from toolcrib import PermissionDeniedError
from toolcrib._protocol.limits import MAX_MESSAGE_BYTES
from toolcrib_server.datadir import SECRET_KEY_FILE, STORE_FILE
from toolcrib_server.doors.http.origins import Origins
from toolcrib_server.settings.model import Address
from toolcrib_worker.testing import LocalGateway

YES = {"approval": {"action": "accept"}}


def test_no_request_is_served_without_a_good_key(wire, revision):
    bad, none = wire(revision, key="tc_wrong"), wire(revision)
    del none.http.headers["Authorization"]
    for client in (bad, none):
        for response in (client.post("tools/list"), client.http.get(client.url)):
            assert response.status_code == 401
            assert response.json()["error"]["data"] == {"reason": "BAD_KEY"}
            assert response.headers["WWW-Authenticate"].startswith("Bearer ")


def test_a_refusal_leads_to_the_issuer_whose_tokens_are_taken(wire, issuer):
    client = wire(key="tc_wrong")
    challenge = client.post("tools/list").headers["WWW-Authenticate"]
    metadata = client.http.get(challenge.split('resource_metadata="')[1].split('"')[0]).json()
    assert (metadata["scopes_supported"], challenge.endswith(' scope="openid"')) == (
        ["openid"],
        True,
    )
    assert (metadata["resource"], metadata["authorization_servers"]) == (client.url, [issuer.url])
    assert wire(key=issuer.token()).call("studio__who")["content"][0]["text"] == "oidc:ana"


def test_revoking_a_key_ends_its_calls_and_streams(wire, revision, admin, me, tag, count):
    client = wire(revision).begin()
    with ThreadPoolExecutor() as threads, client.listen() as stream:
        calling = threads.submit(client.call, "studio__wait", {"tag": tag})
        eventually(lambda: count("began"))
        admin.admin.revoke_keys(me.name)
        assert calling.result()["data"] == {"reason": "BAD_KEY"}
        assert list(events_in(stream))[-1]["error"]["data"] == {"reason": "BAD_KEY"}
    eventually(lambda: count("cancelled"))
    assert client.post("tools/list").status_code == 401


def test_a_backend_calls_as_its_end_user(wire, user):
    backend = user("backend")
    client, header = wire(key=backend.key), "Toolcrib-As-User"
    who = client.call("studio__who", headers={header: "ana%40shop"})
    assert who["content"][0]["text"] == f"{backend.name}/ana@shop"
    assert client.call("studio__who", headers={header: ""})["data"] == {"reason": "INVALID_REQUEST"}
    assert wire().post("tools/list", headers={header: "ana"}).status_code == 403


def test_a_toolcrib_session_that_is_empty_or_anothers_is_refused(wire, user):
    with user("owner").session() as theirs:
        refusal = wire().call("studio__who", headers={"Toolcrib-Session": theirs.id})
    assert refusal["data"] == {"reason": "SESSION_EXPIRED"}
    assert "is empty" in wire().call("studio__who", headers={"Toolcrib-Session": ""})["message"]


def test_an_mcp_session_is_its_users_alone_until_it_is_deleted(wire, user):
    mine, theirs = wire(HANDSHAKE).begin(), wire(HANDSHAKE, key=user("owner").key)
    theirs.http.headers["Mcp-Session-Id"] = mine.http.headers["Mcp-Session-Id"]
    assert theirs.post("ping").status_code == 404
    assert theirs.http.get(theirs.url).status_code == 404
    assert theirs.http.delete(theirs.url).status_code == 404
    with mine.listen() as stream:
        assert mine.post("ping").json()["result"] == {}
        assert mine.http.delete(mine.url).status_code == 200
        assert list(events_in(stream)) == []
    assert mine.post("ping").status_code == 404


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:1", "Origin": "http://[::1]:6274"}, 200),
        ({"Host": "evil.example"}, 403),
        ({"Host": "127.0.0.1.evil.example"}, 403),
        ({"Origin": "https://evil.example"}, 403),
        ({"Origin": "http://localhost.evil.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Content-Type": "text/plain"}, 415),
    ],
)
def test_other_sites_pages_are_refused(wire, headers, status):
    for revision in REVISIONS:
        assert wire(revision).post("tools/list", headers=headers).status_code == status


def test_origin_is_checked_off_loopback_too_and_the_public_url_is_let_in():
    everywhere = Origins(Address("0.0.0.0", 7412), "https://Crib.example:443/tools")
    proxied = Origins(Address("127.0.0.1", 7412), "https://crib.example")
    everywhere.check("toolcrib.svc:7412", None)
    for origins in (everywhere, proxied):
        origins.check("crib.example", "https://crib.example")
        for origin in ("https://evil.example", "http://crib.example", "https://crib.example:8"):
            with pytest.raises(PermissionDeniedError):
                origins.check("crib.example", origin)


@pytest.mark.parametrize(
    ("body", "code", "remedy"),
    [
        (b"", -32700, "not valid JSON"),
        (b"\xff", -32700, "UTF-8"),
        (b'{"jsonrpc":"2.0","id":1,"method":"ping","method":"x"}', -32700, "appears twice"),
        (b'{"jsonrpc":"2.0","id":1,"method":"ping",}', -32700, "trailing comma"),
        (b'{"a":' + b"[" * 100_000, -32700, "nested"),
        (b"[]", -32600, "1 to 100 messages"),
        (b'[{"jsonrpc":"2.0","id":1,"method":"initialize"}]', -32600, "Batches"),
        (b'{"jsonrpc":"2.0","id":true,"method":"ping"}', -32600, "The id"),
        (b'{"id":1,"method":"ping"}', -32600, '"jsonrpc"'),
        (b'{"jsonrpc":"2.0","id":1,"method":"pong"}', -32601, '"pong"'),
        (b'{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":1}}', -32602, "name"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_malformed_message_is_told_what_is_wrong(wire, body, code, remedy):
    client = wire()
    response = client.http.post(
        client.url, content=body, headers={"Content-Type": "application/json"}
    )
    assert response.json()["error"]["code"] == code
    assert remedy in response.json()["error"]["message"]


def test_a_routing_header_must_agree_with_the_message_and_come_once(wire):
    client = wire()
    assert client.call("studio__who", headers={"Mcp-Name": "studio__add"})["code"] == -32020
    twice = client.request("tools/list")
    twice.headers = type(twice.headers)([("Mcp-Method", "ping"), *twice.headers.multi_items()])
    assert "sent twice" in client.http.send(twice).text


def test_a_body_past_the_limit_is_refused_before_it_is_read(gateway, me):
    head = (
        f"POST /mcp HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {me.key}\r\n"
        f"Content-Type: application/json\r\nContent-Length: {MAX_MESSAGE_BYTES + 1}\r\n\r\n"
    )
    with socket.create_connection(Address.parse(gateway.http_url.removeprefix("http://"))) as link:
        link.sendall(head.encode())
        assert link.makefile("rb").readline().startswith(b"HTTP/1.1 413")


@pytest.fixture
def replica(gateway, tmp_path):
    """A second gateway with the first one's keys and store."""
    (tmp_path / STORE_FILE).symlink_to(gateway.data_dir / STORE_FILE)
    secret_key = (gateway.data_dir / SECRET_KEY_FILE).read_text().strip()
    env = {"TOOLCRIB_SECRET_KEY": secret_key, "TOOLCRIB_ADMIN_KEY": gateway.admin_key}
    config = gateway.config | {"limits": {"drain_seconds": 600}, "plugins": without_built_ins()}
    with LocalGateway(plugins=[STUDIO], config=config, env=env, data_dir=tmp_path) as started:
        yield started


def test_another_gateway_takes_over_a_session_and_an_approval_and_drains(
    wire, replica, me, tag, count
):
    state = wire(can_be_asked=True).call("studio__wipe", {"tag": tag})["requestState"]
    stateless = wire(STATELESS, url=replica.http_url, can_be_asked=True)
    answer = {"inputResponses": YES, "requestState": state}
    assert stateless.call("studio__wipe", {"tag": tag}, **answer)["isError"] is False
    session = wire(HANDSHAKE, can_be_asked=True).begin()
    session.url = stateless.url

    stateless.call("studio__interview", {"tag": tag, "forms": [None]})
    twice = {"tag": tag, "forms": [None, None]}
    with (
        ThreadPoolExecutor() as threads,
        stateless.listen() as subscription,
        session.listen() as stream,
        session.stream("tools/call", name="studio__wipe", arguments={"tag": tag}) as asking,
        session.stream("tools/call", name="studio__interview", arguments=twice) as interview,
        socket.create_server(("127.0.0.1", 0)) as listener,
    ):
        running = threads.submit(
            stateless.call, "studio__hold", {"port": listener.getsockname()[1]}
        )
        with listener.accept()[0]:
            stopping = threads.submit(replica.stop)
            assert "result" in list(events_in(subscription))[-1]
            assert list(events_in(stream)) == []
            assert "APPROVAL_REQUIRED" in str(list(events_in(asking))[-1])
            answers = list(events_in(interview))[-1]["result"]["structuredContent"]
            assert answers == {"result": [["cancel", None]] * 2}
        assert running.result()["isError"] is False
        assert stopping.result() == 0
    assert "Traceback" not in replica.log


def test_a_token_for_this_endpoints_url_is_taken_and_one_for_another_is_not(wire, issuer):
    url = wire().url
    assert wire(key=issuer.token(aud=url)).post("tools/list").status_code == 200
    assert wire(key=issuer.token(aud=f"{url}/other")).post("tools/list").status_code == 401


def test_a_batch_is_served_in_the_one_revision_that_has_batches(wire):
    add = {"name": "studio__add", "arguments": {"a": 2**70, "b": 1}}
    batch = [
        {"jsonrpc": "2.0", "id": "sum", "method": "tools/call", "params": add},
        {"jsonrpc": "2.0", "method": "notifications/initialized"},
        {"jsonrpc": "2.0", "id": 2, "method": "no/such"},
    ]
    old, new = wire("2025-03-26").begin(), wire("2025-06-18").begin()
    first, second = old.http.post(old.url, json=batch).json()
    assert (first["id"], first["result"]["content"][0]["text"]) == ("sum", str(2**70 + 1))
    assert (second["id"], second["error"]["code"]) == (2, -32601)
    assert old.http.post(old.url, json=batch[1:2]).status_code == 202
    assert "Batches" in new.http.post(new.url, json=batch).json()["error"]["message"]
