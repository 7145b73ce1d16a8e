"""What holds for the whole console."""

import pytest
from playwright.sync_api import expect

from tests.server.doors.console.plugins.gallery import MARKUP
from tests.support import node

pytestmark = pytest.mark.slow

PHONE, TABLET, DESKTOP = ({"width": width, "height": 800} for width in (360, 800, 1280))


@pytest.fixture
def tour(page, console, enter, person, keeper):
    """Visits each page with markup in its data, and pauses on each."""

    def visit():
        def go(address):
            page.goto(f"{console.http_url}/#/{address}")

        def shows_markup(place):
            expect(place.get_by_text("<b>bold</b>").first).to_be_visible()

        enter("overview")
        expect(page.locator(".latest .item").first).to_be_visible()
        yield "overview"
        go("toolkits")
        shows_markup(page)
        icon = page.get_by_role("article", name="gallery").locator("img")
        expect(icon).not_to_have_js_property("naturalWidth", 0)
        yield "toolkits"
        page.get_by_role("button", name="Add another gallery").click()
        page.get_by_text("6 more").click()
        page.get_by_role("button", name="Add to Servers").click()
        shows_markup(page.get_by_role("dialog"))
        yield "settings"
        page.keyboard.press("Escape")
        go("tools/show.shout")
        page.get_by_role("button", name="Run", exact=True).click()
        shows_markup(page.get_by_role("alert"))
        shows_markup(page.get_by_role("table"))
        yield "tools"
        go("approvals")
        shows_markup(page.get_by_role("article"))
        yield "approvals"
        go("runs")
        page.get_by_role("link", name=f"{agent.name} ·").click()
        page.locator(".timeline summary").first.click()
        shows_markup(page.locator(".timeline pre"))
        yield "runs"
        go("audit")
        page.get_by_label("User").fill(agent.name)
        expect(page.locator(".ledger summary")).to_have_count(2)
        shows_markup(page)
        yield "audit"
        go("workers")
        expect(page.get_by_role("button", name="Log").first).to_be_visible()
        yield "workers"

    agent = person("agent")
    request = agent.tools.call("bank.wipe", {"tag": MARKUP, "value": "long" * 100})
    agent.tools.call(MARKUP)
    yield visit()
    keeper.approvals.deny(request.approval_id)


def test_text_stays_text_and_nothing_loads_from_elsewhere(page, console, tour):
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    for name in tour:
        assert page.evaluate("window.ran") is None, name
        assert page.locator("b, img[src=x], circle").count() == 0, name
    assert [url for url in asked if not url.startswith((f"{console.http_url}/", "data:"))] == []


@pytest.mark.parametrize(
    ("scheme", "size"), [("light", DESKTOP), ("light", TABLET), ("dark", PHONE)]
)
def test_each_page_fits_its_screen_and_passes_axe(page, tour, scheme, size):
    node.require()
    axe = (node.PROJECT / "node_modules/axe-core/axe.min.js").read_text()
    page.emulate_media(color_scheme=scheme)
    page.set_viewport_size(size)
    faults = []
    for name in tour:
        if not page.evaluate("'axe' in window"):
            page.evaluate(axe)
        for fault in page.evaluate("axe.run({preload: false}).then(all => all.violations)"):
            faults += [(name, fault["id"], each["html"][:100]) for each in fault["nodes"]]
        assert page.evaluate("document.documentElement.scrollWidth") <= size["width"], name
    assert page.locator(".workers").evaluate("box => box.scrollWidth <= box.clientWidth")
    assert faults == []


def test_on_a_phone_going_back_to_a_list_finds_the_same_place(page, enter):
    page.set_viewport_size(PHONE)
    enter("tools")
    last = page.locator(".master .item").last
    last.click()
    page.get_by_role("link", name="All tools").click()
    expect(last).to_be_focused()
    expect(last).to_be_in_viewport()


def test_the_theme_can_differ_from_the_systems(page, enter):
    def brightness():
        return int(
            page.evaluate("getComputedStyle(document.body).backgroundColor")[4:].split(",")[0]
        )

    page.emulate_media(color_scheme="dark")
    enter("overview")
    assert brightness() < 64
    page.get_by_role("button", name="Switch between light and dark").click()
    page.reload()
    assert brightness() > 192


def test_a_tool_is_found_and_run_by_keyboard_alone(page, enter):
    def tab_to(target):
        expect(target).to_be_visible()
        for _ in range(40):
            page.keyboard.press("Tab")
            if target.evaluate("element => element === document.activeElement"):
                return
        pytest.fail(f"Tab never reaches {target}.")

    enter("overview")
    tab_to(page.get_by_role("link", name="Tools", exact=True))
    page.keyboard.press("Enter")
    tab_to(page.get_by_label("Search tools"))
    page.keyboard.type("show.echo")
    expect(page.get_by_role("link", name="bank.wipe")).to_have_count(0)
    tab_to(page.get_by_role("link", name="show.echo"))
    page.keyboard.press("Enter")
    tab_to(page.get_by_label("value"))
    page.keyboard.type("by keyboard\n")
    expect(page.get_by_role("region", name="Result")).to_contain_text('"value": "by keyboard"')
