"""`ctx.resources` and `ctx.prompts`. Both see what the call's user sees in the call's session."""

import base64
from collections.abc import Mapping, Sequence
from typing import Any

from toolcrib._protocol.library import Prompt, PromptInfo, Resource, ResourceInfo, ResourceMatch
from toolcrib_worker._sdk.link import CallLink
from toolcrib_worker._sdk.output import to_json


class _Reader:
    def __init__(self, link: CallLink) -> None:
        self._link = link

    async def _ask(self, method: str, **params: Any) -> Any:
        return await self._link.ask(method, to_json(params))


class Resources(_Reader):
    async def get(self, name: str) -> Resource:
        """A resource with its content. Raises `ToolError` if there is none."""
        found = await self._ask("resources.get", name=name)
        raw = base64.b64decode(found.pop("content"))
        return Resource(**found, content=raw if found["binary"] else raw.decode())

    async def search(
        self, query: str, *, prefix: str = "", limit: int = 10
    ) -> Sequence[ResourceMatch]:
        """Up to 100 resources that match some words, best first."""
        found = await self._ask("resources.search", query=query, prefix=prefix, limit=limit)
        return [ResourceMatch(**each) for each in found]

    async def list(
        self, prefix: str = "", *, after: str = "", limit: int = 1000
    ) -> Sequence[ResourceInfo]:
        """Up to 1,000 resources by name. For the next ones, give the last name as `after`."""
        found = await self._ask("resources.list", prefix=prefix, after=after, limit=limit)
        return [ResourceInfo(**each) for each in found]


class Prompts(_Reader):
    async def get(self, name: str) -> Prompt:
        """A prompt with its template. Raises `ToolError` if there is none."""
        return Prompt(**await self._ask("prompts.get", name=name))

    async def render(self, name: str, values: Mapping[str, Any] | None = None) -> str:
        """A prompt with its slots filled. `ToolError` names those that have no value."""
        return str(await self._ask("prompts.render", name=name, values=values or {}))

    async def list(
        self, prefix: str = "", *, after: str = "", limit: int = 1000
    ) -> Sequence[PromptInfo]:
        """Up to 1,000 prompts by name. For the next ones, give the last name as `after`."""
        found = await self._ask("prompts.list", prefix=prefix, after=after, limit=limit)
        return [PromptInfo(**each) for each in found]
