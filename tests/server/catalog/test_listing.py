import pytest

from tests.support.waiting import eventually
from toolcrib_worker.testing import LocalGateway

PLUGIN = """
from pydantic import BaseModel
from toolcrib_worker import Tool, Toolkit

class Settings(BaseModel):
    parcels: int

depot = Toolkit("depot", config=Settings, tags=["logistics"])

@depot.tool(side_effects="none", title="Opening hours")
def hours() -> str:
    "Say when a parcel can be collected."
    return "9 to 5"

@depot.tool(side_effects="none", deferred=True, tags=["customs"])
def declare() -> str:
    "Fill in the form for a shipment abroad."
    return "declared"

@depot.lifespan
def make(setup):
    setup.set_tools(
        Tool(hours, name=f"parcel.track_{n}", description="Follow it.", side_effects="none")
        for n in range(setup.config.parcels)
    )
    yield
"""


@pytest.fixture(scope="module")
def depot(tmp_path_factory):
    plugin = tmp_path_factory.mktemp("depot") / "depot.py"
    plugin.write_text(PLUGIN)
    config = {"deferred": ["depot.parcel.*"], "limits": {"worker_idle_seconds": 0.2}}
    with LocalGateway(plugins=[plugin], config=config) as gateway, gateway.client() as crib:
        crib.toolkits.configure("depot", {"parcels": 150}, scope="user")
        with crib.session([{"use": "depot"}], inherit=False) as turn:
            yield crib, turn


def paths(scope, **options):
    return [tool.path for tool in scope.tools.list(**options)]


def test_tools_that_their_author_or_the_operator_defers_are_not_listed(depot):
    _, turn = depot
    assert paths(turn) == ["depot.hours"]
    everything = turn.tools.list(include_deferred=True)
    assert len(everything) == 152
    assert [tool.name for tool in everything if not tool.deferred] == ["hours"]


@pytest.mark.parametrize(
    ("query", "best"),
    [
        ("declare", "depot.declare"),
        ("customs", "depot.declare"),
        ("shipments abroad", "depot.declare"),
        ("opening", "depot.hours"),
        ("depot.parcel.track_77", "depot.parcel.track_77"),
    ],
)
def test_search_reads_paths_tags_descriptions_and_titles(depot, query, best):
    assert paths(depot[1], query=query)[0] == best


def test_a_match_in_the_path_outranks_one_in_the_description_and_matches_are_capped(depot):
    found = paths(depot[1], query="parcel")
    assert len(found) == 100
    assert "depot.hours" not in found


def test_a_deferred_tool_can_be_called(depot):
    assert depot[1].tools.call("declare").data == "declared"


def test_a_pick_lists_its_deferred_tools_hides_the_others_and_starts_no_worker(depot):
    crib, _ = depot
    eventually(lambda: not crib.admin.workers())
    picks = [{"use": "depot", "tools": ["declare", "parcel.track_3"]}]
    with crib.session(picks, inherit=False) as turn:
        assert paths(turn) == ["depot.declare", "depot.parcel.track_3"]
        assert paths(turn, query="opening hours") == []
        assert turn.tools.call("depot.hours").error_code == "UNKNOWN_TOOL"
    assert crib.admin.workers() == []
