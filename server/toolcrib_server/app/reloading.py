"""Applying toolcrib.yaml, at the start and again while the gateway runs."""

import asyncio
import logging
from collections.abc import Callable, Mapping

from toolcrib import InvalidRequestError
from toolcrib._protocol.errors import StartupError
from toolcrib_server.app.services import Services
from toolcrib_server.catalog.from_file import FileConfigurations
from toolcrib_server.doors.tls import ListenerTls
from toolcrib_server.settings.model import Settings
from toolcrib_worker._settings.document import Document

log = logging.getLogger(__name__)

Loader = Callable[[], tuple[Settings, Document]]

_LIVE = ("roles", "toolkits", "deferred", "notifications")


class Reloader:
    def __init__(
        self, services: Services, load: Loader, listeners: Mapping[str, ListenerTls | None]
    ) -> None:
        self._services = services
        self._load = load
        self._listeners = listeners
        self._from_file: FileConfigurations | None = None
        self._one_at_a_time = asyncio.Lock()

    async def apply(self, settings: Settings, document: Document) -> None:
        """All of it or, raising `StartupError`, none."""
        services, old = self._services, self._from_file
        remote = services.settings.worker_listen != "off"
        new = FileConfigurations(document, services.hosts, services.pool, services.scopes)
        try:
            await new.load(settings.toolkits, old.found if old else {}, more_hosts=remote)
            await new.check_denials(settings.roles, more_hosts=remote)
            if old:
                new.refuse_broken(old.found)
        except BaseException:
            await new.close(old.found if old else None)
            raise
        self._from_file = new
        services.identities.replace_roles(settings.roles)
        services.views.replace_file(new.found, settings.deferred)
        services.notifier.configure(settings.notifications)
        if old:
            await old.close(new.found)

    async def reload(self) -> list[str]:
        """Returns the sections whose changes take a restart. Raises `InvalidRequestError`."""
        async with self._one_at_a_time:
            try:
                settings, document = await asyncio.to_thread(self._load)
                renewed = {
                    listener: ListenerTls(getattr(settings, section), section)
                    for section, listener in self._listeners.items()
                    if listener and self._can_renew(settings, section)
                }
                await self.apply(settings, document)
            except StartupError as error:
                log.error("The settings were not reloaded: %s", error)
                raise InvalidRequestError(f"Nothing was changed.\n{error}") from None
            for listener, fresh in renewed.items():
                listener.renew(fresh)
            ended = await self._services.pipeline.end_disallowed()
        started = self._services.settings
        left = [
            name
            for name in Settings.model_fields
            if name not in _LIVE
            and getattr(settings, name) != getattr(started, name)
            and not (name in self._listeners and self._can_renew(settings, name))
        ]
        log.info("Reloaded the settings, and ended %d calls that are no longer allowed", ended)
        if left:
            log.warning("These changes take a restart: %s", ", ".join(left))
        return left

    async def close(self) -> None:
        if self._from_file:
            await self._from_file.close()

    def _can_renew(self, settings: Settings, section: str) -> bool:
        """Whether TLS is on, and whether clients need certificates, is settled at the start."""
        old, new = getattr(self._services.settings, section), getattr(settings, section)
        return bool(old and new) and bool(old.client_ca) == bool(new.client_ca)
