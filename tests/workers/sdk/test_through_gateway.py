"""What only a real gateway can show of the SDK."""

from pathlib import Path

import pytest

from tests.support.waiting import eventually
from toolcrib_worker.testing import LocalGateway, gateway_fixture

PLUGIN = Path(__file__).with_name("kit.py")
SETTINGS = {"limits": {"mode": "fast"}}

gateway = gateway_fixture(plugins=[PLUGIN])


@pytest.fixture(scope="module")
def crib(gateway):
    with gateway.client(gateway.add_user("ana", "admin")) as client:
        assert client.toolkits.configure("kit", SETTINGS).status == "ok"
        yield client


def test_the_context_says_who_calls_and_labels_change_no_identity(crib):
    events = []
    labels = {"run_id": "run-1", "thread_id": "thread-1", "resource_id": "admin"}
    result = crib.tools.call("kit.about.me", on_event=events.append, **labels)
    facts = {"config": SETTINGS, "user_id": "ana", "role": "admin", "session_id": crib.id}
    assert result.data == facts | labels
    assert [(event.kind, event.data) for event in events] == [
        ("log", {"level": "info", "message": "Asked by ana"}),
        ("progress", {"progress": 1, "total": 2, "message": "half"}),
    ]


def test_values_and_content_cross_the_gateway_unchanged(crib):
    result = crib.tools.call("kit.same", r'{"n":3,"id":9007199254740993,"schema":"{\"a\":1}"}')
    assert result.data_json == r'[3,9007199254740993,"{\"a\":1}"]'
    assert [(part.kind, part.data) for part in result.content] == [("image", b"\x89PNG")]


def test_a_write_with_bad_output_succeeds_with_a_warning(crib):
    result = crib.tools.call("kit.sloppy")
    assert (result.success, result.data) == (True, "done")
    assert "does not match its schema" in result.warnings[0]


def test_the_traceback_goes_to_the_log_and_not_to_the_caller(gateway, crib, caplog):
    assert crib.tools.call("kit.broken").error == "ZeroDivisionError: division by zero"
    eventually(lambda: "return 1 / 0" in caplog.text)  # Which pytest shows if a test fails.
    assert "return 1 / 0" in gateway.log


def test_saved_settings_that_a_new_version_refuses_name_the_field(tmp_path):
    file = tmp_path / "kit.py"
    file.write_text(PLUGIN.read_text())
    with LocalGateway(plugins=[file]) as gateway:
        with gateway.client() as crib:
            assert crib.toolkits.configure("kit", SETTINGS, scope="user").status == "ok"
        gateway.stop()
        file.write_text(PLUGIN.read_text().replace('"fast"', '"quick"'))
        gateway.start()
        with gateway.client() as crib:
            result = crib.tools.call("kit.about.me")
    assert result.error_code == "NOT_CONFIGURED"
    assert "limits.mode" in result.error
