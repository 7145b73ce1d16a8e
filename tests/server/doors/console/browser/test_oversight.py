"""Approvals, runs, workers and the chart."""

import re
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.slow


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

    card.get_by_role("button", name="Take back").click()
    expect(card).to_contain_text("taken back")
    again = agent.tools.call("bank.wipe", {"tag": agent.name})
    assert again.error_code == "APPROVAL_REQUIRED"
    agent.approvals.deny(again.approval_id)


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


def test_a_decided_request_settles_in_a_full_inbox(page, enter):
    agent = enter("approvals", "agent")
    ids = [agent.tools.call("bank.wipe", {"tag": f"full-{n}"}).approval_id for n in range(52)]
    expect(page.get_by_text("More are waiting")).to_be_visible()
    newest = page.get_by_role("article").filter(has_text="full-51")
    expect(newest).to_be_visible()
    agent.approvals.deny(ids.pop())
    expect(newest).to_contain_text("Denied by")
    for each in ids:
        agent.approvals.deny(each)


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


def test_a_timeline_leaves_out_another_user_who_chose_the_same_run_id(page, enter, person, keeper):
    agents = [person("agent"), person("agent")]
    for agent, tool in zip(agents, ["bank.wipe", "bank.send"], strict=True):
        keeper.approvals.deny(agent.tools.call(tool, {"tag": "a"}, run_id="nightly").approval_id)
    enter(f"runs/{agents[0].name}/nightly")
    expect(page.locator(".timeline .what")).to_have_text(["bank.wipe", "Decide bank.wipe"])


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
    crash = page.locator(".entry").filter(has_text=f"{user.name} ·")
    expect(crash).to_contain_text(re.compile("frail.*status 3"))
    crash.get_by_role("button", name="Log").click()
    expect(page.get_by_role("dialog")).to_contain_text("The walls are coming down.")
