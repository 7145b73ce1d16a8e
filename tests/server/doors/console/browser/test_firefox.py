"""The main tests again, in Firefox."""

import pytest
from playwright.sync_api import sync_playwright

from tests.server.doors.console.browser.test_long_lists import (  # noqa: F401
    test_each_of_sixty_requests_can_be_reached_searched_and_linked_to,
)
from tests.server.doors.console.browser.test_oversight import (  # noqa: F401
    test_a_request_arrives_live_with_its_exact_arguments_and_is_approved,
    test_an_approved_write_is_one_story,
    test_text_keeps_its_lines_and_the_preview_stands_beside_it,
)
from tests.server.doors.console.browser.test_toolkits import (  # noqa: F401
    test_a_form_gives_settings_of_every_shape_and_shows_problems_beside_them,
)
from tests.server.doors.console.browser.test_tools import (  # noqa: F401
    test_a_destructive_try_waits_for_approval_and_runs_once,
    test_a_table_has_all_its_rows_and_the_results_other_fields,
)
from tests.support import programs

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def browser():
    """The system's own Firefox, over WebDriver BiDi. It looks up no name."""
    with (
        sync_playwright() as playwright,
        playwright.firefox.launch(
            channel="moz-firefox",
            executable_path=programs.require("firefox"),
            firefox_user_prefs={"network.dns.disabled": True},
        ) as started,
    ):
        yield started
