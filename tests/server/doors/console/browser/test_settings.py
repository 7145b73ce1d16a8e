"""A settings dialog saves what the user meant, and loses nothing that they typed."""

import re
import threading

import pytest
from playwright.sync_api import expect

from tests.server.doors.console.browser.test_toolkits import click, settings_of
from tests.support.upstream import Answer, Upstream
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow

DOCUMENT = {
    "openapi": "3.0.3",
    "info": {"title": "Pets", "version": "1"},
    "servers": [{"url": "/"}],
    "paths": {"/pets": {"get": {"operationId": "listPets", "responses": {}}}},
}


def test_a_url_takes_the_place_of_the_separate_settings_and_gets_their_problems(
    page, enter, database
):
    user = enter("toolkits")
    click(page, "Configure postgres")
    form = page.get_by_role("dialog")
    host, url = form.get_by_label("Host"), form.get_by_label("URL", exact=True)
    expect(form.get_by_label("Port")).to_be_editable()
    host.fill("elsewhere.invalid")
    url.fill("postgres://ana@127.0.0.1:99999/shop")
    expect(host).to_be_disabled()
    click(form, "Check and save")
    expect(url).to_have_accessible_description(re.compile("port should be less"))
    url.fill("postgres://ana@127.0.0.1/shop?sslmode=sometimes")
    click(form, "Check and save")
    expect(url).to_have_accessible_description(re.compile("ssl_mode should be"))
    url.fill("")
    expect(host).to_be_editable()
    expect(host).to_have_value("elsewhere.invalid")
    url.fill(database.url)
    click(form, "Check and save")
    expect(form).to_have_count(0)
    assert "host" not in settings_of(user, "postgres").config
    assert user.tools.call("postgres.db_query", {"sql": "SELECT 1"}).success


def test_a_setting_that_was_saved_beside_a_url_is_kept(page, enter, database):
    user = enter("overview")
    settings = {"url": database.url.rpartition("/")[0] + "/other", "database": database.database}
    user.toolkits.configure("postgres", settings, scope="user")
    page.get_by_role("link", name="Toolkits").click()
    click(page, "Settings of postgres")
    expect(page.get_by_label("Host")).to_be_disabled()
    click(page, "Check and save")
    expect(page.get_by_role("dialog")).to_have_count(0)
    assert settings_of(user, "postgres").config == {"database": database.database}


def test_cancel_during_a_save_saves_nothing(page, enter):
    asked, may_answer = threading.Event(), threading.Event()

    def slowly(request):
        asked.set()
        may_answer.wait()
        return Answer(body=DOCUMENT)

    user = enter("toolkits")
    with Upstream(slowly) as upstream:
        click(page, "Configure openapi")
        page.get_by_label("Name", exact=True).fill("pets")
        page.get_by_role("textbox", name="Spec required").fill(upstream.url)
        click(page, "Check and save")
        try:
            eventually(asked.is_set)
            click(page, "Cancel")
            eventually(lambda: user.name not in [each.owner for each in user.admin.workers()])
        finally:
            may_answer.set()
    assert "pets" not in [each.name for each in user.toolkits.configurations()]


def test_reading_a_sources_tools_again_keeps_what_was_typed(page, enter):
    user = enter("overview")
    with Upstream(lambda request: Answer(body=DOCUMENT)) as upstream:
        user.toolkits.configure("openapi", {"spec": upstream.url}, name="pets", scope="user")
        page.get_by_role("link", name="Toolkits").click()
        click(page, "Settings of pets")
        form = page.get_by_role("dialog")
        expect(form.get_by_text("Auth", exact=True)).to_be_visible()
        form.get_by_label("Base URL").fill("http://127.0.0.1/typed")
        click(form, "Read its tools again")
        expect(form.locator(".toast")).to_be_visible()
    expect(form.get_by_label("Base URL")).to_have_value("http://127.0.0.1/typed")


@pytest.mark.parametrize(
    ("toolkit", "label"),
    [("mysql", "Port"), ("sqlite", "Path"), ("shell", "Root"), ("code", "Max seconds")],
)
def test_each_built_in_toolkit_has_a_form(page, enter, toolkit, label):
    enter("toolkits")
    page.get_by_role("article", name=toolkit, exact=True).locator("> .actions button").click()
    expect(page.get_by_role("dialog").get_by_label(label).first).to_be_editable()
