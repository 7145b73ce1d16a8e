"""A stand-in for the gateway, for tools that are called in a test's own process."""

import asyncio
import time
from collections.abc import Callable, Mapping
from typing import Any

from toolcrib import ErrorCode, ToolEvent
from toolcrib._formats import json_text
from toolcrib._protocol.models import EventKind
from toolcrib_worker._sdk.context import Context
from toolcrib_worker._sdk.errors import ToolError
from toolcrib_worker._sdk.link import CallFacts
from toolcrib_worker._testing.fake_library import FakeLibrary, Resources


class FakeGateway:
    """Answers what tools ask, from memory."""

    def __init__(
        self,
        storage: Mapping[str, Any] | None = None,
        resources: Resources | None = None,
        prompts: Mapping[str, str] | None = None,
        tokens: Mapping[str, str] | None = None,
    ) -> None:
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
        return self._gateway.answer(method, json_text.loads(params_json))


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
    ) -> None:
        facts = CallFacts(time.monotonic() + 3600, "call", user_id, role, run_id="run")
        link = RecordingLink(facts, FakeGateway(storage, resources, prompts, tokens))
        super().__init__(config, state, facts, link, None)
        self.events = link.events
