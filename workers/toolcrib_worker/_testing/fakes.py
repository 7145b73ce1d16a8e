"""A stand-in for the gateway, for tools that are called in a test's own process."""

import asyncio
import base64
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from typing import Any

from toolcrib import ErrorCode, InvalidRequestError, LimitError, Resource, ToolEvent, ToolResult
from toolcrib._formats import json_text, templates
from toolcrib._formats.library_files import guess_mime_type
from toolcrib._formats.suggest import did_you_mean, quote
from toolcrib._protocol.library import Prompt
from toolcrib._protocol.models import EventKind
from toolcrib_worker._sdk.context import Context
from toolcrib_worker._sdk.errors import ToolError
from toolcrib_worker._sdk.invoke import invoke
from toolcrib_worker._sdk.link import CallFacts
from toolcrib_worker._sdk.tool import Tool

Resources = Mapping[str, str | bytes | Resource]
Functions = Mapping[str, Callable[..., Any]]
Fields = dict[str, Any]


class FakeLibrary:
    """Search counts the words of the query that a resource holds; it has no stems or weights."""

    def __init__(self, resources: Resources, prompts: Mapping[str, str]) -> None:
        self._resources = {name: _resource(name, given) for name, given in resources.items()}
        self._prompts = {
            name: vars(Prompt(name, template, slots=templates.slots_in(template)))
            for name, template in prompts.items()
        }

    def answer(self, method: str, params: Fields) -> Any:
        match method:
            case "resources.list":
                return _page(self._resources, params, "content")
            case "resources.get":
                found = _named("resource", self._resources, params["name"])
                return found | {"content": base64.b64encode(found["content"]).decode()}
            case "resources.search":
                return self._search(**params)
            case "prompts.list":
                return _page(self._prompts, params, "template")
            case "prompts.get":
                return _named("prompt", self._prompts, params["name"])
            case "prompts.render":
                return self._render(**params)
        raise ToolError(f"{method} needs a real gateway. Test it with LocalGateway.")

    def _search(self, query: str, prefix: str, limit: int) -> list[Fields]:
        scored = []
        for name, found in self._resources.items():
            text = "" if found["binary"] else found["content"].decode()
            held = (
                f"{name} {found['description']} {json_text.dumps(found['metadata'])} {text}".lower()
            )
            score = sum(word in held for word in query.lower().split())
            if score and name.startswith(prefix):
                scored.append((-score, name, _without(found, "content") | {"excerpt": text[:240]}))
        return [match for _, _, match in sorted(scored)[:limit]]

    def _render(self, name: str, values: Fields) -> str:
        try:
            return templates.render(name, _named("prompt", self._prompts, name)["template"], values)
        except InvalidRequestError as error:
            raise ToolError(str(error)) from None
        except LimitError as error:
            raise ToolError(str(error), code=ErrorCode.TOO_LARGE) from None


def _resource(name: str, given: str | bytes | Resource) -> Fields:
    resource = given if isinstance(given, Resource) else Resource(name, given)
    content = resource.content
    raw, binary = (content.encode(), False) if isinstance(content, str) else (content, True)
    mime_type = resource.mime_type or guess_mime_type(name, binary=binary)
    known = {"name": name, "mime_type": mime_type, "size": len(raw), "binary": binary}
    return vars(resource) | known | {"content": raw}


def _without(fields: Fields, key: str) -> Fields:
    return {name: value for name, value in fields.items() if name != key}


def _page(held: dict[str, Fields], params: Fields, body: str) -> list[Fields]:
    names = sorted(n for n in held if n.startswith(params["prefix"]) and n > params["after"])
    return [_without(held[name], body) for name in names[: params["limit"]]]


def _named(kind: str, held: dict[str, Fields], name: str) -> Fields:
    if name not in held:
        raise ToolError(f"No {kind} {quote(name)}.{did_you_mean(name, held)}")
    return held[name]


class FakeTools:
    """Functions that stand in for other tools. They take the arguments by name."""

    def __init__(self, functions: Functions) -> None:
        self._tools = {
            path: Tool(function, name=path.partition(".")[2] or path, side_effects="external")
            for path, function in functions.items()
        }

    async def answer(self, method: str, params: Fields, context: Context) -> Any:
        if method == "tools.once":
            return params.get("value_json")  # Nothing is paused here, so none is asked for twice.
        if method == "tools.list":
            return self._list(**params)
        path = params["path"]
        if tool := self._tools.get(path):
            with ThreadPoolExecutor(1) as thread:
                result = await invoke(
                    tool, lambda t: t._function, params["arguments_json"], context, thread
                )
        else:
            message = f"No tool {quote(path)}.{did_you_mean(path, self._tools)}"
            result = ToolResult(success=False, error_code=ErrorCode.UNKNOWN_TOOL, error=message)
        result.tool_name = path
        return result

    def _list(self, query: str, prefix: str, limit: int) -> list[Fields]:
        specs = [
            asdict(t.spec) | {"path": p} for p, t in self._tools.items() if p.startswith(prefix)
        ]
        words = query.lower().split() or [""]
        texts = (f"{spec['path']} {spec['description']}".lower() for spec in specs)
        found = [s for s, text in zip(specs, texts, strict=True) if any(w in text for w in words)]
        return found[:limit]


class FakeGateway:
    """Answers what tools ask, from memory."""

    def __init__(
        self,
        storage: Mapping[str, Any] | None = None,
        resources: Resources | None = None,
        prompts: Mapping[str, str] | None = None,
        tokens: Mapping[str, str] | None = None,
        tools: Functions | None = None,
    ) -> None:
        self.tools = FakeTools(tools or {})
        self._tokens = dict(tokens or {})
        self._library = FakeLibrary(resources or {}, prompts or {})
        self._stored = {key: json_text.dumps(value) for key, value in (storage or {}).items()}

    def answer(self, method: str, params: dict[str, Any]) -> Any:
        match method:
            case "storage.get":
                return self._stored.get(params["key"])
            case "storage.set":
                return self._stored.update({params["key"]: params["value_json"]})
            case "storage.delete":
                return self._stored.pop(params["key"], None) is not None
            case "storage.keys":
                return sorted(key for key in self._stored if key.startswith(params["prefix"]))
            case "auth.token":
                token = self._tokens.get(params["provider"])
                if token and token != params["rejected"]:
                    return token
                message = f'The provider "{params["provider"]}" is not connected.'
                raise ToolError(message, code=ErrorCode.NOT_CONNECTED)
        return self._library.answer(method, params)


class RecordingLink:
    """Keeps a call's events instead of sending them."""

    def __init__(
        self,
        facts: CallFacts,
        gateway: FakeGateway,
        on_event: Callable[[ToolEvent], object] | None = None,
    ) -> None:
        self.events: list[ToolEvent] = []
        self._facts = facts
        self._gateway = gateway
        self._on_event = on_event

    def report(self, kind: EventKind, data_json: str) -> None:
        self.events.append(ToolEvent(kind, data_json, len(self.events) + 1))
        if self._on_event:
            self._on_event(self.events[-1])

    async def send_chunk(self, data_json: str) -> None:
        self.report("chunk", data_json)
        await asyncio.sleep(0)  # A real link may wait here, so a cancellation can arrive.
        if self._facts.cancelled:
            raise asyncio.CancelledError  # This is how a generator in a thread learns of it.

    async def ask(self, method: str, params_json: str) -> Any:
        params = json_text.loads(params_json)
        if method.startswith("tools."):
            context = Context(None, None, self._facts, self, asyncio.get_running_loop())
            return await self._gateway.tools.answer(method, params, context)
        return self._gateway.answer(method, params)


class FakeContext(Context):
    """A `Context` to pass to a tool's function directly. `events` holds what the tool reported."""

    def __init__(
        self,
        config: Any = None,
        *,
        state: Any = None,
        user_id: str = "tester",
        role: str = "admin",
        storage: Mapping[str, Any] | None = None,
        resources: Resources | None = None,
        prompts: Mapping[str, str] | None = None,
        tokens: Mapping[str, str] | None = None,
        tools: Functions | None = None,
    ) -> None:
        facts = CallFacts(time.monotonic() + 3600, "call", user_id, role, run_id="run")
        link = RecordingLink(facts, FakeGateway(storage, resources, prompts, tokens, tools))
        super().__init__(config, state, facts, link, None)
        self.events = link.events
