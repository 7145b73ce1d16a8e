"""`toolcrib store backup`, `restore` and `move`. A backup is a SQLite store in one file."""

import contextlib
import os
import sqlite3
import tempfile
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import TypeVar

import sqlalchemy as sa

from toolcrib._process.local import KEY_FILE
from toolcrib._protocol.errors import StartupError
from toolcrib_server.access.users import ADMIN_KEY_VARIABLE
from toolcrib_server.datadir import SECRET_KEY_FILE, STORE_FILE, DataDir, sync_folder
from toolcrib_server.settings.model import Settings
from toolcrib_server.store import migrations, tables
from toolcrib_server.store.copying import Step, copy_store
from toolcrib_server.store.engines import Backend, Postgres, Sqlite, cause_of
from toolcrib_server.store.revocations import CurrentAccess
from toolcrib_server.store.sealing import SECRET_KEY_VARIABLE

T = TypeVar("T")

_ORIGIN = sa.Table("backup_origin", sa.MetaData(), sa.Column("path", sa.Text))
"""In a backup: the SQLite store that it was taken from, which knows what was revoked since."""

_RUNNING_REPLICAS = sa.text(
    "SELECT count(*) FROM pg_stat_activity "
    "WHERE datname = current_database() AND query = 'LISTEN toolcrib'"
)


def back_up(settings: Settings, folder: DataDir, file: Path) -> str:
    """Each of these says what it did, or raises `StartupError`."""
    if os.path.lexists(file):
        raise StartupError(f"{file} exists. Choose another name, or remove it.")
    source = Postgres(settings.store) if settings.store else _stored_in(folder)
    origin = "" if settings.store else source.name
    rows = _copy_to_file(source, file, partial(_note_origin, origin))
    in_file = not os.environ.get(SECRET_KEY_VARIABLE) and (folder.path / SECRET_KEY_FILE).exists()
    key = folder.path / SECRET_KEY_FILE if in_file else SECRET_KEY_VARIABLE
    return (
        f"Backed up {rows:,} rows to {file}.\n"
        f"Restoring it also takes the sealing key, which is not in the file: keep {key} too."
    )


def restore(settings: Settings, folder: DataDir, file: Path, *, replace: bool = False) -> str:
    if not file.is_file():
        raise StartupError(f"There is no file {file}. Name one from `toolcrib store backup`.")
    job = _Restore(file, folder, replace)
    with folder.locked(remedy="Stop it first."):
        rows = job.into_postgres(settings.store) if settings.store else job.into_folder()
    lines = [f"Restored {rows:,} rows."]
    if job.aside.exists():
        lines.append(f"The store that it replaced is in {job.aside}.")
    if job.kept_revoked is None:
        lines.append(
            "No current store of this gateway could be read, so any key or host token that was "
            "revoked after the backup works again. See `toolcrib users keys` and `toolcrib hosts`."
        )
    else:
        lines.append(f"Revocations and decisions since the backup stay: {job.kept_revoked:,}.")
    lines.append(
        "Start the gateway with the sealing key from the time of the backup, in "
        f"{SECRET_KEY_VARIABLE} or {folder.path / SECRET_KEY_FILE}."
    )
    return "\n".join(lines)


class _Restore:
    def __init__(self, file: Path, folder: DataDir, replace: bool) -> None:
        self._source = Sqlite(file, read_only=True)
        self._store_file = folder.path / STORE_FILE
        self._replace = replace
        self._current: list[CurrentAccess] = []
        """Of each store that the backup may have come from, the likeliest first."""
        self.aside = folder.path / f"replaced-{datetime.now(UTC):%Y%m%dT%H%M%S.%fZ}"
        self.kept_revoked: int | None = None

    def into_folder(self) -> int:
        # A journal that was left behind would be applied to the restored store.
        pattern = f"{STORE_FILE}*"
        if not self._replace and any(self._store_file.parent.glob(pattern)):
            raise StartupError(
                f"{self._store_file.parent} holds a store, which was left untouched. Add --replace "
                "to set it aside and keep its revocations, or use another --data-dir."
            )

        def set_aside() -> None:
            for old in sorted(self._store_file.parent.glob(pattern)):
                self.aside.mkdir(0o700, exist_ok=True)
                old.rename(self.aside / old.name)

        return _copy_to_file(self._source, self._store_file, self._keep_revocations, set_aside)

    def into_postgres(self, url: str) -> int:
        def set_aside(connection: sa.Connection) -> None:
            if not (self._replace and migrations.known_revision(connection)):
                return
            if connection.scalar(_RUNNING_REPLICAS):
                raise StartupError("A gateway uses the `store` database. Stop every replica first.")
            self._current.append(CurrentAccess.read(connection))
            self.aside.mkdir(0o700)
            _copy_to_file(Postgres(url), self.aside / STORE_FILE)
            tables.metadata.drop_all(connection)
            sa.Table(migrations.VERSION_TABLE, sa.MetaData()).drop(connection)

        return _copy(self._source, Postgres(url), first=set_aside, last=self._keep_revocations)

    def _keep_revocations(self, restored: sa.Connection) -> None:
        origin = _read(self._source, lambda connection: connection.scalar(_ORIGIN.select()))
        for path in filter(None, [self._store_file, origin and Path(origin)]):
            if current := _read(Sqlite(path, read_only=True), CurrentAccess.read):
                self._current.append(current)
        counts = (current.apply(restored) for current in self._current)
        self.kept_revoked = next((count for count in counts if count is not None), None)


def _note_origin(path: str, backup: sa.Connection) -> None:
    _ORIGIN.create(backup)
    backup.execute(_ORIGIN.insert(), {"path": path})


def _read(store: Sqlite, read: Callable[[sa.Connection], T]) -> T | None:
    """None if the file is missing or damaged, which is often why a backup is restored."""
    try:
        with store.engine.connect() as connection:
            store.snapshot(connection)
            return read(connection)
    except sa.exc.DBAPIError:
        return None
    finally:
        store.engine.dispose()


def move(settings: Settings, folder: DataDir) -> str:
    if not settings.store:
        raise StartupError(
            "Name the PostgreSQL database in toolcrib.yaml first, as `store: ${STORE_URL}`."
        )
    source, target = _stored_in(folder), Postgres(settings.store)
    with folder.locked(remedy="Stop it first, or what it writes meanwhile is lost."):
        rows = _copy(source, target)
    return (
        f"Copied {rows:,} rows to PostgreSQL. {source.name} is unchanged.\n"
        f"Give every replica this gateway's keys: {SECRET_KEY_FILE} as {SECRET_KEY_VARIABLE}, "
        f"and {KEY_FILE} as {ADMIN_KEY_VARIABLE}."
    )


def _stored_in(folder: DataDir) -> Sqlite:
    return Sqlite(folder.existing_store(), read_only=True)


def _copy(source: Backend, target: Backend, **steps: Step | None) -> int:
    try:
        return copy_store(source, target, **steps)
    except sa.exc.DBAPIError as error:
        from_sqlite = isinstance(error.orig, sqlite3.Error)
        failed = [each.name for each in (source, target) if isinstance(each, Sqlite) == from_sqlite]
        raise StartupError(f"Nothing was copied. {failed[0]}: {cause_of(error)}") from None
    finally:
        source.engine.dispose()
        target.engine.dispose()


def _copy_to_file(
    source: Backend,
    file: Path,
    last: Step | None = None,
    make_way: Callable[[], None] | None = None,
) -> int:
    """The file appears whole or not at all."""
    try:
        with tempfile.TemporaryDirectory(prefix=".toolcrib-", dir=file.parent) as scratch:
            rows = _copy(source, Sqlite(draft := Path(scratch, file.name)), last=last)
            # So that it can be read where no journal can be made beside it.
            with contextlib.closing(sqlite3.connect(draft)) as connection:
                connection.execute("PRAGMA journal_mode=DELETE")
            if make_way:
                make_way()
            draft.rename(file)
        sync_folder(file.parent)
    except OSError as error:
        raise StartupError(f"Cannot write {file}: {error.strerror}.") from None
    return rows
