import asyncio
import json
import logging

import psutil
import pytest

from tests.support.upstream import Answer, Upstream
from tests.support.waiting import eventually_async
from tests.workers.toolkits.sources.mcp.scripted import TOOLS, text
from tests.workers.toolkits.sources.mcp.servers import HttpScript, program
from toolcrib_worker import ConfigError, Network
from toolcrib_worker._formats import Message
from toolcrib_worker.testing import FakeContext, running
from toolcrib_worker.toolkits.sources import mcp
from toolcrib_worker.toolkits.sources._mcp import _session
from toolcrib_worker.toolkits.sources._mcp._caller import Caller
from toolcrib_worker.toolkits.sources._mcp._inbox import Inbox


async def refusal(settings, **options):
    with pytest.raises(ConfigError) as raised:
        async with running(mcp, settings, **options):
            pass
    return str(raised.value)


async def test_a_write_whose_reply_is_lost_is_done_once_and_its_outcome_unknown(source, tmp_path):
    journal = tmp_path / "journal"
    async with source() as kit:
        lost = await kit.call("write", {"vanish": True, "journal": str(journal)})
        assert (lost.outcome_unknown, lost.retryable) == (True, False)
        assert (await kit.call("write")).success
    assert journal.read_text() == "write\n"


async def test_a_read_whose_reply_is_lost_is_sent_once_more(source, tmp_path):
    journal = tmp_path / "journal"
    async with source() as kit:
        lost = await kit.call("look", {"vanish": True, "journal": str(journal)})
    assert (lost.success, lost.outcome_unknown, lost.retryable) == (False, False, True)
    assert journal.read_text() == "look\nlook\n"


async def test_after_a_program_dies_the_next_call_works():
    async with running(mcp, program()) as kit:
        first = psutil.Process((await kit.call("facts")).data["pid"])
        first.kill()
        await eventually_async(lambda: not first.is_running())
        assert (await kit.call("write")).success
        second = psutil.Process((await kit.call("facts")).data["pid"])
    assert not second.is_running()


@pytest.mark.parametrize("status", [404, 400])
async def test_after_a_server_restarts_the_next_calls_work_and_are_sent_once(status):
    before = HttpScript().__enter__()
    async with running(mcp, {"url": before.url}) as kit:
        before.__exit__()
        down = await kit.call("write")
        assert (down.retryable, down.outcome_unknown) == (True, False)
        with HttpScript(before.port) as after:
            after.unknown_session = status
            results = await asyncio.gather(*(kit.call("write") for _ in range(3)))
    assert [each.error for each in results] == [None] * 3
    assert (len(after.sent("tools/call")), len(after.sent("initialize"))) == (3, 1)


async def test_a_silent_call_times_out_and_is_cancelled_at_the_server(remote):
    async with running(mcp, {"url": remote.url}) as kit:
        kit._instance._config.timeout_seconds = 0.1  # After set-up, which may be slower.
        assert (await kit.call("wait")).error_code == "TIMEOUT"
        [cancel] = await eventually_async(lambda: remote.sent("notifications/cancelled"))
    assert [each["id"] for each in remote.sent("tools/call")] == [cancel["params"]["requestId"]]


async def test_progress_keeps_a_call_from_timing_out():
    caller = Caller(FakeContext(), 60)
    async with asyncio.timeout(0) as caller.idle_timeout:
        caller.progress({"progress": 1})
        await asyncio.sleep(0)
    assert caller.ctx.events[0].data["progress"] == 1


async def test_a_broken_stream_is_resumed_and_the_write_not_sent_again(remote):
    remote.breaks_streams = True
    async with running(mcp, {"url": remote.url}) as kit:
        assert (await kit.call("write")).content[0].text == "x"
    assert len(remote.sent("tools/call")) == 1


@pytest.mark.parametrize(
    ("status", "code", "unknown"),
    [(502, "TOOL_ERROR", True), (429, "RATE_LIMITED", False), (403, "TOOL_ERROR", False)],
)
async def test_a_status_says_whether_a_write_may_have_happened(remote, status, code, unknown):
    remote.refusals.append((status,))
    async with running(mcp, {"url": remote.url}) as kit:
        result = await kit.call("write")
    assert (result.error_code, result.outcome_unknown) == (code, unknown)
    assert remote.sent("tools/call") == []


async def test_a_redirect_is_followed_only_within_the_host(remote, upstream):
    remote.refusals += [(307, {"location": "/mcp/"}), (307, {"location": upstream.url})]
    async with running(mcp, {"url": remote.url, "auth": {"token": "key"}}) as kit:
        assert "HTTP 307" in (await kit.call("write")).error
    assert (list(remote.refusals), upstream.received) == ([], [])


async def test_a_refused_token_is_renewed_and_never_shown(remote, upstream):
    tokens = iter(["first-token", "second-token", "third-token"])
    upstream.default = lambda request: Answer(body={"access_token": next(tokens)})
    auth = {"token_url": upstream.url, "client_id": "me", "client_secret": "secret"}
    async with running(mcp, {"url": remote.url, "auth": auth}) as kit:
        remote.admits = lambda headers: headers["authorization"] == "Bearer second-token"
        assert (await kit.call("write")).success
        remote.admits = lambda headers: False
        assert "Bad key Bearer ***" in (await kit.call("write")).error
    assert len(remote.sent("tools/call")) == 1


@pytest.mark.parametrize("kind", ["error", "result"])
async def test_a_token_in_an_errors_data_is_not_passed_on(remote, kind):
    quoted = {"refused": "marker-3e1f"}
    failure = {"code": 1, "data": quoted, "isError": True, "structuredContent": quoted}
    async with running(mcp, {"url": remote.url, "auth": {"token": "marker-3e1f"}}) as kit:
        assert (await kit.call("write", {kind: failure})).data == {"refused": "***"}


@pytest.mark.parametrize("noticed_by", ["a call", "the listener"])
async def test_after_a_server_moves_to_the_stateless_revision_calls_are_routed(
    noticed_by, monkeypatch
):
    def stateless(request):
        if "mcp-session-id" in request.headers:
            return Answer(404)
        known = {"supportedVersions": [_session.STATELESS], "tools": TOOLS}
        result = known | text(request.headers.get("mcp-name", "not routed"))
        return Answer(body={"id": json.loads(request.body)["id"], "result": result})

    monkeypatch.setattr(_session, "_FIRST_DELAY", 0 if noticed_by == "the listener" else 30)
    before = HttpScript().__enter__()
    async with running(mcp, {"url": before.url}) as kit:
        before.__exit__()
        with Upstream(stateless, before.port) as after:
            if noticed_by == "the listener":
                await eventually_async(lambda: any(b"tools/list" in r.body for r in after.received))
            assert (await kit.call("write")).content[0].text == "write"


async def test_closing_with_a_question_open_leaves_no_task():
    class Patient(FakeContext):
        async def elicit(self, message, form=None):
            await asyncio.Event().wait()

    before = asyncio.all_tasks()
    inbox = Inbox(lambda reply: asyncio.Event().wait(), logging.getLogger(), print, print)
    inbox.receive_for(Caller(Patient(), 60), Message({"id": 1, "method": "elicitation/create"}))
    await inbox.close()
    assert asyncio.all_tasks() == before


async def test_a_session_is_ended_with_its_source(remote):
    async with running(mcp, {"url": remote.url}):
        assert len(remote.sessions) == 1
        assert remote.headers[-1]["mcp-protocol-version"] == "2025-11-25"
    assert remote.sessions == set()


@pytest.mark.parametrize("probe", ["exit", "ignore"])
async def test_an_old_program_that_cannot_take_the_new_greeting_works(probe, monkeypatch):
    monkeypatch.setattr(_session, "_PROBE_SECONDS", 0.01 if probe == "ignore" else 30)
    async with running(mcp, program(probe=probe, revision="2024-11-05")) as kit:
        assert (await kit.call("look")).success


async def test_a_server_that_does_not_start_is_refused_with_the_cause(upstream):
    assert 'no program "nonesuch"' in await refusal({"command": "nonesuch"})
    said = await refusal({"command": "sh", "args": ["-c", "printf 'No API key' >&2; exit 7"]})
    assert "exited with status 7" in said
    assert said.endswith("Its last output:\nNo API key")
    assert 'speaks MCP "1999"' in await refusal(program(revision="1999"))
    silent = {"command": "sh", "args": ["-c", "cat >/dev/null"], "timeout_seconds": 0.05}
    assert "timeout_seconds" in await refusal(silent)
    upstream.default = lambda request: Answer(404, b"Not found")
    assert "often ends in /mcp" in await refusal({"url": upstream.url})
    upstream.default = lambda request: Answer(200, b"<html>")
    assert "sent no MCP response" in await refusal({"url": upstream.url})


async def test_a_users_source_keeps_to_the_hosts_of_their_role(remote):
    said = await refusal({"url": remote.url}, trusted=False, network=Network([]))
    assert ("may not connect" in said, remote.headers) == (True, [])


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({}, "give either `url`, or `command`"),
        ({"url": "http://127.0.0.1", "command": "x"}, "give either"),
        ({"url": "http://127.0.0.1", "env": {"A": "b"}}, "`env` is for a `command`"),
        ({"command": "x", "auth": {"token": "t"}}, "keys in `env`"),
        ({"command": "npx -y server"}, "Put the words after it in `args`"),
        ({"command": "./server"}, "its absolute path"),
        ({"command": "x", "args": "-y server"}, "one item for each word"),
        ({"command": "x", "args": ["a\0"]}, "no NUL"),
        ({"command": "x", "env": {"A=B": "c"}}, "without its value"),
        ({"command": "sh", "home": "/no/such/folder"}, "no folder /no/such/folder"),
    ],
    ids=json.dumps,
)
async def test_bad_settings_are_refused_with_the_remedy(settings, said):
    assert said in await refusal(settings)


async def test_only_an_admin_may_set_what_a_program_takes():
    paths = dict.fromkeys(["cwd", "home", "read", "write"], "/nowhere")
    said = await refusal(program() | paths, trusted=False)
    assert said.count("may be set only by the operator or an admin") == 7
