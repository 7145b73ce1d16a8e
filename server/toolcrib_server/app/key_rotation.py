"""`toolcrib store reseal`: changing the key that seals a store."""

import contextlib
import os
from collections.abc import AsyncIterator

from toolcrib import ToolcribError
from toolcrib._protocol.errors import StartupError
from toolcrib_server.datadir import SECRET_KEY_FILE, STORE_FILE, DataDir
from toolcrib_server.settings.model import Settings
from toolcrib_server.store.database import Store
from toolcrib_server.store.engines import backend_for
from toolcrib_server.store.resealing import Tally, reseal
from toolcrib_server.store.sealing import SECRET_KEY_VARIABLE, Sealer, new_secret_key


async def rotate_key(settings: Settings, folder: DataDir) -> str:
    """Seal everything with a new key, and say what was done. Raises `ToolcribError`."""
    if not settings.store:
        folder.existing_store()
    keys = os.environ.get(SECRET_KEY_VARIABLE, "").strip()
    if keys and settings.store:  # Replicas that have both keys can go on serving.
        return await _rotate_variable(settings, folder, keys)
    with folder.locked(remedy="Stop it first."):
        if keys:
            return await _rotate_variable(settings, folder, keys)
        return await _rotate_file(settings, folder)


async def _rotate_variable(settings: Settings, folder: DataDir, keys: str) -> str:
    if "," not in keys:
        raise StartupError(
            f"{SECRET_KEY_VARIABLE} holds one key. Put a new one in front, as NEW,OLD. "
            "Make it with: openssl rand -base64 32"
        )
    async with _opened(settings, folder, keys) as store:
        done = _describe(await reseal(store))
    return f"{done} {SECRET_KEY_VARIABLE} now needs only its first key."


async def _rotate_file(settings: Settings, folder: DataDir) -> str:
    if not (old := folder.read(SECRET_KEY_FILE)):
        raise StartupError(
            f"{folder.path} has no {SECRET_KEY_FILE}. Set {SECRET_KEY_VARIABLE} to NEW,OLD."
        )
    new = new_secret_key()
    async with _opened(settings, folder, f"{new},{old}") as store:
        # Whenever this is cut short, the file holds every key that the store needs.
        folder.write(SECRET_KEY_FILE, f"{new},{old}")
        done = _describe(await reseal(store))
    folder.write(SECRET_KEY_FILE, new)
    return f"{done} The new key is in {folder.path / SECRET_KEY_FILE}."


@contextlib.asynccontextmanager
async def _opened(settings: Settings, folder: DataDir, keys: str) -> AsyncIterator[Store]:
    store = Store(backend_for(settings.store, folder.path / STORE_FILE), Sealer(keys))
    try:
        await store.open(create=False)
        if await store.shared_with_another_key():
            raise StartupError(
                "A running gateway seals with another key, so nothing was changed. Stop every "
                f"replica, or restart each with {SECRET_KEY_VARIABLE} set to NEW,OLD."
            )
        yield store
    finally:
        await store.close()


def _describe(tally: Tally) -> str:
    """Raises `ToolcribError` unless the old keys are done with."""
    done = f"Values resealed: {tally.resealed.total():,}."
    if tally.unreadable:
        where = ", ".join(f"{count:,} in {name}" for name, count in tally.unreadable.items())
        raise ToolcribError(
            f"{done} No key opens {where}, so keep the old keys. Add the key that sealed those "
            "values, or delete them if they are damaged, and run this again."
        )
    return done
