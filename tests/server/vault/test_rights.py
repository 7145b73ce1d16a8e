"""Which workers get a user's token."""

from typing import Annotated, Literal

import pytest
from pydantic import BaseModel

from tests.server.vault.hubs import failure, naming
from tests.support.probing import data
from toolcrib._protocol.wire import encode_toolkit
from toolcrib.v1 import worker_pb2
from toolcrib_server.pool.offers import offers_of
from toolcrib_worker import Context, ProviderName, Toolkit
from toolcrib_worker.testing import running

ELSEWHERE = {"base_url": "https://elsewhere.invalid"}


@pytest.mark.parametrize("name", ["ours", "api"], ids=["in code", "in a setting"])
def test_each_caller_of_the_operators_configuration_has_a_worker_and_a_token(oauth, ana, bo, name):
    oauth.connect(ana, "forge", "ana@forge")
    assert failure(bo, f"{name}.token")[0] == "NOT_CONNECTED"
    oauth.connect(bo, "forge", "bo@forge")
    accounts = [oauth.account_of(data(crib, f"{name}.token")) for crib in (ana, bo)]
    assert accounts == ["ana@forge", "bo@forge"]
    assert data(ana, f"{name}.pid") != data(bo, f"{name}.pid")


def test_a_configuration_that_names_no_provider_stays_shared(ana, bo):
    assert data(ana, "open.pid") == data(bo, "open.pid")


@pytest.mark.parametrize("name", ["plain", "open", "api"])
def test_a_provider_that_was_not_declared_is_denied(ana, name):
    ana.connections.set_api_key("keyed", "anas-key")
    code, message = failure(ana, f"{name}.token", provider="keyed")
    assert code == "DENIED" and "has not declared" in message


def test_an_agent_cannot_point_a_token_at_a_host_of_its_choosing(oauth, ana):
    oauth.connect(ana, "forge", "ana@forge")
    refused = ana.toolkits.configure("source", naming("forge", **ELSEWHERE))
    assert refused.status == "error" and "`user_settings`" in refused.message
    assert ana.toolkits.configure("hub", ELSEWHERE, name="mine").status == "ok"
    code, message = failure(ana, "mine.token")
    assert code == "DENIED" and "`user_settings`" in message


def test_the_operator_can_let_users_choose_the_settings(ana):
    ana.connections.set_api_key("lenient", "anas-key")
    for toolkit, settings in [("source", naming("lenient", **ELSEWHERE)), ("hub", ELSEWHERE)]:
        assert ana.toolkits.configure(toolkit, settings, name="mine").status == "ok"
        assert data(ana, "mine.token", {"provider": "lenient"}) == "anas-key"


def test_an_admin_may_name_any_provider_that_exists(root):
    root.connections.set_api_key("keyed", "roots-key")
    assert 'Did you mean "keyed"' in root.toolkits.configure("source", naming("keyd")).message
    assert root.toolkits.configure("source", naming("keyed")).status == "ok"
    assert data(root, "source.token", {"provider": "keyed"}) == "roots-key"


def test_a_provider_can_be_kept_to_listed_configurations_even_from_admins(ana, root):
    ana.connections.set_api_key("narrow", "anas-key")
    assert data(ana, "listed.token", {"provider": "narrow"}) == "anas-key"
    assert failure(ana, provider="narrow")[0] == "DENIED"
    for name in ("listed", "other"):
        reply = root.toolkits.configure("source", naming("narrow"), name=name, scope="operator")
        assert reply.status == "error"


class Fixed(BaseModel):
    type: Literal["fixed"]
    value: str


class User(BaseModel):
    type: Literal["user"]
    provider: Annotated[str, ProviderName()]


class Nested(BaseModel):
    top: Annotated[str | None, ProviderName()] = "by-default"
    auth: Fixed | User | None = None
    many: list[Annotated[str, ProviderName()]] = []
    by_host: dict[str, Fixed | User] = {}
    provider: str = ""


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ("{}", set()),
        ('{"top": null, "provider": "a", "auth": {"type": "fixed", "value": "b"}}', set()),
        ('{"TOP": "a"}', {"a"}),
        ('{"auth": {"type": "user", "provider": "a"}}', {"a"}),
        ('{"many": ["a", "b"], "by-host": {"h": {"type": "user", "provider": "c"}}}', {*"abc"}),
    ],
)
def test_a_marked_setting_is_found_wherever_it_is(settings, named):
    definition = encode_toolkit(Toolkit("nested", config=Nested).spec)
    (offer,) = offers_of(worker_pb2.Plugin(toolkits=[{"definition": definition}]))
    assert offer.providers_named_in(settings) == named
    assert offer.is_per_user(settings) == bool(named)


async def test_a_toolkits_own_tests_can_give_it_tokens():
    toolkit = Toolkit("kit", oauth={"forge": []})

    @toolkit.tool(side_effects="read")
    async def token(ctx: Context) -> str:
        """The token."""
        return await ctx.auth.get_token("forge")

    async with running(toolkit, tokens={"forge": "t"}) as given, running(toolkit) as without:
        assert (await given.call("token")).data == "t"
        assert (await without.call("token")).error_code == "NOT_CONNECTED"
