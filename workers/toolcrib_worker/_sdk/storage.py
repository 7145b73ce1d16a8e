"""`ctx.storage`."""

from typing import Any

from toolcrib._formats import json_text
from toolcrib_worker._sdk.link import CallLink
from toolcrib_worker._sdk.output import to_json


class Storage:
    """Durable JSON values, private to the calling user and the configuration's name.

    A key has up to 512 bytes and a value up to 1 MiB. Past a limit, `set` raises `ToolError`.
    """

    def __init__(self, link: CallLink) -> None:
        self._link = link

    async def get(self, key: str, default: Any = None) -> Any:
        text = await self._ask("get", key=key)
        return default if text is None else json_text.loads(text)

    async def set(self, key: str, value: Any) -> None:
        await self._ask("set", key=key, value_json=to_json(value))

    async def delete(self, key: str) -> bool:
        """Returns whether the key was there."""
        return bool(await self._ask("delete", key=key))

    async def keys(self, prefix: str = "") -> list[str]:
        """In sorted order."""
        return list(await self._ask("keys", prefix=prefix))

    async def _ask(self, method: str, **params: str) -> Any:
        return await self._link.ask(f"storage.{method}", json_text.dumps(params))
