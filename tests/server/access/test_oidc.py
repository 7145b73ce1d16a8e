import asyncio
import base64
import json
import time

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ed25519, rsa

from tests.server.issuer import AUDIENCE, LocalIssuer, SigningKey
from tests.support.waiting import eventually_async
from toolcrib import AuthenticationError, InvalidRequestError, UnavailableError
from toolcrib_server.access import oidc
from toolcrib_server.settings.model import Oidc


@pytest.fixture
def provider():
    """An issuer that a test may change."""
    with LocalIssuer() as started:
        yield started


@pytest.fixture
def no_pause(monkeypatch):
    monkeypatch.setattr(oidc, "_LEAST_INTERVAL_SECONDS", 0)
    monkeypatch.setattr(oidc, "_REFRESH_SECONDS", 0)


def trusting(provider, **settings):
    settings = Oidc(issuer=provider.url, audience=AUDIENCE, **settings)
    return oidc.Issuer(settings, ["admin", "agent", "readonly"])


def encoded(text):
    return base64.urlsafe_b64encode(text.encode()).decode().rstrip("=")


def test_a_token_is_a_user_whose_role_each_token_gives(gateway, issuer, admin):
    with gateway.client(issuer.token(sub="auth0|17", role="clerk"), session=False) as clerk:
        assert clerk.tools.call("safe.echo").error_code == "DENIED"
        clerk.resources.add("note", "mine")
    with gateway.client(issuer.token(sub="auth0|17"), session=False) as agent:
        assert agent.tools.call("safe.echo").success
        assert [resource.name for resource in agent.resources.list()] == ["note"]
    assert {user.name: user.origin for user in admin.admin.users()}["oidc:auth0|17"] == issuer.url
    with pytest.raises(InvalidRequestError):
        admin.admin.add_key("oidc:auth0|17")
    with pytest.raises(InvalidRequestError):
        admin.admin.set_role("oidc:auth0|17", "agent")


def test_a_subject_is_never_a_local_user_or_somebodys_end_user(gateway, issuer):
    def name_of(crib):
        (row,) = crib.runs.find_call(crib.tools.call("till.echo").call_id)
        return row.user

    with (
        gateway.client(issuer.token(sub="admin")) as first,
        gateway.client(issuer.token(sub="app/7")) as second,
        gateway.client(issuer.token(sub="app", role="backend")) as backend,
    ):
        found = [name_of(crib) for crib in (first, second, backend.as_user("7"))]
    assert found == ["oidc:admin", "oidc:app%2F7", "oidc:app/7"]


def test_a_stream_ends_when_its_token_expires(gateway, issuer):
    with (
        gateway.client(issuer.token(exp=time.time() + 1), session=False) as crib,
        pytest.raises(AuthenticationError, match="expired"),
        crib.tools.stream("till.wait", timeout=60) as events,
    ):
        list(events)


def test_an_open_stream_does_not_bring_back_its_deleted_user(gateway, issuer, admin):
    with (
        gateway.client(issuer.token(sub="leaver"), session=False) as crib,
        crib.tools.stream("till.linger", {"seconds": 600}, timeout=30) as events,
    ):
        next(events)
        admin.admin.delete_user("oidc:leaver")
        with pytest.raises(AuthenticationError, match="deleted"):
            next(events)
    assert "oidc:leaver" not in [user.name for user in admin.admin.users()]


@pytest.mark.parametrize(
    ("claims", "cause"),
    [
        ({"aud": "another-api"}, "Audience"),
        ({"aud": None}, "aud"),
        ({"iss": "http://127.0.0.1"}, "issuer"),
        ({"iss": None}, "iss"),
        ({"exp": 1}, "expired"),
        ({"exp": None}, "exp"),
        ({"exp": float("inf")}, "not accepted"),
        ({"nbf": 2**40}, "not yet valid"),
        ({"sub": None}, "sub"),
        ({"sub": ""}, "subject"),
        ({"sub": 17}, "Subject"),
        ({"role": "owner"}, "names no role"),
        ({"role": None}, "names no role"),
    ],
)
async def test_a_token_with_a_wrong_claim_is_refused(issuer, claims, cause):
    with pytest.raises(AuthenticationError, match=cause):
        await trusting(issuer).identify(issuer.token(**claims))


async def test_expiry_gets_no_allowance_for_clocks(issuer):
    with pytest.raises(AuthenticationError, match="expired"):
        await trusting(issuer).identify(issuer.token(exp=time.time() - 1))


def test_only_a_signature_by_the_issuers_private_key_counts(gateway, issuer):
    real, impostor = issuer.keys[0], SigningKey()
    impostor.id = real.id
    header, _, signature = issuer.token().split(".")
    promoted = encoded(json.dumps(issuer.claims(role="admin")))
    for token in [
        issuer.token(impostor),
        jwt.encode(issuer.claims(), None, "none", {"kid": real.id}),
        jwt.encode(issuer.claims(), real.published["x"], "HS256", {"kid": real.id}),
        f"{header}.{promoted}.{signature}",
        f"{encoded(json.dumps({'alg': 'RS256', 'kid': real.id}))}.{promoted}.{signature}",
        f"{encoded(json.dumps({'alg': ['ES256']}))}.{promoted}.{signature}",
        encoded('{"a":' + "[" * 3000) + ".e30.e30",
        "eyJ..",
    ]:
        with (
            gateway.client(token, session=False) as crib,
            pytest.raises(AuthenticationError, match="token is not accepted"),
        ):
            crib.toolkits.list()


async def test_each_kind_of_public_key_works(provider):
    for_rsa = rsa.generate_private_key(65537, 2048)
    provider.keys += [
        SigningKey(for_rsa, "RS256"),
        SigningKey(for_rsa, "PS256"),
        SigningKey(ed25519.Ed25519PrivateKey.generate(), "EdDSA"),
    ]
    checker = trusting(provider)
    for key in provider.keys:
        assert (await checker.identify(provider.token(key, aud=["x", AUDIENCE]))).subject == "ana"


@pytest.mark.parametrize(
    ("settings", "claims", "role"),
    [
        ({}, {"role": ["staff", {}, "readonly", "admin"]}, "readonly"),
        ({"role_claim": "realm.roles"}, {"realm": {"roles": ["readonly"]}}, "readonly"),
        ({"role_claim": "https://a.example/r"}, {"https://a.example/r": "readonly"}, "readonly"),
        ({"default_role": "readonly"}, {"role": "admin"}, "readonly"),
        ({"role_map": {"ops": "admin"}}, {"role": "ops"}, "admin"),
        ({"role_map": {"temp": "readonly", "all": "agent"}}, {"role": ["all", "temp"]}, "readonly"),
        ({"role_map": {"all": "agent", "temp": "readonly"}}, {"role": ["temp", "all"]}, "agent"),
        ({"role_map": {"ops": "admin"}, "default_role": "agent"}, {"role": "admin"}, "agent"),
        ({"role_claim": "realm.roles", "default_role": "readonly"}, {"realm": 3}, "readonly"),
    ],
)
async def test_the_role_comes_from_the_claim(issuer, settings, claims, role):
    assert (await trusting(issuer, **settings).identify(issuer.token(**claims))).role == role


@pytest.mark.parametrize(
    ("claim", "cause"), [("admin", "names no role"), (["agent", "readonly"], "role_map")]
)
async def test_without_a_map_a_claim_neither_grants_admin_nor_ranks_roles(issuer, claim, cause):
    with pytest.raises(AuthenticationError, match=cause):
        await trusting(issuer).identify(issuer.token(role=claim))


def test_the_default_role_is_never_admin(issuer):
    with pytest.raises(ValueError, match="role_map"):
        trusting(issuer, default_role="admin")


async def test_a_new_key_is_fetched_and_a_withdrawn_one_stops_working(provider, no_pause):
    checker, old = trusting(provider), provider.token()
    await checker.identify(old)
    provider.keys.insert(0, SigningKey())
    await checker.identify(provider.token())
    await checker.identify(old)
    provider.keys.pop()
    await checker.refresh()
    with pytest.raises(AuthenticationError, match="issuer's keys"):
        await checker.identify(old)


async def test_unknown_key_ids_do_not_flood_the_issuer(provider, monkeypatch):
    monkeypatch.setattr(oidc, "_LEAST_INTERVAL_SECONDS", 290)
    checker = trusting(provider)
    for _ in range(2):
        tries = [checker.identify(provider.token(SigningKey())) for _ in range(10)]
        errors = await asyncio.gather(*tries, return_exceptions=True)
        assert {type(error) for error in errors} == {AuthenticationError}
    assert provider.fetches == 1


async def test_a_caller_who_hangs_up_does_not_waste_the_fetch(provider):
    checker = trusting(provider)
    provider.may_answer.clear()
    hasty = asyncio.create_task(checker.identify(provider.token()))
    await eventually_async(lambda: provider.fetches)
    hasty.cancel()
    await asyncio.wait([hasty])
    provider.may_answer.set()
    await checker.identify(provider.token())
    assert provider.fetches == 1


async def test_an_issuer_that_is_down_matters_only_until_its_keys_are_known(provider, no_pause):
    checker = trusting(provider)
    provider.down = True
    with pytest.raises(UnavailableError):
        await checker.identify(provider.token())
    provider.down = False
    await checker.identify(provider.token())
    provider.down = True
    await checker.refresh()
    assert (await checker.identify(provider.token(sub="bo"))).subject == "bo"
