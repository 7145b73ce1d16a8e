"""What only a real gateway can show of the SDK."""

import pytest

from tests.support.waiting import eventually
from toolcrib_worker.testing import LocalGateway

PLUGIN = """
import enum
from pydantic import BaseModel
from toolcrib_worker import Context, Image, Output, Toolkit

class Mode(enum.Enum):
    FAST = "fast"

class Limits(BaseModel):
    mode: Mode

class Settings(BaseModel):
    limits: Limits

kit = Toolkit("kit", config=Settings)

@kit.tool(side_effects="read", name="about.me")
def me(ctx: Context):
    ctx.logger.info("Asked by %s", ctx.user_id)
    ctx.progress(1, 2, "half")
    names = "config user_id role session_id run_id thread_id resource_id".split()
    return {name: getattr(ctx, name) for name in names}

@kit.tool(side_effects="read")
def same(n: int, id: int, schema: str | None):
    return Output([n, id, schema], [Image(b"\\x89PNG")])

@kit.tool(side_effects="write")
def sloppy() -> int:
    return "done"

@kit.tool(side_effects="read")
def broken():
    return 1 / 0
"""
SETTINGS = {"limits": {"mode": "fast"}}


@pytest.fixture(scope="module")
def plugin(tmp_path_factory):
    file = tmp_path_factory.mktemp("sdk") / "kit.py"
    file.write_text(PLUGIN)
    return file


@pytest.fixture(scope="module")
def gateway(plugin):
    with LocalGateway(plugins=[plugin]) as started:
        yield started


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


def test_the_traceback_goes_to_the_log_and_not_to_the_caller(gateway, crib):
    assert crib.tools.call("kit.broken").error == "ZeroDivisionError: division by zero"
    eventually(lambda: "return 1 / 0" in gateway.log)


def test_saved_settings_that_a_new_version_refuses_name_the_field(tmp_path):
    file = tmp_path / "kit.py"
    file.write_text(PLUGIN)
    with LocalGateway(plugins=[file]) as gateway:
        with gateway.client() as crib:
            assert crib.toolkits.configure("kit", SETTINGS, scope="user").status == "ok"
        gateway.stop()
        file.write_text(PLUGIN.replace('"fast"', '"quick"'))
        gateway.start()
        with gateway.client() as crib:
            result = crib.tools.call("kit.about.me")
    assert result.error_code == "NOT_CONFIGURED"
    assert "limits.mode" in result.error
