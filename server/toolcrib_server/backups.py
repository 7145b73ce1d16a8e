"""`toolcrib store backup`, `restore` and `move`. A backup is a SQLite store in one file."""

import contextlib
import os
import sqlite3
import tempfile
from pathlib import Path

import sqlalchemy as sa

from toolcrib._errors import StartupError
from toolcrib._local import KEY_FILE
from toolcrib_server.access.users import ADMIN_KEY_VARIABLE
from toolcrib_server.datadir import SECRET_KEY_FILE, STORE_FILE, DataDir, sync_folder
from toolcrib_server.settings.model import Settings
from toolcrib_server.store.copying import copy_store
from toolcrib_server.store.engines import Backend, Postgres, Sqlite, cause_of
from toolcrib_server.store.sealing import SECRET_KEY_VARIABLE


def back_up(settings: Settings, folder: DataDir, file: Path) -> str:
    """Each of these says what it did, or raises `StartupError`."""
    if os.path.lexists(file):
        raise StartupError(f"{file} exists. Choose another name, or remove it.")
    source = Postgres(settings.store) if settings.store else _stored_in(folder)
    rows = _copy_to_file(source, file)
    in_file = not os.environ.get(SECRET_KEY_VARIABLE) and (folder.path / SECRET_KEY_FILE).exists()
    key = folder.path / SECRET_KEY_FILE if in_file else SECRET_KEY_VARIABLE
    return (
        f"Backed up {rows:,} rows to {file}.\n"
        f"Restoring it also takes the sealing key, which is not in the file: keep {key} too."
    )


def restore(settings: Settings, folder: DataDir, file: Path) -> str:
    if not file.is_file():
        raise StartupError(f"There is no file {file}. Name one from `toolcrib store backup`.")
    source = Sqlite(file, read_only=True)
    if settings.store:
        rows = _copy(source, Postgres(settings.store))
    else:
        with folder.locked(remedy="Stop it first."):
            # A journal that was left behind would be applied to the restored store.
            if there := sorted(folder.path.glob(f"{STORE_FILE}*")):
                raise StartupError(
                    f"{folder.path} holds a store, which was left untouched. Move "
                    f"{', '.join(each.name for each in there)} away, or use another --data-dir."
                )
            rows = _copy_to_file(source, folder.path / STORE_FILE)
    return (
        f"Restored {rows:,} rows.\nStart the gateway with the sealing key from the time of the "
        f"backup, in {SECRET_KEY_VARIABLE} or {folder.path / SECRET_KEY_FILE}."
    )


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


def _copy(source: Backend, target: Backend) -> int:
    try:
        return copy_store(source, target)
    except sa.exc.DBAPIError as error:
        from_sqlite = isinstance(error.orig, sqlite3.Error)
        failed = [each.name for each in (source, target) if isinstance(each, Sqlite) == from_sqlite]
        raise StartupError(f"Nothing was copied. {failed[0]}: {cause_of(error)}") from None
    finally:
        source.engine.dispose()
        target.engine.dispose()


def _copy_to_file(source: Backend, file: Path) -> int:
    """The file appears whole or not at all."""
    try:
        with tempfile.TemporaryDirectory(prefix=".toolcrib-", dir=file.parent) as scratch:
            rows = _copy(source, Sqlite(draft := Path(scratch, file.name)))
            # So that it can be read where no journal can be made beside it.
            with contextlib.closing(sqlite3.connect(draft)) as connection:
                connection.execute("PRAGMA journal_mode=DELETE")
            draft.rename(file)
        sync_folder(file.parent)
    except OSError as error:
        raise StartupError(f"Cannot write {file}: {error.strerror}.") from None
    return rows
