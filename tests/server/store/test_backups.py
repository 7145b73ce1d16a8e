"""`toolcrib store backup`, `restore`, `move` and `reseal`, on both kinds of store."""

import asyncio
import json
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import pytest
import sqlalchemy as sa

from tests.server.store.facts import KEY
from tests.support.plugins import without_built_ins
from tests.support.probing import PROBE, data
from toolcrib_server.datadir import STORE_FILE, DataDir
from toolcrib_server.store import copying, migrations, tables
from toolcrib_server.store.database import Store
from toolcrib_server.store.engines import backend_for
from toolcrib_server.store.sealing import Sealer, new_secret_key
from toolcrib_worker.testing import LocalGateway

pytestmark = pytest.mark.slow

SAMPLES = {
    str: "Zoë's ? %s \U0001f9f0",
    bytes: bytes(range(256)),
    float: 1_700_000_000.1234567,
    int: 7,
    bool: True,
    object: ["a", "é"],
}
LAST_AUDIT_ID = 2**40


def sample(table, **values):
    return {column.name: SAMPLES[column.type.python_type] for column in table.c} | values


@dataclass
class Site:
    """A data directory, and the store that its settings name."""

    folder: Path
    url: str

    def backend(self):
        self.folder.mkdir(exist_ok=True)
        return backend_for(self.url, self.folder / STORE_FILE)

    def change(self, work):
        backend = self.backend()
        try:
            with backend.engine.connect() as connection:
                backend.begin(connection, durable=False)
                value = work(connection)
                connection.commit()
                return value
        finally:
            backend.engine.dispose()

    def sql(self, statement):
        self.change(lambda connection: connection.exec_driver_sql(statement))

    def tables(self):
        return self.change(lambda connection: sa.inspect(connection).get_table_names())

    def contents(self):
        every = tables.metadata.tables
        return self.change(
            lambda c: {n: sorted(map(repr, c.execute(t.select()))) for n, t in every.items()}
        )


def fill(connection):
    """A row in every table, a session before its parent, and an audit id whose row is gone."""
    migrations.upgrade(connection)
    for table in tables.metadata.sorted_tables:
        connection.execute(table.insert(), sample(table))
    sessions, audit = tables.sessions, tables.audit
    connection.execute(sessions.insert(), sample(sessions, id="parent", parent_id=None))
    connection.execute(sessions.update().where(sessions.c.id != "parent"), {"parent_id": "parent"})
    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql(f"SELECT setval('audit_id_seq', {LAST_AUDIT_ID})")
        connection.exec_driver_sql("SELECT setval('recordings_id_seq', 7)")
    else:
        connection.execute(audit.insert(), sample(audit, id=LAST_AUDIT_ID))
        connection.execute(audit.delete().where(audit.c.id == LAST_AUDIT_ID))


def next_id(table):
    row = {name: value for name, value in sample(table).items() if name != "id"}
    return lambda connection: connection.scalar(table.insert().returning(table.c.id), row)


@pytest.fixture
def site(tmp_path, postgres_server):
    def make(kind, name="data"):
        url = databases.enter_context(postgres_server.new_database()).url if kind == "pg" else ""
        return Site(tmp_path / name, url)

    with ExitStack() as databases:
        yield make


@pytest.fixture
def store(run_toolcrib, monkeypatch, tmp_path):
    """The command."""
    monkeypatch.delenv("TOOLCRIB_SECRET_KEY", raising=False)
    monkeypatch.setattr(copying, "_BATCH_ROWS", 1)
    monkeypatch.chdir(tmp_path)

    def run(site, *words):
        Path("toolcrib.yaml").write_text(json.dumps({"store": "${STORE_URL}"} if site.url else {}))
        monkeypatch.setenv("STORE_URL", site.url)
        return run_toolcrib("store", *words, f"--data-dir={site.folder}")

    return run


def refusal(run):
    assert run.code == 1
    return run.err


@pytest.mark.parametrize(("old", "new"), [("sqlite", "pg"), ("pg", "sqlite")])
def test_a_backup_restores_every_row_and_id_of_one_moment(old, new, site, store, monkeypatch):
    source, target, file = site(old), site(new, "new"), Path("a b?.backup")
    source.change(fill)
    before, copy_rows = source.contents(), copying._copy_rows

    def copy_while_another_writes(*arguments):
        source.sql("DELETE FROM users")
        return copy_rows(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(copying, "_copy_rows", copy_while_another_writes)
        assert "sealing key" in store(source, "backup", str(file)).out
    assert file.stat().st_mode & 0o777 == 0o600
    assert "exists" in refusal(store(source, "backup", str(file)))

    assert store(target, "restore", str(file)).code == 0
    assert "left untouched" in refusal(store(target, "restore", str(file)))
    assert target.contents() == before
    assert target.change(next_id(tables.audit)) == LAST_AUDIT_ID + 1
    assert target.change(next_id(tables.recordings)) == 8
    assert [*Path().glob("a b*"), *Path().glob(".*")] == [file]


def give_access(connection):
    migrations.upgrade(connection)
    for name in ("admin", "ana"):
        user = sample(tables.users, id=name, name=name, role="admin")
        connection.execute(tables.users.insert(), user)
        connection.execute(
            tables.keys.insert(), sample(tables.keys, id=name, hash=name, user_id=name)
        )
    connection.execute(tables.host_tokens.insert(), sample(tables.host_tokens))
    connection.execute(tables.states.insert(), sample(tables.states, user_id="ana"))


def access_in(site):
    columns = (
        tables.keys.c.id,
        tables.host_tokens.c.id,
        tables.users.c.role,
        tables.states.c.user_id,
    )
    return site.change(lambda c: [sorted(c.scalars(sa.select(column))) for column in columns])


@pytest.mark.parametrize(("kind", "place"), [("sqlite", "data"), ("pg", "data"), ("sqlite", "new")])
def test_what_was_revoked_after_a_backup_stays_revoked(kind, place, site, store):
    current = site(kind)
    current.change(give_access)
    store(current, "backup", "monday.backup")
    current.sql("DELETE FROM keys WHERE id = 'ana'")
    current.sql("DELETE FROM host_tokens")
    current.sql("UPDATE users SET role = 'readonly' WHERE id = 'ana'")
    current.sql("DELETE FROM states")
    assert "--replace" in refusal(store(current, "restore", "monday.backup"))

    target = current if place == "data" else site(kind, place)
    run = store(target, "restore", "monday.backup", *["--replace"] * (target is current))
    assert "since the backup stay: 3" in run.out
    assert access_in(target) == [["admin"], [], ["admin", "readonly"], ["ana"]]
    if target is current:
        [aside] = current.folder.glob("replaced-*")
        assert access_in(Site(aside, "")) == [["admin"], [], ["admin", "readonly"], []]


@pytest.mark.parametrize("fate", ["damaged", "another gateway's"])
def test_a_restore_says_when_no_store_knows_what_was_revoked(fate, site, store):
    current = site("sqlite")
    current.change(give_access)
    before = access_in(current)
    store(current, "backup", "monday.backup")
    current.sql("DELETE FROM users")
    if fate == "damaged":
        (current.folder / STORE_FILE).write_bytes(b"not a database" * 100)
    assert "works again" in store(current, "restore", "monday.backup", "--replace").out
    assert access_in(current) == before


async def test_a_store_is_not_replaced_under_a_running_replica(site, store):
    current = site("pg")
    current.change(give_access)
    current.sql("DELETE FROM states")
    store(current, "backup", "monday.backup")
    replica = Store(current.backend(), Sealer(KEY))
    await replica.open()
    try:
        assert "Stop every" in refusal(store(current, "restore", "monday.backup", "--replace"))
    finally:
        await replica.close()


def test_a_move_is_all_or_nothing_and_leaves_its_source(site, store):
    source, target = site("sqlite"), site("pg")
    source.change(fill)
    assert "store: ${STORE_URL}" in refusal(store(source, "move"))
    source.sql("UPDATE storage SET key = char(0)")
    assert "Nothing was copied" in refusal(store(target, "move"))
    assert target.tables() == []

    source.sql("UPDATE storage SET key = 'fine'")
    before = (source.folder / STORE_FILE).read_bytes()
    assert "TOOLCRIB_SECRET_KEY" in store(target, "move").out
    assert (source.folder / STORE_FILE).read_bytes() == before
    assert target.contents() == source.contents()
    assert "not empty" in refusal(store(target, "move"))


def test_a_store_from_an_older_version_is_copied_as_it_is(site, store):
    source, target = site("sqlite"), site("pg")
    source.change(lambda connection: migrations.upgrade(connection, "0001"))
    assert store(target, "move").code == 0
    assert {each.change(migrations.current_revision) for each in (source, target)} == {"0001"}


def test_a_store_from_a_newer_version_is_refused_untouched(site, store):
    local, shared, empty = site("sqlite"), site("pg"), site("pg")
    for each in (local, shared):
        each.change(fill)
        each.sql("UPDATE alembic_version SET version_num = '9999'")
    DataDir(local.folder).write("secret.key", KEY)
    before = local.contents(), shared.contents()
    for each, *words in [
        *((each, "backup", "file") for each in (local, shared)),
        *((each, "reseal") for each in (local, shared)),
        (empty, "move"),
        (empty, "restore", str(local.folder / STORE_FILE)),
    ]:
        assert "Upgrade Toolcrib" in refusal(store(each, *words))
    assert (local.contents(), shared.contents()) == before
    assert empty.tables() == [] and not Path("file").exists()


def test_a_mistaken_name_is_explained_and_makes_nothing(site, store, monkeypatch):
    local, shared = site("sqlite"), site("pg")
    monkeypatch.setenv("TOOLCRIB_SECRET_KEY", f"{new_secret_key()},{KEY}")
    Path("notes.txt").write_text("Not a backup at all. " * 50)
    for each, words, said in [
        (local, "backup file", "holds no store"),
        (shared, "backup file", "holds no store"),
        (shared, "backup no/file", "Cannot write no/file"),
        (shared, "reseal", "holds no store"),
        (local, "restore file", "no file"),
        (local, "restore notes.txt", "notes.txt: file is not a database"),
    ]:
        assert said in refusal(store(each, *words.split()))
    assert shared.tables() == [] and not (local.folder / STORE_FILE).exists()


async def test_replicas_are_resealed_only_once_all_seal_with_the_new_key(site, store, monkeypatch):
    shared, new = site("pg"), new_secret_key()
    monkeypatch.setenv("TOOLCRIB_SECRET_KEY", f"{new},{KEY}")
    for keys, said in [(KEY, "another key"), (f"{new},{KEY}", "resealed: 2."), (new, ": 0.")]:
        replica = Store(shared.backend(), Sealer(keys))
        try:
            await replica.open()
            run = await asyncio.to_thread(store, shared, "reseal")
        finally:
            await replica.close()
        assert said in run.out + run.err


def test_a_gateway_serves_its_users_as_before_after_a_move(site, store):
    shared, config = site("pg"), {"plugins": without_built_ins(), "store": ""}
    with LocalGateway(plugins=[PROBE], config=config, data_dir=shared.folder) as gateway:
        key = gateway.add_user("ana", "admin")
        with gateway.client(key) as ana:
            assert data(ana, "probe.tally") == 1
            before = ana.runs.entries()
        assert store(site("sqlite"), "backup", "file").code == 0
        assert "Stop it first" in refusal(store(shared, "move"))
        gateway.kill()
        assert store(shared, "move").code == 0
        gateway.config["store"] = shared.url
        gateway.start()
        with gateway.client(key) as ana:
            assert data(ana, "probe.tally") == 2
            assert ana.runs.entries()[: len(before)] == before
    assert shared.contents()["audit"] != site("sqlite").contents()["audit"]
