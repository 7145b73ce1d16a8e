"""A worker host's life: load the plugins, serve the gateway, leave nothing behind."""

import asyncio
import contextlib
import logging
import signal
from collections.abc import Sequence
from pathlib import Path

from toolcrib._protocol.errors import StartupError
from toolcrib_worker._host.link import Link
from toolcrib_worker._host.links import Links
from toolcrib_worker._host.plugins import Plugins
from toolcrib_worker._host.resources import HostResources
from toolcrib_worker._host.watcher import changes
from toolcrib_worker._sandbox.support import Support
from toolcrib_worker._settings.host import HOST_TOKEN_VARIABLE, HostSettings
from toolcrib_worker._settings.memory import return_free_memory

log = logging.getLogger(__name__)


async def serve_host(
    settings: HostSettings, sandbox: Support, scratch: Path, lifelines: Sequence[int]
) -> None:
    """Serve until SIGTERM, and then drain.

    It stops at once if the other end of one of the pipes `lifelines` is closed.
    Raises `StartupError` once no gateway takes its token.
    """
    loop = asyncio.get_running_loop()
    resources = HostResources(settings, sandbox, scratch)
    stopping = asyncio.Event()
    serving = asyncio.create_task(_serve(resources, stopping))

    def stop() -> None:
        for lifeline in lifelines:
            loop.remove_reader(lifeline)
        if not serving.cancelling():
            serving.cancel()

    # A second signal hurries nothing: one that is sent to the reaper's group arrives twice.
    for stopper in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        loop.add_signal_handler(stopper, stopping.set)
    for lifeline in lifelines:
        loop.add_reader(lifeline, stop)
    try:
        with contextlib.suppress(asyncio.CancelledError):
            await serving
    finally:
        await resources.children.close()


async def _serve(resources: HostResources, stopping: asyncio.Event) -> None:
    plugins = Plugins(resources)
    links: Links = Links(
        resources.settings.gateways,
        lambda replica: Link(replica, resources, plugins, links.register),
        on_refused=stopping.set,
    )
    async with asyncio.TaskGroup() as tasks:
        working = tasks.create_task(_work(resources, plugins, links))
        await stopping.wait()
        if not links.refusal:
            await _drain(links, resources.settings.drain_seconds)
        working.cancel()
    if links.refusal:
        raise StartupError(
            f"No gateway takes this host's token. {links.refusal} "
            f"Start the host again with a valid one in {HOST_TOKEN_VARIABLE}."
        )


async def _drain(links: Links, seconds: float) -> None:
    log.info("Draining, for up to %g s", seconds)
    try:
        await asyncio.wait_for(links.drain(), seconds)
    except TimeoutError:
        log.warning("Calls that still run after %g s (--drain-seconds) are cut short", seconds)


async def _work(resources: HostResources, plugins: Plugins, links: Links) -> None:
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(resources.bounds.run())
        await plugins.load()
        return_free_memory()
        tasks.create_task(links.run())
        if resources.settings.watch:
            tasks.create_task(_reload_on_change(plugins, links))


async def _reload_on_change(plugins: Plugins, links: Links) -> None:
    async for names in changes(plugins):
        log.info("Loading again: %s", ", ".join(names))
        await plugins.reload(names)
        links.register()
