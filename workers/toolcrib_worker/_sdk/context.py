"""What a tool is given."""

import asyncio
import base64
import contextlib
import logging
import time
from collections.abc import Awaitable, Coroutine, Generator
from functools import cached_property
from typing import Any, Generic

from typing_extensions import TypeVar

from toolcrib._formats import json_text
from toolcrib._protocol.models import EventKind
from toolcrib_worker._sdk.callbacks import (
    Auth,
    Elicited,
    Form,
    Prompts,
    Resources,
    Storage,
    Tools,
    elicit,
)
from toolcrib_worker._sdk.link import CallFacts, CallLink
from toolcrib_worker._sdk.output import guess_mime_type, to_json

Config = TypeVar("Config", default=Any)
State = TypeVar("State", default=Any)
T = TypeVar("T")

_MAX_WARNINGS = 20

plugin_log = logging.getLogger("toolcrib.plugin")


class _Reported:
    """Lets `ctx.progress(...)` work with or without `await`, so in plain and async tools alike."""

    def __await__(self) -> Generator[Any, None, None]:
        return asyncio.sleep(0).__await__()  # Give the event a turn to leave.


_REPORTED = _Reported()


class Context(Generic[Config, State]):
    """One call's surroundings. A tool gets it by having a parameter of this type."""

    def __init__(
        self,
        config: Config,
        state: State,
        facts: CallFacts,
        link: CallLink,
        loop: asyncio.AbstractEventLoop | None,
    ) -> None:
        self.config = config
        """The validated settings."""
        self.state = state
        """What the toolkit's `lifespan` yielded."""
        self._facts = facts
        self._link = link
        self._loop = loop
        self._warnings: list[str] = []

    @property
    def user_id(self) -> str:
        """The authenticated caller's name."""
        return self._facts.user_id

    @property
    def role(self) -> str:
        return self._facts.role

    @property
    def call_id(self) -> str:
        return self._facts.call_id

    @property
    def session_id(self) -> str | None:
        return self._facts.session_id or None

    @property
    def run_id(self) -> str:
        return self._facts.run_id

    @property
    def thread_id(self) -> str | None:
        """A label that the caller passed. Never an identity: anyone can pass any."""
        return self._facts.thread_id or None

    @property
    def resource_id(self) -> str | None:
        """A label that the caller passed. Never an identity: anyone can pass any."""
        return self._facts.resource_id or None

    @property
    def approver(self) -> str | None:
        """Who approved this call, if a person did."""
        return self._facts.approver or None

    @property
    def previewed(self) -> Any:
        """What the tool's preview returned for that approver, or `None`."""
        return json_text.loads(self._facts.previewed_json or "null")

    @property
    def time_remaining(self) -> float:
        """Seconds until the call times out."""
        return max(0.0, self._facts.deadline - time.monotonic())

    @property
    def cancelled(self) -> bool:
        """Whether the caller has stopped waiting. A long plain `def` tool should check it."""
        return self._facts.cancelled

    @cached_property
    def logger(self) -> logging.Logger:
        """Writes to the gateway's log, and to the caller as `log` events."""
        logger = logging.Logger(plugin_log.name, logging.INFO)
        logger.parent = plugin_log
        logger.addFilter(_CallTag(self.call_id))
        logger.addHandler(_EventHandler(self._link))
        return logger

    @property
    def tools(self) -> Tools:
        """Other tools, to call as the caller."""
        return Tools(self._link)

    @property
    def storage(self) -> Storage:
        return Storage(self._link)

    @property
    def auth(self) -> Auth:
        """The caller's tokens at other services."""
        return Auth(self._link)

    @property
    def resources(self) -> Resources:
        """The documents that the caller sees, to read."""
        return Resources(self._link)

    @property
    def prompts(self) -> Prompts:
        """The prompt templates that the caller sees, to read and render."""
        return Prompts(self._link)

    async def elicit(self, message: str, form: Form = None) -> Elicited:
        """Ask the person behind the call for a yes or no, or to fill in a form, and wait.

        `form` is a pydantic model or a JSON Schema. Raises `ToolError` if nobody can be asked.
        """
        return await elicit(self._link, message, form)

    def wait(self, coroutine: Coroutine[Any, Any, T]) -> T:
        """What `await` is to an async tool, for a plain one: `ctx.wait(ctx.storage.get("n"))`."""
        with contextlib.suppress(RuntimeError):
            if asyncio.get_running_loop() is self._loop:
                coroutine.close()
                raise TypeError("ctx.wait() would block an async tool for ever. Use `await`.")
        if self._loop is None:
            return asyncio.run(coroutine)
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    def progress(
        self, done: float, total: float | None = None, message: str = ""
    ) -> Awaitable[None]:
        """Say how far the call is. Awaiting the result is optional."""
        return self._report("progress", {"progress": done, "total": total, "message": message})

    def status(self, message: str) -> Awaitable[None]:
        """Say what the call is doing now. Awaiting the result is optional."""
        return self._report("status", {"message": message})

    def warn(self, message: str) -> None:
        """Add a line to the result's `warnings`, unless it is there already or there are 20."""
        if message not in self._warnings and len(self._warnings) < _MAX_WARNINGS:
            self._warnings.append(message)

    def artifact(self, name: str, data: bytes | str, mime_type: str = "") -> Awaitable[None]:
        """Hand a by-product, such as a report, to a caller who follows events."""
        about = {"name": name, "mime_type": mime_type or guess_mime_type(name, data)}
        if isinstance(data, str):
            return self._report("artifact", about | {"text": data})
        return self._report("artifact", about | {"base64": base64.b64encode(data).decode()})

    def _report(self, kind: EventKind, data: dict[str, Any]) -> Awaitable[None]:
        self._link.report(kind, to_json(data))
        return _REPORTED


def call_tag(call_id: str) -> str:
    """Starts a line of a worker's output, so that the gateway can log it with the call's id."""
    return f"[call {call_id}] "


class _CallTag(logging.Filter):
    def __init__(self, call_id: str) -> None:
        super().__init__()
        self._tag = call_tag(call_id)

    def filter(self, record: logging.LogRecord) -> bool:
        record.call_tag = self._tag
        return True


class _EventHandler(logging.Handler):
    def __init__(self, link: CallLink) -> None:
        super().__init__()
        self._link = link

    def emit(self, record: logging.LogRecord) -> None:
        level = "error" if record.levelno >= logging.ERROR else record.levelname.lower()
        try:
            self._link.report("log", to_json({"level": level, "message": record.getMessage()}))
        except Exception:
            self.handleError(record)
