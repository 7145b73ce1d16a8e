"""One gateway for the console's tests, and a browser whose complaints fail the test."""

from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.server.doors.console.visitor import Visitor
from tests.support import programs
from tests.support.oauth import LocalOAuth
from tests.support.overseen import LEDGER, members_of
from toolcrib_worker.testing import LocalGateway

GALLERY = Path(__file__).parent / "plugins" / "gallery.py"
_PATIENCE_MS = 60_000

expect.set_options(timeout=_PATIENCE_MS)


@pytest.fixture(scope="session")
def provider():
    with LocalOAuth() as server:
        yield server


@pytest.fixture(scope="session")
def console(provider):
    config = {
        "toolkits": [
            {"toolkit": "ledger", "name": "bank", "config": {"branch": "main"}},
            {"toolkit": "gallery", "name": "show", "config": {"token": "the-shows-token"}},
            {"toolkit": "code"},
        ],
        "providers": {"forge": provider.provider(), "keyed": {"kind": "api_key"}},
        "roles": {
            "owner": {"allow": "*", "approval": "self"},
            "narrow": {"allow": "bank.times"},
            "idle": {},
            "auditor": {"read_audit": True},
        },
    }
    with LocalGateway(plugins=[GALLERY, LEDGER], config=config) as started:
        yield started


@pytest.fixture(scope="session")
def keeper(console):
    """Its admin."""
    with console.client(session=False) as client:
        yield client


@pytest.fixture
def person(console, keeper):
    with members_of(console, keeper, "admin") as make:
        yield make


@pytest.fixture
def visitor(console):
    with Visitor(console.http_url) as stranger:
        yield stranger


# Not for the session: while Playwright is started, its event loop keeps async tests from running.
@pytest.fixture(scope="module")
def browser():
    flags = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    with sync_playwright() as playwright:
        path = programs.require("chromium")
        with playwright.chromium.launch(executable_path=path, args=flags) as started:
            yield started


@pytest.fixture
def page(browser):
    """It fails the test on a script's error, or on anything that the page's policy blocks."""
    complaints = []

    def note(message):
        if message.type == "error" and not message.text.startswith("Failed to load resource"):
            complaints.append(message.text)

    with browser.new_context(ignore_https_errors=True) as context:
        context.set_default_timeout(_PATIENCE_MS)
        context.on("weberror", lambda failure: complaints.append(failure.error.stack))
        context.on("console", note)
        yield context.new_page()
    assert complaints == []


@pytest.fixture
def enter(page, console, person):
    """Signs a new user in at an address such as `tools/show.echo`, and gives their client."""

    def sign_in(address, role="admin"):
        user = person(role)
        page.goto(f"{console.http_url}/#/{address}")
        page.get_by_label("Key").fill(user.key)
        page.keyboard.press("Enter")
        expect(page.get_by_role("navigation")).to_be_visible()
        return user

    return sign_in
