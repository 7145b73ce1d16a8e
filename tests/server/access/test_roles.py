from types import SimpleNamespace

import pytest
from pydantic import ValidationError

from tests.support.probing import data
from toolcrib import PermissionDeniedError, ToolcribError
from toolcrib_server.identity.caller import Caller, Role
from toolcrib_server.policy import roles as policy
from toolcrib_server.refusal import Refusal
from toolcrib_server.settings.model import Settings
from toolcrib_server.settings.roles import RoleSettings

LOCKER = {"token": "a-users-own-token"}


def code(crib, tool, arguments=None):
    return crib.tools.call(tool, arguments).error_code


def paths(crib, **filters):
    return {tool.path for tool in crib.tools.list(**filters)}


def names(found):
    return {each.name for each in found}


def test_a_role_calls_what_it_allows_and_deny_wins(user):
    clerk = user("clerk")
    assert code(clerk, "till.echo") is None
    refused = clerk.tools.call("till.leak")
    assert (refused.error_code, refused.retryable) == ("DENIED", False)
    assert 'the role "clerk" denies it' in refused.error
    assert [code(clerk, tool) for tool in ("safe.echo", "pr.add", "add")] == ["DENIED"] * 3


def test_a_bare_name_means_the_one_tool_that_the_role_may_call(user):
    assert user("clerk").tools.call("echo").tool_name == "till.echo"


def test_listing_and_search_hold_only_what_the_role_may_call(user):
    clerk = user("clerk")
    assert paths(clerk) == {f"till.{name}" for name in ("peek", "echo", "wait", "linger", "empty")}
    assert paths(clerk, query="echo") == {"till.echo"}
    assert {"till.leak", "safe.leak"} <= paths(user("agent"), query="careless")
    assert paths(clerk, query="careless") == set()


@pytest.mark.parametrize("typo", ["till.leakk", "safe.peak", "probe.ecko", "db_query"])
def test_a_suggestion_names_nothing_that_the_role_may_not_call(user, typo):
    hidden = ('"till.leak"', '"safe.peek"', '"probe.echo"', "postgres")
    told = {role: user(role).tools.call(typo).error for role in ("agent", "clerk")}
    assert any(name in told["agent"] for name in hidden)
    assert not any(name in told["clerk"] for name in hidden)


def opening(**entry):
    return lambda crib: crib.session(toolkits=[entry]).__enter__()


@pytest.mark.parametrize(
    ("role", "mistake", "hidden"),
    [
        ("clerk", lambda crib: crib.toolkits.disable("safee"), '"safe"'),
        ("clerk", opening(use="safee"), '"safe"'),
        ("clerk", opening(use="till", tools=["leakk"]), '"leak"'),
        ("picky", opening(toolkit="probe", tools=["addd"]), '"add"'),
    ],
    ids=["editing", "use", "a used one's tools", "a new one's tools"],
)
def test_nor_does_a_suggestion_for_a_configuration_or_a_session(user, role, mistake, hidden):
    for crib, is_told in ((user("agent"), True), (user(role), False)):
        with pytest.raises(ToolcribError) as caught:
            mistake(crib)
        assert (hidden in str(caught.value)) == is_told


def test_toolkits_and_configurations_of_no_use_to_a_role_are_left_out(user):
    clerk = user("clerk")
    (toolkit,) = clerk.toolkits.list()
    assert (toolkit.name, toolkit.configured) == ("locker", True)
    assert names(toolkit.tools) == {"peek", "echo", "wait", "linger", "empty"}
    assert clerk.toolkits.get("postgres") is None
    (till,) = clerk.toolkits.configurations()
    assert (till.name, till.config, till.editable) == ("till", {}, False)


def test_what_is_denied_whole_is_neither_listed_nor_configured(user):
    picky = user("picky")
    assert names(picky.toolkits.configurations()) & {"till", "safe"} == {"till"}
    assert names(picky.toolkits.list()) & {"postgres", "locker"} == {"locker"}
    assert "may not configure" in picky.toolkits.configure("postgres", {}).message


def test_no_name_that_a_caller_picks_widens_access(user):
    clerk, picky = user("clerk"), user("picky")
    assert "may not configure" in clerk.toolkits.configure("locker", LOCKER, name="till").message
    for reserved in ("till", "probe", "pr"):
        assert picky.toolkits.configure("locker", LOCKER, name=reserved).status == "error"
    for name in ("mine", "other"):
        assert picky.toolkits.configure("locker", LOCKER, name=name).status == "ok"
    tools = ("mine.peek", "other.peek", "till.peek", "mine.echo", "other.echo")
    assert [code(picky, tool) for tool in tools] == ["DENIED"] * 4 + [None]


def test_a_role_that_may_configure_nothing_still_uses_what_needs_no_settings(user):
    tenant = user("tenant")
    assert "may not configure" in tenant.toolkits.configure("locker", LOCKER).message
    assert {"probe.add", "till.echo"} <= paths(tenant)
    assert "postgres" not in names(tenant.toolkits.list())


def test_saved_settings_stop_working_with_the_right_to_configure_them(user, admin):
    ana = user("agent")
    assert ana.toolkits.configure("locker", LOCKER).status == "ok"
    admin.admin.set_role(ana.name, "tenant")
    assert code(ana, "locker.peek") == "DENIED"
    assert "locker.peek" not in paths(ana)
    assert ana.toolkits.unconfigure("locker")


def test_a_tool_needs_every_permission_that_it_names(user, admin):
    half = user("half_cleared")
    assert 'lacks the permission "staff:read"' in half.tools.call("desk.salaries").error
    assert "desk.salaries" not in paths(half) | paths(user("agent"))
    assert "desk.salaries" in paths(admin)
    assert data(user("cleared"), "desk.salaries") == 1


def test_readonly_has_only_tools_that_change_nothing(user):
    reader = user("readonly")
    assert {tool.side_effects for tool in reader.tools.list()} == {"none", "read"}
    assert [code(reader, tool) for tool in ("till.empty", "probe.tally")] == ["DENIED"] * 2
    assert code(reader, "till.echo") is None


def test_an_agent_cannot_approve_its_own_call_and_an_admin_can_approve_anyones(user, admin):
    agent = user("agent")
    approval_id = agent.tools.call("till.empty").approval_id
    with pytest.raises(PermissionDeniedError):
        agent.approvals.approve(approval_id)
    admin.approvals.approve(approval_id)
    assert agent.tools.call("till.empty", approval_id=approval_id).success
    assert code(admin, "till.empty") is None


def test_each_user_has_their_own_rate_limit(user):
    ana, bo = user("slow"), user("slow")
    assert [code(ana, "till.echo") for _ in range(2)] == [None, None]
    refused = ana.tools.call("till.echo")
    assert (refused.error_code, refused.retryable) == ("RATE_LIMITED", True)
    assert code(bo, "till.echo") is None


async def test_calls_are_earned_back_evenly_and_never_pile_up(monkeypatch):
    clock = SimpleNamespace(now=1000.0, monotonic=lambda: clock.now)
    monkeypatch.setattr(policy, "time", clock)
    limits = policy.RateLimits()
    caller = Caller("u", "ana", Role("slow", RoleSettings(rate_limit="6/minute")))
    for pause, earned in [(0, 6), (9, 0), (1, 1), (30, 3), (86_400, 6)]:
        clock.now += pause
        await limits.sweep()
        for _ in range(earned):
            limits.spend(caller)
        with pytest.raises(Refusal, match=f"Try again in {1 if pause == 9 else 10} s"):
            limits.spend(caller)


def test_only_a_role_that_lists_loopback_reaches_a_database_there(user, postgres_server):
    refused = user("agent").toolkits.configure("postgres", postgres_server.settings)
    assert [problem.field for problem in refused.problems] == ["host"]
    assert "the role's `hosts`" in refused.message
    local = user("local")
    assert local.toolkits.configure("postgres", postgres_server.settings).status == "ok"
    assert data(local, "db_query", {"sql": "SELECT 1 AS n"})["rows"] == [{"n": 1}]


def test_the_sdks_http_client_is_bound_by_the_callers_role(user, admin, issuer):
    page = {"url": f"{issuer.url}/.well-known/openid-configuration"}
    assert code(user("agent"), "desk.fetch", page) == "DENIED"
    assert data(user("local"), "desk.fetch", page) == data(admin, "desk.fetch", page) == 200


def test_a_saved_database_is_out_of_reach_once_the_role_no_longer_lists_it(
    user, admin, postgres_server
):
    ana = user("admin")
    assert ana.toolkits.configure("postgres", postgres_server.settings).status == "ok"
    admin.admin.set_role(ana.name, "agent")
    assert "the role's `hosts`" in ana.tools.call("db_query", {"sql": "SELECT 1"}).error


def test_an_entry_for_a_built_in_role_changes_only_its_own_keys():
    roles = Settings.model_validate({"roles": {"ReadOnly": {"hosts": "db.internal"}}}).roles
    assert roles["readonly"] == RoleSettings(allow=["*"], read_only=True, hosts=["db.internal"])
    assert Settings.model_validate({}).roles["readonly"].hosts == []


@pytest.mark.parametrize(
    ("role", "complaint"),
    [
        ({"deny": ["shop"]}, r'Write "shop\.\*\*"'),
        ({"denny": ["shop.*"]}, "deny"),
        ({"rate_limit": "0/minute"}, "such as 600/minute"),
        ({"hosts": ["https://db.internal"]}, "must be a name"),
        ({"hosts": ["db.internal:70000"]}, "port from 1 to 65535"),
        ({"act_as": "admin"}, "other than admin"),
        ({"act_as": "nobody"}, "must name a role"),
    ],
)
def test_a_mistake_in_a_role_is_named(role, complaint):
    with pytest.raises(ValidationError, match=complaint):
        Settings.model_validate({"roles": {"mine": role}})
