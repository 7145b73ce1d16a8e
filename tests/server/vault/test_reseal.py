"""`toolcrib store reseal`, on a store that a real gateway has filled."""

import contextlib
import shutil
import sqlite3

import pytest
import sqlalchemy as sa

from tests.server.vault.hubs import HUB, failure
from tests.support.oauth import LocalOAuth
from tests.support.probing import data
from toolcrib_server.store import resealing
from toolcrib_server.store.sealing import Sealer, new_secret_key
from toolcrib_server.store.tables import metadata
from toolcrib_worker.testing import LocalGateway

pytestmark = pytest.mark.slow

SEALED = {
    f"{table.name}.{column.name}"
    for table in metadata.tables.values()
    for column in table.c
    if isinstance(column.type, sa.LargeBinary) or column.name == "sealed"
}


@pytest.fixture(scope="module")
def filled():
    """A gateway that was killed with a value in every sealed column, and its provider."""
    with LocalOAuth() as oauth:
        config = {"providers": {"forge": oauth.provider(), "posting": oauth.provider()}}
        config["toolkits"] = [{"toolkit": "code"}]
        with LocalGateway(plugins=[HUB], config=config) as gateway:
            with gateway.client(on_approval=None, reconnect_timeout=0) as crib:
                for provider in config["providers"]:
                    oauth.connect(crib, provider, "admin@forge")
                crib.toolkits.configure("hub", {"base_url": "saved"}, name="saved", scope="user")
                crib.state.save("a/state")
                data(crib, "plain.remember", {"value": "stored"})
                for number in range(5):
                    crib.resources.add(f"notes/{number}.txt", "text", scope="user")
                assert failure(crib, "plain.erase", what="all")[0] == "APPROVAL_REQUIRED"
                script = "await tools.plain.pid()\nawait tools.plain.erase(what='some')"
                assert failure(crib, "code.run", script=script)[0] == "APPROVAL_REQUIRED"
                with crib.session(record=True) as turn:
                    data(turn, "plain.pid")
                with crib.tools.stream("plain.wonder") as events:
                    assert next(iter(events)).kind == "elicit"
                    gateway.kill()
            yield gateway, oauth


@pytest.fixture
def folder(filled, tmp_path):
    return shutil.copytree(filled[0].data_dir, tmp_path / "data")


@pytest.fixture
def reseal(run_toolcrib, monkeypatch, tmp_path):
    monkeypatch.delenv("TOOLCRIB_SECRET_KEY", raising=False)
    monkeypatch.setattr(resealing, "_BATCH_ROWS", 2)
    monkeypatch.chdir(tmp_path)

    def run(folder):
        return run_toolcrib("store", "reseal", f"--data-dir={folder}")

    return run


def sql(folder, statement):
    with contextlib.closing(sqlite3.connect(folder / "toolcrib.db")) as connection, connection:
        return [value for (value,) in connection.execute(statement)]


def headers(folder):
    """Which keys sealed each column."""
    return {
        name: set(sql(folder, f"SELECT substr({name}, 1, 5) FROM {name.partition('.')[0]}"))
        for name in SEALED
    }


def keys_of(folder):
    return (folder / "secret.key").read_text().strip()


def test_every_sealed_column_is_listed():
    assert set(resealing.PLACES) == SEALED


def test_every_value_moves_to_a_new_key_that_a_gateway_then_serves_with(filled, folder, reseal):
    old = keys_of(folder)
    # A new sealed column fails here until `filled` stores a value in it.
    assert headers(folder) == {name: {Sealer(old).header} for name in SEALED}
    done = reseal(folder)
    assert (done.code, done.err) == (0, "")
    assert old not in (new := keys_of(folder)) and new not in done.out
    assert headers(folder) == {name: {Sealer(new).header} for name in SEALED}

    before, oauth = filled
    config = {"providers": {"forge": oauth.provider(), "posting": {"kind": "api_key"}}}
    with LocalGateway(plugins=[HUB], config=config, data_dir=folder) as after:
        with after.client(before.admin_key) as crib:
            assert oauth.account_of(data(crib, "saved.token")) == "admin@forge"
            assert data(crib, "plain.remember") == "stored"
            # An OAuth token is not handed out as the API key of a provider with the same name.
            assert failure(crib, "saved.token", provider="posting")[0] == "NOT_CONNECTED"
        refused = reseal(folder)
        assert refused.code == 1 and "Stop it first" in refused.err


def test_keys_in_the_environment_are_given_as_new_and_old(folder, reseal, monkeypatch):
    old, new = keys_of(folder), new_secret_key()
    (folder / "secret.key").unlink()
    assert "has no secret.key" in reseal(folder).err
    for keys, said in [(old, "NEW,OLD"), (f"{new},{new_secret_key()}", "another key")]:
        monkeypatch.setenv("TOOLCRIB_SECRET_KEY", keys)
        assert said in reseal(folder).err
    monkeypatch.setenv("TOOLCRIB_SECRET_KEY", f"{new},{old}")
    assert "needs only its first key" in reseal(folder).out
    assert headers(folder) == {name: {Sealer(new).header} for name in SEALED}
    assert reseal(folder).out.startswith("Values resealed: 0.")
    assert not (folder / "secret.key").exists()


def test_a_damaged_value_keeps_the_old_key_until_a_later_run_finishes(folder, reseal):
    old = keys_of(folder)
    sql(folder, "UPDATE library SET content = about")
    done = reseal(folder)
    assert done.code == 1 and "5 in library.content" in done.err
    assert keys_of(folder).endswith(f",{old}")
    sql(folder, "DELETE FROM library")
    assert reseal(folder).code == 0
    assert set().union(*headers(folder).values()) == {Sealer(keys_of(folder)).header}


def test_a_folder_without_a_store_is_left_alone(reseal, tmp_path):
    assert "holds no store" in reseal(tmp_path / "typo").err
    assert not (tmp_path / "typo").exists()
