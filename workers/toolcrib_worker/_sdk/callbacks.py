"""What a running tool asks of the gateway: tools, documents, tokens, storage and answers.

`ctx.resources` and `ctx.prompts` see what the call's user sees.
"""

import base64
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from toolcrib import ToolDefinition, ToolResult
from toolcrib._formats import json_text
from toolcrib._formats.schema import summarise
from toolcrib._protocol.library import Prompt, PromptInfo, Resource, ResourceInfo, ResourceMatch
from toolcrib._protocol.worker import CALL_METHOD
from toolcrib_worker._sdk.errors import ToolError
from toolcrib_worker._sdk.link import CallLink
from toolcrib_worker._sdk.output import to_json
from toolcrib_worker._settings.problems import problems_of

Form = type[BaseModel] | Mapping[str, Any] | None


class _Reader:
    def __init__(self, link: CallLink) -> None:
        self._link = link

    async def _ask(self, method: str, **params: Any) -> Any:
        return await self._link.ask(method, to_json(params))


class Tools(_Reader):
    """The tools that both the toolkit's `calls` and the user's role allow."""

    async def call(
        self,
        path: str,
        arguments: Mapping[str, Any] | str | None = None,
        *,
        timeout: float | None = None,
    ) -> ToolResult:
        """Call a tool as the user. A failure is a result, as it is for a client.

        If the call needs approval, this one is paused, and later run again from its start. The
        inner calls that it had made are then answered from a journal, and not made twice.
        """
        text = arguments if isinstance(arguments, str) else to_json(arguments or {})
        result: ToolResult = await self._ask(
            CALL_METHOD, path=path, arguments_json=text, timeout=timeout
        )
        return result

    async def list(
        self, query: str = "", *, prefix: str = "", limit: int = 1000
    ) -> Sequence[ToolDefinition]:
        """Up to 1,000 tools whose paths start with `prefix`. With a query, the best come first."""
        found = await self._ask("tools.list", query=query, prefix=prefix, limit=limit)
        known = ToolDefinition.__dataclass_fields__  # A newer gateway may send more.
        return [ToolDefinition(**{k: v for k, v in each.items() if k in known}) for each in found]

    async def once(self, name: str, function: Callable[[], Any]) -> Any:
        """What `function` returns or awaits, as JSON data, and after a pause the same again.

        It is for whatever inner calls depend on and that could differ next time: the time, a
        random id, a model's reply.
        """
        if (text := await self._ask("tools.once", name=name)) is None:
            value = function()
            value_json = to_json(await value if inspect.isawaitable(value) else value)
            text = await self._ask("tools.once", name=name, value_json=value_json)
        return json_text.loads(text)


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


class Auth:
    """The calling user's tokens, for the providers that the toolkit or its settings declare."""

    def __init__(self, link: CallLink) -> None:
        self._link = link

    async def get_token(self, provider: str, *, rejected: str = "") -> str:
        """A live access token, or the user's API key. Ask in each call, and do not keep it.

        Raises `ToolError`, with the code `NOT_CONNECTED` if the user must connect first.

        Args:
            rejected: A token that the provider has just refused. Another is fetched in its place.
        """
        params = json_text.dumps({"provider": provider, "rejected": rejected})
        return str(await self._link.ask("auth.token", params))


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


@dataclass(frozen=True)
class Elicited:
    """How a question was answered. It is true only if the person accepted."""

    action: Literal["accept", "decline", "cancel"]
    content: Any = None
    """An accepted form's values: a model if the form was one, else a dict."""

    def __bool__(self) -> bool:
        return self.action == "accept"


async def elicit(link: CallLink, message: str, form: Form) -> Elicited:
    schema = form.model_json_schema() if isinstance(form, type) else form
    answer = await link.ask("elicit", json_text.dumps({"message": message, "schema": schema}))
    content = answer["content"]
    if isinstance(form, type) and answer["action"] == "accept":
        try:
            content = form.model_validate_json(json_text.dumps(content))
        except ValidationError as error:
            problems = summarise(problems_of(error))
            raise ToolError(f"The answer does not fit the form. {problems}") from None
    return Elicited(answer["action"], content)
