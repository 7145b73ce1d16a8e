"""A real gateway as a pytest fixture."""

import logging
from collections.abc import Iterator
from typing import Any

from toolcrib_worker._testing.gateway import LocalGateway

log = logging.getLogger("toolcrib.gateway")


class _LoggedGateway(LocalGateway):
    def _printed(self, line: str) -> None:
        super()._printed(line)
        # At the lowest level that pytest shows, unasked, under a test that failed.
        log.warning("%s", line.rstrip())


def gateway_fixture(**options: Any) -> Any:
    """A pytest fixture that gives a running `LocalGateway`, made with these options.

    Assign it in conftest.py or a test file: `gateway = gateway_fixture()`. The tests share one
    gateway, and what it logs during a test is shown if the test fails.
    """
    import pytest  # Only here, since the rest of `testing` works without it.

    @pytest.fixture(scope="session")
    def fixture() -> Iterator[LocalGateway]:
        with _LoggedGateway(**options) as gateway:
            yield gateway

    return fixture
