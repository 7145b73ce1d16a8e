"""Approvals, runs, workers and the chart."""

import re
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial

import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.slow

STOP_LOOKING = """() => {
  const real = fetch;
  window.fetch = (url, how) => url.includes("List") ? new Promise(() => {}) : real(url, how);
}"""


def card_of(page, agent):
    return page.get_by_role("article").filter(has_text=f"{agent.name} wants")


def test_a_request_arrives_live_with_its_exact_arguments_and_is_approved(page, enter, person):
    admin, agent = enter("approvals"), person("agent")
    arguments = {"tag": agent.name, "value": [9007199254740993, 1.0, "safe\u202e\u200btext"]}
    agent.tools.call("bank.wipe", arguments)
    card = card_of(page, agent)
    expect(card).to_contain_text("wants to run bank.wipe")
    expect(card.locator("pre")).to_contain_text('9007199254740993, 1.0, "safe\\u202e\\u200btext"')
    expect(page).to_have_title(re.compile(r"\(\d+\) Approvals"))
    card.get_by_role("button", name="Approve for the session").click()
    expect(card).to_contain_text(f"Approved by {admin.name}")
    assert agent.tools.call("bank.wipe", arguments).data == 1
    assert agent.tools.call("bank.wipe", {"tag": agent.name}).data == 2


def test_a_link_opens_its_request_whose_preview_runs_when_asked(page, enter, tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.db")) as file:
        file.executescript("CREATE TABLE t (n); INSERT INTO t VALUES (1), (2)")
    admin = enter("overview")
    admin.toolkits.configure("sqlite", {"path": str(tmp_path / "shop.db")})
    asked = admin.tools.call("sqlite.db_execute", {"sql": "DELETE FROM t"}).approval_id
    page.evaluate("id => (location.hash = `#/approvals/${id}`)", asked)
    card = card_of(page, admin)
    expect(card).to_be_focused()
    card.get_by_role("button", name="Preview").click()
    expect(card).to_contain_text('"affected": 2')
    admin.approvals.deny(asked)


def test_arguments_that_do_not_fit_their_box_come_with_a_warning(page, enter, person):
    enter("approvals")
    agent = person("agent")
    request = agent.tools.call("bank.wipe", {"tag": "fits", "value": ["x" * 36] * 11})
    card = card_of(page, agent)
    expect(card.locator("pre")).to_be_visible()
    expect(card.get_by_text("Read to the end")).to_be_hidden()
    page.set_viewport_size({"width": 360, "height": 740})
    expect(card.get_by_text("Read to the end")).to_be_visible()
    agent.approvals.deny(request.approval_id)


def test_text_keeps_its_lines_and_the_preview_stands_beside_it(page, enter, tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.db")) as file:
        file.executescript("CREATE TABLE t (n); INSERT INTO t VALUES (1), (2)")
    admin = enter("approvals")
    admin.toolkits.configure("sqlite", {"path": str(tmp_path / "shop.db")})
    sql = "DELETE FROM t WHERE n = 1 -- only \\n one\nOR true"
    asked = admin.tools.call("sqlite.db_execute", {"sql": sql}).approval_id
    card = card_of(page, admin)
    card.get_by_role("button", name="Preview").click()
    expect(card).to_contain_text('"affected": 2')
    arguments, preview = card.locator("pre").all()
    assert '-- only \\\\n one\nOR true"' in arguments.inner_text()
    left = arguments.bounding_box()
    assert preview.bounding_box()["x"] >= left["x"] + left["width"]
    admin.approvals.deny(asked)


def test_of_two_tabs_the_first_decision_stands_and_the_other_says_so(page, enter, person):
    admin, agent = enter("approvals"), person("agent")
    asked = agent.tools.call("bank.wipe", {"tag": agent.name}).approval_id
    late = page.context.new_page()
    late.goto(page.url)
    expect(card_of(late, agent)).to_be_visible()
    late.evaluate(STOP_LOOKING)
    card_of(page, agent).get_by_role("button", name="Approve", exact=True).click()
    expect(card_of(page, agent)).to_contain_text("Approved by")
    card_of(late, agent).get_by_role("button", name="Deny").click()
    expect(card_of(late, agent)).to_contain_text(f"by {admin.name} Your decision came too late")
    assert agent.approvals.get(asked).status == "approved"


def test_an_allowance_is_listed_and_can_be_ended(page, enter, person, keeper):
    agent = person("agent")
    wipe = partial(agent.tools.call, "bank.wipe", {"tag": agent.name})
    keeper.approvals.approve(wipe().approval_id, for_session=True)
    assert wipe().success and wipe().success
    enter("approvals")
    end = page.get_by_role("button", name=f"End {agent.name}'s allowance of bank.wipe")
    end.click()
    expect(end).to_have_count(0)
    again = wipe()
    assert again.error_code == "APPROVAL_REQUIRED"
    assert [row.detail for row in keeper.runs.entries(outcome="revoked", grep=agent.name)] == [
        f"revoked {agent.name}'s allowance."
    ]
    agent.approvals.deny(again.approval_id)


def test_an_approved_write_is_one_story(page, enter, person, keeper, tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.db")) as file:
        file.executescript("CREATE TABLE t (n); INSERT INTO t VALUES (1), (2)")
    user = person("admin", session=False)
    user.toolkits.configure("sqlite", {"path": str(tmp_path / "shop.db")}, scope="user")
    delete = partial(user.tools.call, "sqlite.db_execute", {"sql": "DELETE FROM t"})
    keeper.approvals.approve(delete().approval_id)
    delete().raise_for_error()
    enter("runs")
    page.get_by_label("Search runs").fill(user.name)
    expect(page.get_by_role("group", name="Pages of runs")).to_contain_text("1 run")
    run = page.get_by_role("link", name=f"sqlite.db_execute {user.name} · 2 calls")
    run.click()
    expect(page.locator(".timeline .what small")).to_contain_text(
        ["asked for approval", "approved by admin", "approved by admin · affected: 2"]
    )


def test_inner_calls_stand_under_their_parent(page, enter):
    user = enter("runs", "agent")
    user.tools.call("code.run", {"script": "await tools.bank.look(tag='a')"}).raise_for_error()
    user.tools.call("bank.times", {"tag": "a"})
    page.locator(".master .item").click()
    steps = page.locator(".timeline .what code")
    expect(steps).to_have_text(["code.run", "bank.look", "bank.times"])
    parent, inner, after = (each.bounding_box()["x"] for each in steps.all())
    assert parent == after < inner


def test_deciding_one_request_moves_no_other(page, enter, person, keeper):
    enter("approvals")
    first, second, third = agents = [person("agent") for _ in range(3)]
    ids = [agent.tools.call("bank.wipe", {"tag": "moves"}).approval_id for agent in agents]
    expect(card_of(page, third)).to_be_visible()
    place = card_of(page, third).evaluate("card => card.offsetTop")
    card_of(page, first).get_by_label("Reason").fill("Not today")
    card_of(page, first).get_by_role("button", name="Deny").click()
    keeper.approvals.deny(ids[1], reason="Elsewhere")
    expect(card_of(page, second)).to_contain_text("Denied by admin: Elsewhere")
    expect(card_of(page, first)).to_contain_text("Not today")
    assert card_of(page, third).evaluate("card => card.offsetTop") == place
    assert "Not today" in first.tools.call("bank.wipe", {"tag": "moves"}).error
    keeper.approvals.deny(ids[2])


def test_large_arguments_must_be_shown_before_they_can_be_approved(page, enter, person):
    enter("approvals")
    agent = person("agent")
    agent.tools.call("bank.wipe", {"tag": "large", "value": "x" * 300_000 + "the end"})
    card = card_of(page, agent)
    expect(card).to_contain_text("The arguments are large")
    expect(card.get_by_role("button", name="Approve")).to_have_count(0)
    card.get_by_role("button", name="Show the arguments").click()
    expect(card.locator("pre")).to_contain_text("the end")
    card.get_by_role("button", name="Approve", exact=True).click()
    expect(card).to_contain_text("Approved by")


def test_an_agents_question_is_answered_in_the_inbox(page, enter):
    def deliver():
        with user.tools.stream("bank.deliver", timeout=90) as events:
            list(events)
        return events.result.data

    user = enter("approvals", "agent")
    with ThreadPoolExecutor() as threads:
        delivered = threads.submit(deliver)
        card = page.get_by_role("article")
        expect(card).to_contain_text("Where to?")
        card.get_by_label("Floor").fill("3")
        card.get_by_role("button", name="Send").click()
        expect(card.get_by_label("City")).to_have_accessible_description(re.compile("required"))
        card.get_by_label("City").fill("Oslo")
        card.get_by_role("button", name="Send").click()
        assert delivered.result() == "Oslo/3"
    expect(card.get_by_label("City")).to_be_disabled()


def test_a_run_is_a_timeline_that_grows_and_the_chart_counts_it(page, enter):
    user = enter("runs", "agent")
    user.tools.call("bank.look", {"tag": "first"})
    user.tools.call("bank.unlock", {"pin": "the-pin"})
    page.get_by_role("link", name="2 calls").click()
    steps = page.locator(".timeline summary")
    expect(steps).to_have_text([re.compile(r"bank.lookok[\d.]+ m?s"), re.compile("TOOL_ERROR")])
    steps.last.click()
    user.tools.call("bank.look", {"tag": "last"})
    expect(steps).to_have_count(3)
    expect(page.get_by_text("is wrong")).to_be_visible()
    assert "the-pin" not in page.content()
    starts = [bar.bounding_box()["x"] for bar in page.locator(".timeline .bar").all()]
    assert starts == sorted(starts) and starts[0] < starts[2]

    page.get_by_role("link", name="Overview").click()
    expect(page.locator(".tile")).to_contain_text(["Calls3", "Failed1"])
    expect(page.get_by_role("img", name="Calls over time")).to_have_accessible_name(
        re.compile("At")
    )


def test_a_run_id_that_two_users_share_offers_both_and_mixes_nothing(page, enter, person, keeper):
    agents = [person("agent"), person("agent")]
    for agent, tool in zip(agents, ["bank.wipe", "bank.send"], strict=True):
        keeper.approvals.deny(agent.tools.call(tool, {"tag": "a"}, run_id="nightly").approval_id)
    enter("runs/nightly")
    offered = page.get_by_role("region", name="Details").get_by_role("link", name="nightly")
    expect(offered.filter(has_text=f"{agents[1].name} ·")).to_be_visible()
    offered.filter(has_text=f"{agents[0].name} ·").click()
    expect(page.locator(".timeline .what code")).to_have_text(["bank.wipe", "Decide bank.wipe"])


def test_a_worker_shows_its_memory_and_log_and_is_restarted(page, enter):
    user = enter("workers")
    user.toolkits.configure("gallery", {"token": "workers-token"}, name="mine", scope="user")
    user.tools.call("mine.shout")
    row = page.get_by_role("row").filter(has_text=user.name).filter(has_text="ready")
    expect(row.locator("[data-label=Memory]")).to_have_text(re.compile(r"[1-9][\d.]* MB"))
    expect(row.locator("[data-label=Configuration]")).to_have_text("mine gallery")
    row.get_by_role("button", name="Log").click()
    expect(page.get_by_role("dialog")).to_contain_text("<b>bold</b>")
    page.keyboard.press("Escape")
    row.get_by_role("button", name="Restart").click()
    page.get_by_role("dialog").get_by_role("button", name="Restart").click()
    expect(row.locator("[data-label=Restarts]")).to_have_text("1")


def test_a_crashed_workers_log_can_be_read(page, enter):
    user = enter("workers")
    user.toolkits.configure("gallery", {"token": "frail-token"}, name="frail", scope="user")
    assert user.tools.call("frail.collapse").error_code == "WORKER_CRASHED"
    crash = page.locator(".trouble").filter(has_text=f"{user.name} ·")
    expect(crash).to_contain_text(re.compile("frail.*status 3.*walls are coming down", re.S))
    crash.get_by_role("button", name="Log").click()
    expect(page.get_by_role("dialog")).to_contain_text("The walls are coming down.")


def test_a_worker_that_fails_at_every_start_shows_why(page, enter):
    user = enter("workers")
    assert user.toolkits.configure("postgres", {"url": "nonsense"}, scope="user").status == "error"
    user.toolkits.configure("gallery", {"token": "doomed-token"}, name="doomed", scope="user")
    user.tools.call("doomed.spoil").raise_for_error()
    page.get_by_label("Search workers").fill(user.name)
    expect(page.get_by_role("button", name="Restart")).to_have_count(1)
    page.get_by_role("button", name="Restart").click()
    page.get_by_role("dialog").get_by_role("button", name="Restart").click()
    expect(page.locator(".toast")).to_contain_text("no new worker started")
    trouble = page.locator(".trouble").filter(has_text=f"{user.name} ·")
    expect(trouble.locator(".notice")).to_contain_text("The paint is spoilt")
    expect(trouble.locator("pre")).to_contain_text("Opening the tin")

    page.get_by_role("link", name="Toolkits").click()
    card = page.get_by_role("article", name="gallery")
    expect(card).to_contain_text(re.compile("Failing.*The paint is spoilt", re.S))
