"""A worker host's life: load the plugins, serve the gateway, leave nothing behind."""

import asyncio
import contextlib
import logging
import signal
import tempfile
from pathlib import Path

import grpc

from toolcrib._host_settings import HostSettings
from toolcrib_worker._host.children import Children
from toolcrib_worker._host.link import Link
from toolcrib_worker._host.plugins import Plugins

log = logging.getLogger(__name__)

_RECONNECT_SECONDS = 0.5


async def run_host(settings: HostSettings, *, lifeline: int | None = None) -> None:
    """Serve until SIGTERM, or until the other end of the pipe `lifeline` is closed."""
    loop = asyncio.get_running_loop()
    children = Children()
    with tempfile.TemporaryDirectory(prefix="toolcrib-", ignore_cleanup_errors=True) as scratch:
        serving = asyncio.create_task(_serve(settings, Plugins(settings, children, Path(scratch))))

        def stop() -> None:
            if lifeline is not None:
                loop.remove_reader(lifeline)
            if not serving.cancelling():
                serving.cancel()

        for stopper in (signal.SIGTERM, signal.SIGINT):
            loop.add_signal_handler(stopper, stop)
        if lifeline is not None:
            loop.add_reader(lifeline, stop)
        try:
            with contextlib.suppress(asyncio.CancelledError):
                await serving
        finally:
            await children.close()


async def _serve(settings: HostSettings, plugins: Plugins) -> None:
    await plugins.load()
    last_failure = None
    while True:
        try:
            await Link(settings.gateway, settings, plugins).run()
        except grpc.aio.AioRpcError as error:
            if error.details() != last_failure:
                log.warning("No stream to the gateway at %s: %s", settings.gateway, error.details())
            last_failure = error.details()
        await asyncio.sleep(_RECONNECT_SECONDS)
