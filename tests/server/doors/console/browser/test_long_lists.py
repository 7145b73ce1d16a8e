"""Lists that outgrow a page."""

import re

import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.slow


def pages(page, noun):
    return page.get_by_role("group", name=f"Pages of {noun}")


def test_each_of_sixty_requests_can_be_reached_searched_and_linked_to(page, enter):
    agent = enter("approvals", "agent")
    ids = [agent.tools.call("bank.wipe", {"tag": f"n-{n:02}"}).approval_id for n in range(60)]
    bar, cards = pages(page, "waiting requests"), page.get_by_role("article")
    expect(bar).to_contain_text("1\u201350 of 60")
    expect(page).to_have_title("(60) Approvals · Toolcrib")
    expect(cards.first).to_contain_text("n-00")
    bar.get_by_role("button", name="Next").click()
    expect(cards).to_have_count(10)
    agent.approvals.deny(ids.pop())
    expect(cards.last).to_contain_text("Denied by")

    page.get_by_label("Search waiting requests").fill("N-07")
    expect(cards).to_have_count(1)
    page.evaluate("id => (location.hash = `#/approvals/${id}`)", ids[55])
    expect(cards.filter(has_text="n-55")).to_be_focused()

    for each in ids:
        agent.approvals.deny(each)
    page.reload()
    expect(pages(page, "past requests")).to_contain_text("1\u201320 of 60")


def test_no_card_moves_when_its_page_runs_out(page, enter):
    agent = enter("approvals", "agent")
    ids = [agent.tools.call("bank.wipe", {"tag": f"n-{n:02}"}).approval_id for n in range(51)]
    bar, cards = pages(page, "waiting requests"), page.get_by_role("article")
    expect(bar).to_contain_text("of 51")
    bar.get_by_role("button", name="Next").click()
    expect(cards).to_have_count(1)
    place = cards.first.bounding_box()
    agent.approvals.deny(ids.pop(0))
    expect(bar).to_have_text(re.compile("^50 waiting"))
    expect(cards.first).to_contain_text("n-50")
    assert cards.first.bounding_box() == place
    for each in ids:
        agent.approvals.deny(each)


def test_every_row_of_a_long_run_can_be_reached(page, enter):
    user = enter("runs", "agent")
    for n in range(205):
        user.tools.call("bank.look", {"tag": f"step-{n:03}"})
    page.get_by_role("link", name="205 calls").click()
    steps = page.locator(".timeline summary")
    expect(steps).to_have_count(200)
    pages(page, "steps").get_by_role("button", name="Next").click()
    expect(steps).to_have_count(5)
    expect(pages(page, "steps")).to_contain_text("201\u2013205 of 205")
    pages(page, "steps").get_by_role("button", name="Previous").click()
    expect(steps).to_have_count(200)
    page.get_by_label("Search steps").fill("step-204")
    expect(steps).to_have_count(1)


def test_an_auditor_filters_the_log_and_others_have_no_such_page(page, enter, person, keeper):
    agent = person("agent")
    agent.tools.call("bank.look", {"tag": "order-317"})
    agent.tools.call("bank.look", {"tag": "order-318"})
    agent.tools.call("bank.unlock", {"pin": "a-pin"})
    auditor = enter("audit", "auditor")
    rows = pages(page, "rows")
    page.get_by_label("User").fill(agent.name)
    expect(rows).to_contain_text("3 rows")
    page.get_by_label("Outcome").fill("ok")
    page.get_by_label("Tool", exact=True).fill("look")
    expect(rows).to_contain_text("2 rows")
    page.get_by_label("Search rows").fill("order-317")
    expect(rows).to_contain_text("1 row")
    page.locator(".ledger summary").click()
    expect(page.locator("pre")).to_contain_text("order-317")
    page.get_by_label("Until").fill("2020-01-01")
    expect(rows).to_contain_text("0 rows")

    keeper.admin.set_role(auditor.name, "agent")
    page.reload()
    expect(page.get_by_role("heading", name="Overview")).to_be_visible()
    expect(page.get_by_role("link", name="Audit")).to_have_count(0)
