import re

import pytest
from playwright.sync_api import expect

from tests.support.upstream import Answer, Upstream

pytestmark = pytest.mark.slow


def click(place, name):
    place.get_by_role("button", name=name, exact=True).click()


def settings_of(user, name):
    return next(each for each in user.toolkits.configurations() if each.name == name)


def test_a_form_gives_settings_of_every_shape_and_shows_problems_beside_them(page, enter):
    user = enter("toolkits")
    click(page, "Add another gallery")
    form = page.get_by_role("dialog")
    form.get_by_label("Name", exact=True).fill("mine")
    form.get_by_text("6 more").click()
    form.get_by_label("Region").select_option("south")
    form.get_by_label("Verbose").check()
    form.get_by_text("Proxy", exact=True).click()
    form.get_by_label("URL").fill("http://proxy.invalid")
    click(form, "Add to Servers")
    form.get_by_label("Host").fill("a.invalid")
    port = form.get_by_label("Port")
    expect(port).to_have_attribute("placeholder", "Default: 80")

    port.fill("eighty")
    click(form, "Check and save")
    expect(port).to_have_accessible_description(re.compile("Must be a number"))
    port.fill("70000")
    click(form, "Check and save")
    expect(port).to_have_accessible_description(re.compile("65535"))
    token = form.get_by_label("Token")
    expect(token).to_have_accessible_description(re.compile("Is required"))
    expect(token).to_be_focused()
    expect(token).to_have_attribute("type", "password")

    token.fill("first-token")
    port.fill("8080")
    port.press("Enter")
    expect(form).to_have_count(0)
    assert settings_of(user, "mine").config == {
        "region": "south",
        "verbose": True,
        "proxy": {"url": "http://proxy.invalid"},
        "servers": [{"host": "a.invalid", "port": 8080}],
    }
    assert user.tools.call("mine.has", {"token": "first-token"}).data is True


def test_secrets_never_come_back_and_can_be_kept_replaced_or_removed(page, enter):
    answers = []
    page.on(
        "requestfinished", lambda r: "Configur" in r.url and answers.append(r.response().text())
    )
    user = enter("overview")
    secrets = {"token": "secret-one", "password": "secret-two", "header": "secret-three"}
    settings = {
        "token": secrets["token"],
        "proxy": {"url": "http://proxy.invalid", "password": secrets["password"]},
        "headers": {"X.Key": secrets["header"]},
    }
    user.toolkits.configure("gallery", settings, name="mine", scope="user")
    page.get_by_role("link", name="Toolkits").click()
    form = page.get_by_role("dialog")

    click(page, "Settings of mine")
    form.get_by_label("URL").fill("http://other.invalid")
    click(form.get_by_role("group", name="Token"), "Replace")  # And left empty.
    click(form, "Check and save")
    expect(form).to_have_count(0)
    assert user.tools.call("mine.has", secrets).data is True

    page.reload()
    click(page, "Settings of mine")
    expect(form.get_by_label("URL")).to_have_value("http://other.invalid")
    click(form.get_by_role("group", name="Password"), "Remove")
    click(form.get_by_role("group", name="Token"), "Replace")
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.evaluate("navigator.clipboard.writeText('secret-in\\ntwo lines\\n')")
    page.keyboard.press("ControlOrMeta+v")
    click(form, "Check and save")
    expect(form).to_have_count(0)
    now = secrets | {"token": "secret-in\ntwo lines\n", "password": ""}
    assert user.tools.call("mine.has", now).data is True
    assert "X.Key" in "".join(answers) and "secret-" not in "".join(answers) + page.content()


def test_a_variant_keeps_its_secret_until_another_is_chosen(page, enter):
    user = enter("overview")
    settings = {"token": "a-token", "auth": {"kind": "login", "user": "ana", "password": "secret"}}
    user.toolkits.configure("gallery", settings, name="mine", scope="user")
    page.get_by_role("link", name="Toolkits").click()
    form = page.get_by_role("dialog")

    def saved():
        click(form, "Check and save")
        expect(form).to_have_count(0)
        page.reload()
        return (mine := settings_of(user, "mine")).config.get("auth"), sorted(mine.secrets)

    click(page, "Settings of mine")
    form.get_by_label("User").fill("bo")
    assert saved() == ({"kind": "login", "user": "bo"}, ["auth.password", "token"])
    click(page, "Settings of mine")
    form.get_by_label("Kind of Auth").select_option("Ticket")
    form.get_by_label("Code").fill("a-code")
    assert saved() == ({"kind": "ticket"}, ["auth.code", "token"])
    click(page, "Settings of mine")
    click(form, "Clear Auth")
    assert saved() == (None, ["token"])


def test_a_configuration_is_switched_off_and_removed_but_never_overwritten(page, enter):
    user = enter("overview", "agent")
    user.toolkits.configure("ledger", {"branch": "west"}, name="west", scope="user")
    page.get_by_role("link", name="Toolkits").click()
    expect(page.get_by_role("switch", name="bank is on")).to_be_disabled()
    switch = page.get_by_role("switch", name="west is on")
    switch.press("Space")
    expect(switch).not_to_be_checked()
    expect(switch).to_be_focused()
    assert not settings_of(user, "west").enabled

    click(page, "Add another ledger")
    name = page.get_by_label("Name", exact=True)
    user.toolkits.configure("ledger", {"branch": "east"}, name="east", scope="user")
    name.fill("east")
    name.press("Enter")
    expect(name).to_have_accessible_description(re.compile("taken"))
    page.keyboard.press("Escape")

    click(page, "Settings of west")
    click(page, "Remove west")
    click(page.get_by_role("dialog", name="Remove west?"), "Remove")
    expect(switch).to_have_count(0)
    assert "west" not in [each.name for each in user.toolkits.configurations()]


def test_a_source_is_added_and_its_tools_can_be_tried(page, enter):
    operation = {"operationId": "listPets", "responses": {"200": {"description": "The pets."}}}
    document = {
        "openapi": "3.0.3",
        "info": {"title": "Pets", "version": "1"},
        "servers": [{"url": "/"}],
        "paths": {"/pets": {"get": operation}},
    }
    answers = {"/spec.json": document, "/pets": [{"name": "Rex"}]}
    with Upstream(lambda request: Answer(body=answers[request.target])) as upstream:
        enter("toolkits")
        click(page, "Add a source")
        page.get_by_role("dialog").get_by_role("button", name="openapi").click()
        page.get_by_label("Name", exact=True).fill("pets")
        page.get_by_role("textbox", name="Spec required").fill(f"{upstream.url}/spec.json")
        click(page, "Check and save")
        expect(page.get_by_role("article", name="openapi")).to_contain_text("1 tool")

        page.get_by_role("link", name="Tools", exact=True).click()
        page.get_by_role("link", name="pets.").click()
        click(page, "Run")
        expect(page.get_by_role("cell", name="Rex")).to_be_visible()


def test_providers_are_connected_and_disconnected(page, enter, provider):
    def statuses():
        return {each.provider: each.status for each in user.connections.list()}

    user = enter("toolkits", "agent")
    page.context.set_extra_http_headers({"X-Account": "ana"})
    click(page, "Connect forge")
    with page.context.expect_page() as opened:
        page.get_by_role("link", name="Continue at").click()
    expect(opened.value.get_by_role("heading")).to_have_text("Connected")
    expect(page.get_by_role("dialog")).to_have_count(0)

    click(page, "Connect keyed")
    page.get_by_label("API key").fill("the-api-key")
    click(page, "Save")
    expect(page.get_by_role("button", name="Disconnect keyed")).to_be_visible()
    assert statuses() == {"forge": "connected", "keyed": "connected"}

    click(page, "Disconnect forge")
    click(page.get_by_role("dialog"), "Disconnect")
    expect(page.get_by_role("button", name="Connect forge", exact=True)).to_be_visible()
    assert statuses()["forge"] == "not_connected" and provider.tokens[-1].revoked


def test_a_role_is_offered_only_what_it_may_do(page, enter):
    enter("toolkits", "idle")
    expect(page.get_by_role("heading", name="No toolkits")).to_be_visible()
    expect(page.get_by_role("button", name="Add a source")).to_have_count(0)


def test_what_only_an_admin_can_configure_is_offered_only_while_one_is(page, enter, keeper):
    user = enter("toolkits")
    card = page.get_by_role("article", name="files")
    expect(card.get_by_role("button", name="Configure files")).to_be_visible()
    keeper.admin.set_role(user.name, "agent")
    expect(card).to_contain_text("Only an admin can configure it.")
    expect(card.get_by_role("button")).to_have_count(0)


def test_a_refresh_leaves_the_focus_on_its_control(page, enter):
    user = enter("overview")
    user.toolkits.configure("gallery", {"token": "later-token"}, name="later", scope="user")
    page.get_by_role("link", name="Toolkits").click()
    switch = page.get_by_role("switch", name="later is on")
    switch.focus()
    user.toolkits.configure("gallery", {"token": "later-token"}, name="earlier", scope="user")
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
    expect(page.get_by_role("switch", name="earlier is on")).to_be_visible()
    expect(switch).to_be_focused()


def test_going_back_closes_a_dialog(page, enter):
    enter("overview")
    page.get_by_role("link", name="Toolkits").click()
    page.get_by_role("button", name="Configure postgres").click()
    expect(page.get_by_role("dialog")).to_be_visible()
    page.go_back()
    expect(page.get_by_role("dialog")).to_have_count(0)
