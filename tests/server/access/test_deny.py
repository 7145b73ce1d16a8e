"""A deny covers all that lies below it, and one that was mistyped stops the start."""

import re
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.support.probing import PROBE
from toolcrib import ToolDefinition, ToolkitDefinition, UnavailableError
from toolcrib_server.catalog.configuration import ToolChanges
from toolcrib_server.catalog.from_file import DenyCheck
from toolcrib_server.pool.offers import Offer
from toolcrib_server.settings.roles import RoleSettings, with_built_ins
from toolcrib_worker._settings.document import Document
from toolcrib_worker.testing import LocalGateway


def tools(*names):
    return tuple(ToolDefinition(name=name) for name in names)


def check(pattern, **options):
    """The mistakes, and the warnings."""
    toolkits = [
        ToolkitDefinition(name="files", tools=tools("read", "delete")),
        ToolkitDefinition(name="postgres", alias="pg", tools=tools("db_query", "db_execute")),
        ToolkitDefinition(name="openapi"),
    ]
    operators = [
        SimpleNamespace(name="shop", toolkit="postgres", changes=ToolChanges(), failure=""),
        SimpleNamespace(
            name="api", toolkit="openapi", changes=ToolChanges(added=tools("pets.put")), failure=""
        ),
    ]
    offers = {toolkit.name: Offer.from_recording(toolkit) for toolkit in toolkits}
    checker = DenyCheck(offers, operators, ["shops", "vaults"], **{"more_to_come": False} | options)
    roles, document = {"agent": RoleSettings(deny=[pattern])}, Document(Path("toolcrib.yaml"))
    return list(checker.mistakes(roles, document)), checker.unmatched


@pytest.mark.parametrize(
    ("pattern", "remedy"),
    [
        ("fils.read", 'Did you mean "files.read"'),
        ("postgress.*", r'Did you mean "postgres.\*"'),
        ("files.raed", 'Did you mean "files.read"'),
        ("files.unlink", "Its tools: delete, read"),
        ("pg.execute", 'Did you mean "pg.db_execute"'),
        ("shop.db_exec", 'Did you mean "shop.db_execute"'),
        ("**.db_exceute", r'Did you mean "\*\*.db_execute"'),
        ("api.pet.put", 'Did you mean "api.pets.put"'),
    ],
)
def test_a_mistyped_deny_is_refused(pattern, remedy):
    [mistake], _ = check(pattern)
    assert re.search(remedy, mistake)


@pytest.mark.parametrize("pattern", ["api.*", "api.pets", "pg.db_*", "**.delete", "openapi.**"])
def test_a_deny_that_covers_a_tool_passes_in_silence(pattern):
    assert check(pattern) == ([], [])


@pytest.mark.parametrize(
    "pattern", ["crm.*", "shop2*.*", "files.unlink*", "api.orders.cancel", "shops.*", "vault.*"]
)
def test_a_deny_for_what_may_yet_come_gets_a_warning(pattern):
    mistakes, [warning] = check(pattern)
    assert not mistakes and "known so far" in warning


def test_a_name_is_not_judged_while_a_host_may_bring_it():
    mistakes, [warning] = check("file.read", more_to_come=True)
    assert not mistakes and "known so far" in warning


@pytest.mark.parametrize(
    "keys", [{"deny": "files.read"}, {"rate_limit": "1/s"}, {"act_as": "agent", "read_only": True}]
)
def test_a_new_role_that_only_limits_is_refused(keys):
    with pytest.raises(ValueError, match='Did you mean "agent"'):
        with_built_ins({"agnet": RoleSettings(**keys)})


def test_a_gateway_does_not_start_on_a_mistyped_deny():
    config = {"roles": {"agent": {"deny": ["prboe.add"]}}}
    with pytest.raises(UnavailableError, match=r'line 1: "prboe.add" .* Did you mean "probe.add"'):
        LocalGateway(plugins=[PROBE], config=config).__enter__()


def test_a_deny_covers_the_groups_below_it(user):
    picky = user("picky")
    picky.toolkits.configure("locker", {"token": "t" * 12, "extra_tools": 1}, name="nested")
    assert picky.tools.call("nested.drawer.n0").error_code == "DENIED"
    assert picky.tools.call("nested.echo").success
