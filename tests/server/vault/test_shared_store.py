"""Two vaults on one store, holding a token that is due and still live."""

import asyncio
import time
from dataclasses import replace
from functools import partial

import pytest

from tests.support.waiting import eventually_async
from toolcrib_server.audit.log import AuditLog
from toolcrib_server.identity.caller import Caller, Role
from toolcrib_server.refusal import Refusal
from toolcrib_server.settings.model import Settings
from toolcrib_server.settings.roles import RoleSettings
from toolcrib_server.store.database import Store
from toolcrib_server.store.engines import backend_for
from toolcrib_server.store.sealing import Sealer, new_secret_key
from toolcrib_server.store.tables import users
from toolcrib_server.vault.grants import Grants, Key
from toolcrib_server.vault.vault import Vault

ANA = Caller("ana", "ana", Role("agent", RoleSettings()))


@pytest.fixture
async def vaults(oauth, tmp_path):
    store = Store(backend_for("", tmp_path / "store.db"), Sealer(new_secret_key()))
    await store.open()
    settings = Settings(providers={"forge": oauth.provider()})
    pair = [Vault(settings, store, None, AuditLog(store)) for _ in range(2)]
    provider, redirect, verifier = pair[0].provider("forge"), "http://127.0.0.1/", "v" * 43
    back = oauth.consent(provider.consent_url(redirect, "s", verifier, []), "ana@forge")
    grant = await provider.exchange(back.split("code=")[1].split("&")[0], redirect, verifier, [])
    row = {"id": "ana", "name": "ana", "role": "agent", "created_at": 0}
    await store.write(lambda transaction: transaction.execute(users.insert(), row))
    due = replace(grant, refresh_at=time.time())
    await store.write(partial(Grants(store.sealer).put, key=Key("ana", "forge"), grant=due))
    yield pair
    await store.close()


def token(vault, *scopes):
    return vault.token(ANA, vault.provider("forge"), scopes)


async def test_one_of_them_refreshes_for_both(oauth, vaults):
    oauth.may_answer.clear()
    both = asyncio.gather(*map(token, vaults))
    await eventually_async(lambda: oauth.requests["refresh_token"])
    oauth.may_answer.set()
    assert await both == [oauth.tokens[1].access] * 2
    assert oauth.requests["refresh_token"] == 1


async def test_the_old_token_serves_while_the_provider_fails(oauth, vaults):
    oauth.failure = 503, ""
    assert await token(vaults[0]) == oauth.tokens[0].access
    oauth.failure = None
    assert await token(vaults[1]) == oauth.tokens[1].access


async def test_a_scope_that_was_declared_later_needs_a_new_connection(vaults):
    with pytest.raises(Refusal, match=r'without the scope "repo".*toolcrib connect forge'):
        await token(vaults[0], "repo")
