import os
import pty
import re
import subprocess
import sys

import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.slow


@pytest.fixture
def served_in_a_terminal(tmp_path):
    """The process, and what it printed on starting."""
    screen, terminal = pty.openpty()
    command = [sys.executable, "-m", "toolcrib", "serve", "--listen=0", "--http=0"]
    env = {k: v for k, v in os.environ.items() if not k.startswith("TOOLCRIB_")}
    with subprocess.Popen(
        [*command, f"--data-dir={tmp_path}"], stdout=terminal, cwd=tmp_path, env=env
    ) as process:
        os.close(terminal)
        try:
            printed = b""
            while b"is ready" not in printed:
                printed += os.read(screen, 4096)
            yield process, printed.decode()
        finally:
            process.terminate()
    os.close(screen)


def test_the_printed_link_signs_one_browser_in(served_in_a_terminal, page, browser):
    process, printed = served_in_a_terminal
    link = re.search(r"Console +(\S+#sign-in=\S+)", printed)[1]
    page.goto(link)
    expect(page.get_by_role("heading", name="No calls yet")).to_be_visible()
    assert "sign-in" not in page.url
    assert page.evaluate("document.cookie") == ""
    for name, words in [
        ("Approvals", "Nothing is waiting"),
        ("Runs", "No runs yet"),
        ("Workers", "No workers are running"),
    ]:
        page.get_by_role("navigation").get_by_role("link", name=name).click()
        expect(page.get_by_role("heading", name=words)).to_be_visible()
    page.reload()
    expect(page.get_by_role("heading", name="Workers", exact=True)).to_be_visible()

    with browser.new_context() as context:
        other = context.new_page()
        other.goto(link)
        expect(other.get_by_role("alert")).to_contain_text("used already")

    process.terminate()
    expect(page.get_by_text("The gateway is not answering")).to_be_visible()
    assert process.wait(60) == 0


def test_no_link_is_printed_to_a_log(console):
    assert f"Console   {console.http_url}/\n" in console.log


def test_a_wrong_key_is_named_and_a_right_one_lasts_until_signing_out(page, console, person):
    page.goto(console.http_url)
    page.get_by_label("Key").fill("not-the-key")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("not valid here")
    user = person("agent")
    page.keyboard.type(f"{user.key}\n")
    expect(page.get_by_text(user.name, exact=True)).to_be_visible()
    assert user.key not in page.evaluate("JSON.stringify([localStorage, sessionStorage])")

    second_tab = page.context.new_page()
    second_tab.goto(console.http_url)
    second_tab.get_by_role("button", name="Sign out").click()
    for tab in (second_tab, page):
        expect(tab.get_by_label("Key")).to_be_visible()


def test_revoking_the_key_signs_the_page_out(page, enter, keeper):
    keeper.admin.revoke_keys(enter("tools").name)
    expect(page.get_by_role("alert")).to_contain_text("not valid here")
    expect(page.get_by_role("navigation")).to_have_count(0)
