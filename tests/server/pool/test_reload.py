import pytest

from tests.support.probing import data, in_background
from tests.support.waiting import eventually
from toolcrib import NotFoundError
from toolcrib_worker.testing import LocalGateway

pytestmark = pytest.mark.slow

SOURCE = """
import asyncio
from pydantic import BaseModel
from toolcrib_worker import Context, Toolkit

class Settings(BaseModel):
    {setting}: str

kit = Toolkit("evolving", config=Settings)

@kit.tool(side_effects="read")
async def version(ctx: Context, hold: bool = False) -> int:
    "Which code this is. A call that is held ends once another call has run."
    ctx.status("running")
    if not hold:
        await ctx.storage.set("released", True)
    while not await ctx.storage.get("released"):
        await asyncio.sleep(0.02)
    return {version}
"""


@pytest.fixture
def file(tmp_path):
    (tmp_path / "evolving.py").write_text(SOURCE.format(setting="city", version=1))
    return tmp_path / "evolving.py"


def test_an_admins_reload_swaps_code_without_dropping_a_call(file):
    with LocalGateway(plugins=[file]) as gateway, gateway.client() as crib:
        crib.toolkits.configure("evolving", {"city": "Oslo"}, scope="user")
        with crib.tools.stream("version", {"hold": True}) as events:
            next(events)
            rest = in_background(list, events)
            file.write_text(SOURCE.format(setting="city", version=2))
            (plugin,) = crib.admin.reload_plugins("evolving")
            assert (plugin.toolkits, plugin.error) == (["evolving"], "")
            assert data(crib, "version") == 2
            rest.result()
        assert events.result.data == 1

        file.write_text("def broken(:")
        (plugin,) = [each for each in crib.admin.reload_plugins() if each.error]
        assert (plugin.toolkits, "SyntaxError" in plugin.error) == (["evolving"], True)
        assert crib.toolkits.edit("evolving", {"city": "Rome"}).status == "ok"
        assert data(crib, "version") == 2

        file.write_text(SOURCE.format(setting="town", version=3))
        crib.admin.reload_plugins("evolving")
        result = crib.tools.call("version")
        assert result.error_code == "NOT_CONFIGURED"
        assert "town: is required" in result.error
        with pytest.raises(NotFoundError, match='Did you mean "evolving"'):
            crib.admin.reload_plugins("evolvng")


def test_serve_can_follow_a_file_even_from_a_broken_start(file):
    file.write_text("import absent_module")
    with LocalGateway(plugins=[file], arguments=["--reload"]) as gateway, gateway.client() as crib:
        assert "absent_module" in next(p.error for p in crib.admin.plugins() if p.error)
        file.write_text(SOURCE.format(setting="city", version=1))
        eventually(lambda: crib.toolkits.get("evolving"))
        crib.toolkits.configure("evolving", {"city": "Oslo"})
        draft = file.with_suffix(".tmp")  # As an editor saves.
        draft.write_text(SOURCE.format(setting="city", version=22))
        draft.replace(file)
        eventually(lambda: data(crib, "version") == 22)
