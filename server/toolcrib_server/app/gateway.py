"""A gateway's life: its parts start in one order, and stop in the opposite one."""

import asyncio
import contextlib
import logging
import os
import signal
import sys
from collections.abc import Callable
from contextlib import AsyncExitStack
from functools import partial
from pathlib import Path

from toolcrib import InvalidRequestError
from toolcrib._process.local import HOMES_FOLDER, KEY_FILE
from toolcrib._process.tls import SCHEME
from toolcrib._protocol.errors import StartupError
from toolcrib_server.access.host_tokens import HostTokens
from toolcrib_server.access.keys import new_key
from toolcrib_server.access.users import ADMIN_KEY_VARIABLE
from toolcrib_server.app.reloading import Loader, Reloader
from toolcrib_server.app.services import Services
from toolcrib_server.audit.log import AuditLog
from toolcrib_server.datadir import SECRET_KEY_FILE, STORE_FILE, DataDir
from toolcrib_server.doors.binding import bind_grpc
from toolcrib_server.doors.console.sign_ins import SignIns
from toolcrib_server.doors.grpc.server import GrpcDoor
from toolcrib_server.doors.tls import ListenerTls
from toolcrib_server.doors.web import HttpDoor
from toolcrib_server.identity.redaction import secret_variables
from toolcrib_server.pool.hosts import Hosts
from toolcrib_server.pool.listener import Listener
from toolcrib_server.pool.local_host import private_socket, run_local_host
from toolcrib_server.pool.pool import Pool
from toolcrib_server.settings.model import Address, Settings
from toolcrib_server.store.database import Store
from toolcrib_server.store.engines import backend_for
from toolcrib_server.store.sealing import SECRET_KEY_VARIABLE, Sealer, new_secret_key
from toolcrib_server.tasks import Tasks
from toolcrib_server.telemetry.exporting import exporting_traces
from toolcrib_worker._settings.document import Document
from toolcrib_worker._settings.host import HostSettings
from toolcrib_worker._settings.memory import return_free_memory, settle_heap

log = logging.getLogger(__name__)

Door = GrpcDoor | HttpDoor

_HOST_WAIT_FACTOR = 4
"""A host gets this many times one plugin's limit to register, since plugins load a few at once."""

_RETURN_SECONDS = 3
"""How long a gateway with no local host waits for a remote one before it opens without toolkits."""


class Gateway:
    def __init__(
        self,
        settings: Settings,
        document: Document,
        load: Loader,
        data_dir: DataDir,
        *,
        reload: bool = False,
        any_port: bool = False,
    ) -> None:
        self._any_port = any_port
        self._reload = reload
        self._load = load
        self._settings = settings
        self._document = document
        self._data_dir = data_dir
        self._exit = AsyncExitStack()
        self._hurry = asyncio.Event()
        self._local_host: asyncio.Task[None] | None = None
        self._worker_address: Address | None = None
        self._tls = ListenerTls(settings.tls, "tls") if settings.tls else None
        self._worker_tls = (
            ListenerTls(settings.worker_tls, "worker_tls") if settings.worker_tls else None
        )

    async def serve(self) -> None:
        """Serve until SIGTERM or SIGINT, and then drain. Raises `StartupError`."""
        async with self._exit:
            running = asyncio.create_task(self._run())

            def stop() -> None:
                if running.cancelling():
                    self._hurry.set()
                running.cancel()

            for stopper in (signal.SIGTERM, signal.SIGINT):
                asyncio.get_running_loop().add_signal_handler(stopper, stop)
            with contextlib.suppress(asyncio.CancelledError):
                await running
            log.info("Stopping")

    async def _run(self) -> None:
        settings = self._settings
        self._exit.enter_context(self._data_dir.locked(as_gateway=True))
        store = await self._open_store()
        hosts = Hosts()
        tokens = HostTokens(store, hosts.expel, remote=settings.worker_listen != "off")
        audit = AuditLog(store)
        pool = await self._start_workers(hosts, tokens, audit, store.id)
        chores = Tasks()
        services = Services(settings, store, hosts, tokens, pool, audit, chores)
        services.pipeline.tracer = await self._exit.enter_async_context(exporting_traces())
        admin_key = self._data_dir.secret(ADMIN_KEY_VARIABLE, KEY_FILE, new_key)
        await services.users.set_admin_key(admin_key)
        await self._exit.enter_async_context(services.running())

        sockets = self._exit.enter_context(self._data_dir.socket_folder()) if self._tls else None
        doors = [self._bind(GrpcDoor, services, settings.listen)]
        self._exit.push_async_callback(self._close_doors, doors)
        link_code = ""
        if settings.http != "off":
            sign_ins = SignIns(store, services.identities, admin_key)
            http = partial(HttpDoor, sign_ins=sign_ins, grpc_port=doors[0].address.port)
            doors.append(self._bind(http, services, settings.http))
            if sys.stdout.isatty():  # Anything else may be a log.
                link_code = await sign_ins.new_link_code()
        # The certificate is seldom for loopback, and local commands have none of their own.
        paths = [sockets / name for name in ("grpc", "http")[: len(doors)]] if sockets else []
        for door, path in zip(doors, paths, strict=False):
            door.also_listen(path)

        await self._wait_for_plugins(hosts, tokens)
        reloader = Reloader(
            services, self._load, {"tls": self._tls, "worker_tls": self._worker_tls}
        )
        self._exit.push_async_callback(reloader.close)
        await reloader.apply(settings, self._document)
        services.reload = reloader.reload
        self._reload_on_hangup(services, chores)
        for door in doors:
            await door.start()
        self._exit.push_async_callback(self._turn_unready, services)
        return_free_memory()
        settle_heap()
        self._announce(services, doors, paths, link_code)
        await asyncio.Future()

    def _reload_on_hangup(self, services: Services, chores: Tasks) -> None:
        had_terminal = sys.stdout.isatty()

        async def reload() -> None:
            with contextlib.suppress(InvalidRequestError):  # It has been logged.
                await services.reload()
                services.audit.note(None, "admin", "settings", detail="reloaded on SIGHUP")

        def hung_up() -> None:
            if had_terminal and not sys.stdout.isatty():  # Its terminal was closed.
                signal.raise_signal(signal.SIGTERM)
            else:
                chores.start(reload())

        asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, hung_up)

    def _bind(self, door: Callable[..., Door], services: Services, listen: str) -> Door:
        address = Address.parse(listen)
        try:
            return door(services.api, address, self._tls)
        except StartupError:
            if not self._any_port:
                raise
        bound = door(services.api, address._replace(port=0), self._tls)
        log.warning("Cannot listen on %s. Using %s instead.", address, bound.address)
        return bound

    def _require_shared_keys(self) -> None:
        """A key that one replica made up would be unknown to the others, and lost with its disk."""
        files = {SECRET_KEY_VARIABLE: SECRET_KEY_FILE, ADMIN_KEY_VARIABLE: KEY_FILE}
        if unset := [name for name, file in files.items() if not self._data_dir.given(name, file)]:
            raise StartupError(
                f"With `store`, set {' and '.join(unset)}, alike on every replica. "
                "For a new store, make each key with: openssl rand -base64 32"
            )

    async def _open_store(self) -> Store:
        if self._settings.store:
            self._require_shared_keys()
        sealer = Sealer(self._data_dir.secret(SECRET_KEY_VARIABLE, SECRET_KEY_FILE, new_secret_key))
        store = Store(backend_for(self._settings.store, self._data_dir.path / STORE_FILE), sealer)
        self._exit.push_async_callback(store.close)
        await store.open()
        return store

    async def _start_workers(
        self, hosts: Hosts, tokens: HostTokens, audit: AuditLog, store_id: str
    ) -> Pool:
        settings = self._settings
        granted = [value for p in settings.plugins for value in secret_variables(p.variables())]
        pool = Pool(hosts, settings.limits, audit, store_id, granted)
        server = Listener(hosts, pool, tokens).server
        if settings.worker_listen != "off":
            address = Address.parse(settings.worker_listen)
            self._worker_address = bind_grpc(server, address, "worker_listen", self._worker_tls)
        socket_path = self._exit.enter_context(private_socket()) if settings.local_host else None
        if socket_path:
            server.add_insecure_port(f"unix:{socket_path}")
        await server.start()
        self._exit.push_async_callback(server.stop, 0)
        if socket_path:
            self._start_local_host(hosts, tokens.local, socket_path)
        self._exit.push_async_callback(pool.close)
        return pool

    def _start_local_host(self, hosts: Hosts, token: str, socket_path: Path) -> None:
        key_files = [each.key for each in (self._settings.tls, self._settings.worker_tls) if each]
        host_settings = HostSettings(
            gateways=[f"unix:{socket_path}"],
            drain_seconds=self._settings.limits.drain_seconds,
            token=token,
            plugins=self._settings.plugins,
            sandbox=self._settings.sandbox,
            log_format=self._settings.log_format,
            load_timeout=self._settings.limits.worker_start_seconds,
            homes=str(self._data_dir.path / HOMES_FOLDER),
            private=[
                str(self._data_dir.path),
                str(self._document.path),
                *key_files,
                *map(str, self._document.secret_files),
            ],
            watch=self._reload,
            owned_folder=str(socket_path.parent),
        )
        owner = Tasks()
        self._local_host = owner.start(run_local_host(host_settings, hosts))
        self._exit.push_async_callback(owner.close)

    async def _wait_for_plugins(self, hosts: Hosts, tokens: HostTokens) -> None:
        if self._local_host is None:
            if await tokens.any_remote():
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(hosts.wait_for(local=False), _RETURN_SECONDS)
            return
        waits = Tasks()
        try:
            await asyncio.wait(
                [waits.start(hosts.wait_for(local=True)), self._local_host],
                timeout=_HOST_WAIT_FACTOR * self._settings.limits.worker_start_seconds,
                return_when=asyncio.FIRST_COMPLETED,
            )
        finally:
            await waits.close()
        if not hosts.local_ever_attached:
            raise StartupError("The worker host did not start. Its output is above.")

    async def _turn_unready(self, services: Services) -> None:
        """Serve on until a balancer has noticed, or until a second signal."""
        services.readiness.stopping = True
        if seconds := self._settings.limits.unready_seconds:
            log.info("Not ready. Serving for %g s more, or until another signal.", seconds)
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._hurry.wait(), seconds)

    async def _close_doors(self, doors: list[Door]) -> None:
        await asyncio.gather(*(door.stop(self._settings.limits.drain_seconds) for door in doors))

    def _announce(
        self, services: Services, doors: list[Door], sockets: list[Path], link_code: str
    ) -> None:
        grpc_address, *http = (door.address for door in doors)
        http_url = f"{SCHEME if self._tls else 'http://'}{http[0].to_dial()}" if http else None
        # Withdrawn before the drain, so that nobody new is sent to a closed door.
        self._exit.callback(self._data_dir.withdraw_addresses)
        if sockets:
            self._data_dir.publish_addresses(*(f"unix:{path}" for path in sockets))
        else:
            self._data_dir.publish_addresses(str(grpc_address.to_dial()), http_url)
        hosts_at = (
            self._worker_address and f"{SCHEME if self._worker_tls else ''}{self._worker_address}"
        )
        from_environment = os.environ.get(ADMIN_KEY_VARIABLE)
        console = f"{(self._settings.public_url or http_url or '').rstrip('/')}/"
        if link_code:  # After "#", so that it is in no request that a proxy logs.
            console += f"#sign-in={link_code}"
        lines = [
            ("gRPC", f"{SCHEME if self._tls else ''}{grpc_address}"),
            *(("HTTP", url) for url in [http_url] if url),
            *([("Console", console)] if http_url else []),
            *(("Hosts", address) for address in [hosts_at] if address),
            ("Key", ADMIN_KEY_VARIABLE if from_environment else self._data_dir.path / KEY_FILE),
            *(("Sandbox", host.sandbox) for host in services.hosts.attached if host.rights.local),
            ("Toolkits", ", ".join(services.hosts.toolkits) or "none"),
        ]
        for label, value in lines:
            print(f"  {label:<9} {value}")
        print("Toolcrib is ready. Try: toolcrib toolkits", flush=True)
