import re
import socket
from urllib.parse import urlsplit

import pytest

from tests.server.doors.console.visitor import Visitor, messages
from toolcrib import PermissionDeniedError
from toolcrib_server.doors.http.origins import Origins
from toolcrib_server.settings.model import Address


def reason(response):
    return response.status_code, response.json()["refusal"]["reason"]


def test_the_page_and_its_files_come_with_a_strict_policy(visitor):
    page = visitor.get("/")
    files = re.findall(r'(?:href|src)="([^"]+)"', page.text)
    assert "console/static/main.js" in files
    for response in [page, *map(visitor.get, files)]:
        policy = response.headers["Content-Security-Policy"]
        assert response.status_code == 200
        assert {"default-src 'none'", "script-src 'self'"} <= set(policy.split("; "))
        assert "frame-ancestors 'none'" in policy and "unsafe" not in policy
        assert response.headers["X-Content-Type-Options"] == "nosniff"
    assert visitor.get("/console/static/%2e%2e/door.py").status_code == 404


def test_a_request_with_too_many_values_is_refused_before_it_is_parsed(visitor, console):
    visitor.sign_in(key=console.admin_key)
    refusal = visitor.ask("ListTools", tags=[""] * 10_000).json()["refusal"]
    assert "10,000 keys and values" in refusal["message"]


def test_the_cookie_is_http_only_and_neither_half_holds_the_key(visitor, person):
    user = person("agent")
    response = visitor.sign_in(key=f" {user.key}\n")
    assert {"HttpOnly", "SameSite=Strict"} <= set(response.headers["Set-Cookie"].split("; "))
    assert user.key not in response.headers["Set-Cookie"] + response.text
    assert visitor.ask("Introduce").json()["name"] == user.name


def test_neither_the_cookie_nor_the_token_works_alone_or_with_another(console, visitor, person):
    user = person()
    visitor.sign_in(key=user.key)
    with Visitor(console.http_url, cookies=visitor.cookies) as other:
        assert reason(other.ask("Introduce")) == (401, "BAD_KEY")
        other.sign_in(key=user.key)
        other.headers["Toolcrib-Console"] = visitor.headers["Toolcrib-Console"]
        assert reason(other.ask("Introduce")) == (401, "BAD_KEY")
        other.cookies.clear()
        other.headers["Authorization"] = f"Bearer {user.key}"
        assert reason(other.ask("Introduce")) == (401, "BAD_KEY")


@pytest.mark.parametrize("origin", ["https://other.example", "http://127.0.0.1:1", "null", ""])
def test_a_page_from_elsewhere_is_refused_even_with_both_halves(visitor, person, origin):
    user = person()
    visitor.sign_in(key=user.key)
    visitor.headers["Origin"] = origin
    assert reason(visitor.ask("Introduce")) == (403, "PERMISSION_DENIED")
    assert reason(visitor.sign_in(key=user.key)) == (403, "PERMISSION_DENIED")
    assert "Access-Control-Allow-Origin" not in visitor.options("/console/Call").headers


def test_the_own_page_is_known_by_its_host_or_by_the_public_url():
    local = Origins(Address("127.0.0.1", 7412), "https://crib.example/tools")
    local.check_own_page("localhost:7412", "http://localhost:7412")
    local.check_own_page("127.0.0.1:7412", "https://crib.example")
    with pytest.raises(PermissionDeniedError):
        local.check_own_page("rebound.example:7412", "http://rebound.example:7412")
    remote = Origins(Address("0.0.0.0", 7412), "", "https")
    remote.check_own_page("crib.example:7412", "https://crib.example:7412")
    with pytest.raises(PermissionDeniedError):
        remote.check_own_page("crib.example:7412", "http://crib.example:7412")


def test_a_copy_of_both_halves_dies_with_the_sign_out(console, visitor, person):
    visitor.sign_in(key=person().key)
    with Visitor(console.http_url, cookies=visitor.cookies) as copy:
        copy.headers = visitor.headers
        assert copy.ask("Introduce").is_success
        visitor.ask("SignOut")
        assert not visitor.cookies
        assert reason(copy.ask("Introduce")) == (401, "BAD_KEY")


def test_revoking_the_key_ends_a_running_call_and_the_sign_in(visitor, person, keeper):
    user = person("agent")
    visitor.sign_in(key=user.key)
    with visitor.stream("POST", "/console/Call", json={"tool": "show.linger"}) as response:
        answers = messages(response.iter_lines())
        assert next(answers)["events"][0]["kind"] == "EVENT_KIND_PROGRESS"
        keeper.admin.revoke_keys(user.name)
        assert next(answers)["refusal"]["reason"] == "BAD_KEY"
    assert keeper.tools.call("show.await_stop").data is True
    assert reason(visitor.ask("Introduce")) == (401, "BAD_KEY")


def test_calls_meet_the_same_policy_and_audit_log(console, visitor, person, keeper):
    visitor.sign_in(key=person("narrow").key)
    assert visitor.call("bank.look", tag="door")["result"]["error_code"] == "DENIED"
    assert reason(visitor.ask("GetWorkerLog", worker_id="w")) == (403, "PERMISSION_DENIED")
    assert reason(visitor.ask("Crashes")) == (403, "PERMISSION_DENIED")
    assert visitor.ask("Introduce").json()["configurable"] == []

    user = person("agent")
    visitor.sign_in(key=user.key)
    result = visitor.call("bank.wipe", tag="door")["result"]
    assert result["error_code"] == "APPROVAL_REQUIRED"
    own = visitor.ask("DecideApproval", approval_id=result["approval_id"], approve=True)
    assert reason(own) == (403, "PERMISSION_DENIED")
    assert visitor.call("bank.times", tag="door")["result"]["data_json"] == "0"
    (row,) = user.runs.inspect(result["call_id"])
    assert (row.user, row.subject, row.outcome) == (user.name, "bank.wipe", "APPROVAL_REQUIRED")
    user.approvals.deny(result["approval_id"])


def test_a_sign_in_cannot_make_a_key_or_call_as_another(visitor, person):
    user = person()
    visitor.sign_in(key=user.key)
    for action in ("AddKey", "AddUser", "AddHostToken"):
        assert reason(visitor.ask(action, user=user.name)) == (404, "NOT_FOUND")
    assert reason(visitor.ask("Call", tool="bank.times", as_user="x")) == (400, "INVALID_REQUEST")


def test_a_malformed_request_is_refused_without_being_quoted(console, visitor, person):
    for credential in ({}, {"key": " "}, {"key": 7}):
        assert reason(visitor.sign_in(**credential)) == (400, "INVALID_REQUEST")
    assert reason(visitor.sign_in(key="not-the-key")) == (401, "BAD_KEY")
    assert reason(visitor.sign_in(code="not-a-code")) == (401, "BAD_KEY")
    assert visitor.sign_in(key="k" * 20_000).status_code == 413
    visitor.sign_in(key=person().key)
    assert reason(visitor.post("/console/ListTools", content="[1")) == (400, "INVALID_REQUEST")
    assert reason(visitor.ask("Activity", span=["year"])) == (400, "INVALID_REQUEST")
    for odd in ({"scope": "hunter2"}, {"config_json": ["hunter2"]}, {"scope": {"hunter2": 1}}):
        refused = visitor.ask("ConfigureToolkit", **odd)
        assert reason(refused) == (400, "INVALID_REQUEST")
        assert "hunter2" not in refused.text + console.log


def test_a_stranger_is_refused_before_the_body_is_read(console):
    url = urlsplit(console.http_url)
    head = f"POST /console/Call HTTP/1.1\r\nHost: {url.netloc}\r\nOrigin: {console.http_url}\r\n"
    with socket.create_connection((url.hostname, url.port), timeout=30) as connection:
        connection.sendall(f"{head}Content-Length: 1000000\r\n\r\n".encode())
        assert connection.recv(100).startswith(b"HTTP/1.1 401")


def test_activity_counts_a_users_own_calls_and_for_an_admin_all(visitor, person):
    def totals():
        periods = visitor.ask("Activity", span="hour").json()["periods"]
        assert len(periods) == 60
        return [sum(period[name] for period in periods) for name in ("calls", "failures")]

    one, other = person("agent"), person("agent")
    one.tools.call("bank.times", {"tag": "a"})
    one.tools.call("bank.times", {})
    other.tools.call("bank.times", {"tag": "a"})
    visitor.sign_in(key=one.key)
    assert totals() == [2, 1]
    visitor.sign_in(key=person().key)
    assert totals()[0] >= 3
