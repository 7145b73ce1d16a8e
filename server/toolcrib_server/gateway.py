"""A gateway's life: its parts start in one order, and stop in the opposite one."""

import asyncio
import contextlib
import logging
import os
import signal
from contextlib import AsyncExitStack

from toolcrib._document import Document
from toolcrib._errors import StartupError
from toolcrib._host_settings import HostSettings
from toolcrib._local import ADDRESS_FILE, KEY_FILE
from toolcrib_server.access.redaction import secret_variables
from toolcrib_server.access.users import ADMIN_KEY_VARIABLE, Users, new_key
from toolcrib_server.calls.pipeline import Pipeline
from toolcrib_server.catalog.configure import Configurer
from toolcrib_server.catalog.drafts import Drafts
from toolcrib_server.catalog.from_file import FileConfigurations
from toolcrib_server.catalog.opening import Opener
from toolcrib_server.catalog.scopes import Scopes
from toolcrib_server.catalog.sessions import Sessions
from toolcrib_server.catalog.views import Views
from toolcrib_server.datadir import SECRET_KEY_FILE, STORE_FILE, DataDir
from toolcrib_server.doors.grpc.server import GrpcDoor
from toolcrib_server.doors.http.server import HttpDoor
from toolcrib_server.pool.hosts import Hosts
from toolcrib_server.pool.listener import Listener
from toolcrib_server.pool.local_host import private_socket, run_local_host
from toolcrib_server.pool.pool import Pool
from toolcrib_server.services import Services
from toolcrib_server.settings.model import Address, Settings
from toolcrib_server.store.database import Store
from toolcrib_server.store.engines import backend_for
from toolcrib_server.store.sealing import SECRET_KEY_VARIABLE, Sealer, new_secret_key
from toolcrib_server.tasks import Tasks

log = logging.getLogger(__name__)

_HOST_PATIENCE = 4
"""A host gets this many times one plugin's limit to register, since plugins load a few at once."""


class Gateway:
    def __init__(self, settings: Settings, document: Document, data_dir: DataDir) -> None:
        self._settings = settings
        self._document = document
        self._data_dir = data_dir
        self._exit = AsyncExitStack()

    async def serve(self) -> None:
        """Serve until SIGTERM or SIGINT, and then drain. Raises `StartupError`."""
        async with self._exit:
            running = asyncio.create_task(self._run())
            for stopper in (signal.SIGTERM, signal.SIGINT):
                asyncio.get_running_loop().add_signal_handler(stopper, running.cancel)
            with contextlib.suppress(asyncio.CancelledError):
                await running
            log.info("Stopping")

    async def _run(self) -> None:
        settings = self._settings
        self._exit.enter_context(self._data_dir.locked())
        store = await self._open_store()
        hosts = Hosts()
        pool = await self._start_workers(hosts)
        chores = Tasks()
        services = await self._assemble(store, hosts, pool, chores)

        doors: list[GrpcDoor | HttpDoor] = [GrpcDoor(services, Address.parse(settings.listen))]
        self._exit.push_async_callback(self._close_doors, doors)
        if settings.http != "off":
            doors.append(HttpDoor(services, Address.parse(settings.http)))

        await self._wait_for_plugins(hosts)
        from_file = FileConfigurations(self._document, hosts, pool, services.scopes)
        services.views.from_file = await from_file.load(settings.toolkits, chores)
        for door in doors:
            await door.start()
        self._announce(services, doors)
        await asyncio.Future()

    async def _open_store(self) -> Store:
        sealer = Sealer(self._data_dir.secret(SECRET_KEY_VARIABLE, SECRET_KEY_FILE, new_secret_key))
        store = Store(backend_for(self._settings.store, self._data_dir.path / STORE_FILE), sealer)
        self._exit.push_async_callback(store.close)
        await store.open()
        return store

    async def _start_workers(self, hosts: Hosts) -> Pool:
        granted = [
            value for p in self._settings.plugins for value in secret_variables(p.variables())
        ]
        pool = Pool(hosts, self._settings.limits, granted)
        listener = Listener(hosts, pool)
        socket_path = self._exit.enter_context(private_socket())
        address = f"unix:{socket_path}"
        listener.server.add_insecure_port(address)
        await listener.server.start()
        self._exit.push_async_callback(listener.server.stop, 0)
        host_settings = HostSettings(
            gateway=address,
            token=listener.local_token,
            plugins=self._settings.plugins,
            sandbox=self._settings.sandbox,
            load_timeout=self._settings.limits.worker_start_seconds,
            private=[str(self._data_dir.path), str(self._document.path)],
            owned_folder=str(socket_path.parent),
        )
        local_host = Tasks()
        self._local_host = local_host.start(run_local_host(host_settings, hosts))
        self._exit.push_async_callback(local_host.close)
        self._exit.push_async_callback(pool.close)
        return pool

    async def _assemble(self, store: Store, hosts: Hosts, pool: Pool, chores: Tasks) -> Services:
        limits = self._settings.limits
        users = Users(store)
        await users.set_admin_key(self._data_dir.secret(ADMIN_KEY_VARIABLE, KEY_FILE, new_key))
        scopes = Scopes(store, hosts, chores, limits.configurations_per_scope)
        sessions = Sessions(store, scopes, limits)
        views = Views(hosts, scopes, sessions)
        drafts = Drafts(hosts, pool, scopes)
        chores.repeat(1, sessions.sweep)
        chores.repeat(5, views.sweep)
        self._exit.push_async_callback(sessions.flush)
        self._exit.push_async_callback(chores.close)
        return Services(
            settings=self._settings,
            store=store,
            users=users,
            hosts=hosts,
            pool=pool,
            scopes=scopes,
            views=views,
            sessions=sessions,
            configurer=Configurer(views, drafts, scopes, pool),
            opener=Opener(views, drafts, sessions, limits.configurations_per_scope),
            pipeline=Pipeline(views, pool, limits),
        )

    async def _wait_for_plugins(self, hosts: Hosts) -> None:
        waits = Tasks()
        await asyncio.wait(
            [waits.start(hosts.wait_for_one()), self._local_host],
            timeout=_HOST_PATIENCE * self._settings.limits.worker_start_seconds,
            return_when=asyncio.FIRST_COMPLETED,
        )
        await waits.close()
        if not hosts.attached:
            raise StartupError("The worker host did not start. Its output is above.")

    async def _close_doors(self, doors: list[GrpcDoor | HttpDoor]) -> None:
        await asyncio.gather(*(door.stop(self._settings.limits.drain_seconds) for door in doors))

    def _announce(self, services: Services, doors: list[GrpcDoor | HttpDoor]) -> None:
        grpc_address, *http = (door.address for door in doors)
        self._data_dir.write(ADDRESS_FILE, str(grpc_address.to_dial()))
        from_environment = os.environ.get(ADMIN_KEY_VARIABLE)
        lines = [
            ("gRPC", grpc_address),
            *(("HTTP", f"http://{address.to_dial()}") for address in http),
            ("Key", ADMIN_KEY_VARIABLE if from_environment else self._data_dir.path / KEY_FILE),
            *(("Sandbox", host.sandbox) for host in services.hosts.attached[:1]),
            ("Toolkits", ", ".join(services.hosts.toolkits) or "none"),
        ]
        for label, value in lines:
            print(f"  {label:<9} {value}")
        print("Toolcrib is ready. Try: toolcrib toolkits", flush=True)
