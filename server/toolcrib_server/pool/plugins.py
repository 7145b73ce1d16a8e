"""What an admin sees of plugins, and has hosts do with them."""

import asyncio

from toolcrib import NotFoundError, PluginInfo, UnavailableError
from toolcrib._formats.suggest import did_you_mean, quote
from toolcrib_server.identity.caller import Caller, require_admin
from toolcrib_server.pool.hosts import Hosts

_RELOAD_SECONDS = 240


def list_plugins(caller: Caller, hosts: Hosts) -> list[PluginInfo]:
    require_admin(caller, "list plugins")
    found = [(plugin, host) for host in hosts.attached for plugin in host.plugins]
    return [
        PluginInfo(
            name=plugin.name,
            version=plugin.version,
            origin=plugin.origin,
            host=host.name,
            toolkits=[name for name, offer in host.offers.items() if offer.plugin == plugin.name]
            if not plugin.error
            else [],
            error=(plugin.error or plugin.reload_error)[:4000],
        )
        for plugin, host in sorted(found, key=lambda pair: (pair[0].order, pair[0].name))
    ]


async def reload_plugins(caller: Caller, hosts: Hosts, name: str) -> list[PluginInfo]:
    require_admin(caller, "reload plugins")
    known = [plugin.name for plugin in list_plugins(caller, hosts)]
    if name and name not in known:
        hint = did_you_mean(name, known) or " Reload all to find one that was just installed."
        raise NotFoundError(f"No plugin {quote(name)}.{hint}")
    try:
        async with asyncio.timeout(_RELOAD_SECONDS):
            await asyncio.gather(*(host.reload(name) for host in hosts.attached))
    except TimeoutError:
        raise UnavailableError("A worker host has not finished loading. See its log.") from None
    return [plugin for plugin in list_plugins(caller, hosts) if name in ("", plugin.name)]
