"""Draining, on every replica, the workers of a configuration that has changed or gone.

One that stayed would keep a removed secret in use, and after a refresh would report its old tools
as the configuration's.
"""

import contextlib
import secrets

from toolcrib import UnavailableError
from toolcrib_server.catalog.configuration import Configuration
from toolcrib_server.pool.pool import Pool
from toolcrib_server.pool.spec import WorkerSpec
from toolcrib_server.store.database import Store

RETIRED_TOPIC = "retired"


class Retirer:
    def __init__(self, store: Store, pool: Pool) -> None:
        self._store = store
        self._pool = pool
        self._id = secrets.token_hex(8)
        store.changes.listen(RETIRED_TOPIC, self._heard)

    async def retire(self, old: Configuration, *, but: WorkerSpec | None = None) -> None:
        """An operator's configuration may have a worker for each caller, and all of them go."""
        digest = self._digest(old.home, old.settings_json)
        self._drain(old.user_id, old.toolkit, digest, but)
        key = f"{self._id}/{old.user_id}/{old.toolkit}/{digest}"
        with contextlib.suppress(UnavailableError):  # The others' workers then end when idle.
            await self._store.write(lambda t: t.changed(RETIRED_TOPIC, key), durable=False)

    def _heard(self, key: str) -> None:
        sender, user_id, toolkit, digest = key.split("/")
        if sender != self._id:
            self._drain(user_id, toolkit, digest)

    def _drain(
        self, user_id: str, toolkit: str, digest: str, but: WorkerSpec | None = None
    ) -> None:
        for slot in list(self._pool.slots):
            spec = slot.spec
            alike = spec.toolkit == toolkit and user_id in ("", spec.owner_id)
            if alike and spec != but and self._digest(spec.home, spec.settings_json) == digest:
                self._pool.retire(slot)

    def _digest(self, home: str, settings_json: str) -> str:
        return self._store.sealer.fingerprint(f"{home}\n{settings_json}".encode())
