from contextlib import ExitStack
from types import SimpleNamespace

import httpx2
import pytest
from prometheus_client.openmetrics.parser import text_string_to_metric_families as open_metrics
from prometheus_client.parser import text_string_to_metric_families

from tests.support.telemetry import METRICS_TOKEN, json_log
from tests.support.waiting import eventually
from toolcrib import ToolResult
from toolcrib._protocol.errors import StartupError
from toolcrib_server.doors.http.metrics import metrics_token
from toolcrib_server.telemetry.counts import MAX_TOOLS, OTHER, CallCounts


@pytest.fixture(scope="module")
def scrape(watched):
    with httpx2.Client(base_url=watched.http_url, timeout=60) as http:
        yield lambda key=METRICS_TOKEN, **headers: http.get(
            "/metrics", headers={"authorization": f"Bearer {key}".strip(), **headers}
        )


@pytest.fixture
def total(scrape):
    """The sum of a metric's samples that have these labels."""

    def read(name, **labels):
        families = text_string_to_metric_families(scrape().raise_for_status().text)
        samples = [s for f in families for s in f.samples if s.name == f"toolcrib_{name}"]
        return sum(s.value for s in samples if labels.items() <= s.labels.items())

    return read


def test_metrics_take_the_token_or_an_admins_key(watched, scrape):
    agent = watched.add_user("curious")
    keys = [METRICS_TOKEN, watched.admin_key, agent, METRICS_TOKEN + "x", ""]
    assert [scrape(key).status_code for key in keys] == [200, 200, 403, 401, 401]
    assert "TOOLCRIB_METRICS_TOKEN" in scrape("").text


def test_a_short_token_stops_the_start(monkeypatch):
    monkeypatch.setenv("TOOLCRIB_METRICS_TOKEN", "short")
    with pytest.raises(StartupError, match="at least 16"):
        metrics_token()


def test_calls_errors_and_latency_are_counted(admin, total):
    tool = {"toolkit": "traced", "configuration": "ours", "tool": "nest"}

    def read():
        return [
            total("calls_total", **tool),
            total("call_duration_seconds_bucket", le="+Inf", **tool),
            total("call_errors_total", code="INVALID_ARGUMENTS", **tool),
            total("call_duration_seconds_sum", **tool),
        ]

    before = read()
    results = [admin.tools.call("ours.nest", {"text": text}) for text in ("a", "b", [])]
    seconds = pytest.approx(sum(r.duration_ms for r in results) / 1000, abs=1e-4)
    assert [new - old for old, new in zip(before, read(), strict=True)] == [3, 3, 1, seconds]


def test_no_name_that_a_user_picks_becomes_a_label(admin, scrape, total):
    admin.toolkits.configure("traced", {}, name="picked_name")
    assert admin.tools.call("picked_name.nest").success
    admin.tools.call("picked_typo")
    assert "picked" not in scrape().text
    assert total("calls_total", toolkit="traced", configuration="", tool="nest")
    assert total("call_errors_total", toolkit="", code="UNKNOWN_TOOL")


def test_calls_that_wait_for_a_worker_are_counted(admin, total):
    with ExitStack() as streams:
        for _ in range(6):
            streams.enter_context(admin.tools.stream("ours.hang"))
        eventually(lambda: total("queued_calls", toolkit="traced") == 2)
        assert total("running_calls") == 6
        assert total("workers", toolkit="traced", state="ready") >= 1
    eventually(lambda: total("running_calls") == total("queued_calls") == 0)


def test_a_crash_is_counted_and_logged_with_the_calls_that_it_ended(watched, admin, total):
    result = admin.tools.call("ours.crash")
    assert total("worker_restarts_total", toolkit="traced", cause="crash") == 1
    assert total("unknown_outcomes_total", tool="crash") == 1
    assert "status 3" in json_log(watched, call_ids=[result.call_id])["message"]


def test_an_admins_restart_is_not_counted_as_a_crash(admin, total):
    admin.tools.call("ours.nest")
    crashes = total("worker_restarts_total", cause="crash")
    (worker,) = (w for w in admin.admin.workers() if not w.owner)
    admin.admin.restart_worker(worker.id, force=True)
    eventually(lambda: total("worker_restarts_total", toolkit="traced", cause="admin") == 1)
    assert total("worker_restarts_total", cause="crash") == crashes


def test_openmetrics_is_served_to_a_scraper_that_asks(scrape):
    reply = scrape(accept="application/openmetrics-text; version=1.0.0")
    values = {s.name: s.value for family in open_metrics(reply.text) for s in family.samples}
    assert (values["toolcrib_worker_hosts"], values["toolcrib_store_cut_off"]) == (1, 0)


def target(scope, tool):
    own = SimpleNamespace(scope=scope, toolkit="openapi", name="pets")
    offer = SimpleNamespace(tools=SimpleNamespace(by_name={}))
    entry = SimpleNamespace(configuration=own, offer=offer)
    return SimpleNamespace(entry=entry, tool=SimpleNamespace(name=tool))


def test_a_users_own_tools_and_a_workers_own_codes_share_one_series():
    counts = CallCounts()
    for n in range(3):
        counts.add(target("user", f"t{n}"), ToolResult(success=False, error_code=f"E{n}"), 0)
    assert {k: t.errors for k, t in counts.tallies.items()} == {
        ("openapi", "", OTHER): {"TOOL_ERROR": 3}
    }


def test_tools_past_the_limit_share_one_series():
    counts = CallCounts()
    for n in range(MAX_TOOLS + 7):
        counts.add(target("operator", f"t{n}"), ToolResult(success=True), 0)
    assert len(counts.tallies) == MAX_TOOLS + 1
    assert sum(counts.tallies["openapi", "", OTHER].buckets) == 7
