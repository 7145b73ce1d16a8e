"""A worker host's life: load the plugins, serve the gateway, leave nothing behind."""

import asyncio
import contextlib
import logging
import signal
from collections.abc import Sequence
from pathlib import Path

import grpc

from toolcrib._host_settings import HostSettings
from toolcrib_worker._host.link import Link
from toolcrib_worker._host.plugins import Plugins
from toolcrib_worker._host.site import Site
from toolcrib_worker._host.watching import changes
from toolcrib_worker._sandbox.support import Support

log = logging.getLogger(__name__)

_RECONNECT_SECONDS = 0.5


async def serve_host(
    settings: HostSettings, sandbox: Support, scratch: Path, lifelines: Sequence[int]
) -> None:
    """Serve until SIGTERM, or until the other end of one of the pipes `lifelines` is closed."""
    loop = asyncio.get_running_loop()
    site = Site(settings, sandbox, scratch)
    serving = asyncio.create_task(_serve(site))

    def stop() -> None:
        for lifeline in lifelines:
            loop.remove_reader(lifeline)
        if not serving.cancelling():
            serving.cancel()

    for stopper in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        loop.add_signal_handler(stopper, stop)
    for lifeline in lifelines:
        loop.add_reader(lifeline, stop)
    try:
        with contextlib.suppress(asyncio.CancelledError):
            await serving
    finally:
        await site.children.close()


async def _serve(site: Site) -> None:
    plugins = Plugins(site)
    await plugins.load()
    links: set[Link] = set()
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(_stay_linked(site.settings.gateway, site, plugins, links))
        if site.settings.watch:
            tasks.create_task(_reload_on_change(plugins, links))


async def _stay_linked(address: str, site: Site, plugins: Plugins, links: set[Link]) -> None:
    last_failure = None
    while True:
        links.add(link := Link(address, site, plugins))
        try:
            await link.run()
            last_failure = None
        except grpc.aio.AioRpcError as error:
            if error.details() != last_failure:
                log.warning("No stream to the gateway at %s: %s", address, error.details())
            last_failure = error.details()
        finally:
            links.remove(link)
        await asyncio.sleep(_RECONNECT_SECONDS)


async def _reload_on_change(plugins: Plugins, links: set[Link]) -> None:
    async for names in changes(plugins):
        log.info("Loading again: %s", ", ".join(names))
        await plugins.load(names)
        for link in links:
            link.register()
