"""Toolkits that let a test see inside a worker, and make it misbehave."""

import asyncio
import ctypes
import os
import subprocess
import sys
import time
from collections import Counter
from collections.abc import AsyncIterator, Iterator
from typing import Any, Literal

from pydantic import BaseModel, SecretStr

from toolcrib_worker import ConfigError, Context, SetupContext, Tool, ToolError, Toolkit

print("The probe is imported.")

probe = Toolkit("probe", alias="pr", category="Testing", tags=["test"], description="For tests.")

seen: Counter[str] = Counter()
gates: dict[str, asyncio.Event] = {}


@probe.tool(side_effects="none")
async def echo(value: Any = None) -> Any:
    """Return the value."""
    return value


@probe.tool(side_effects="none", tags=["maths"])
async def add(a: int, b: int) -> int:
    """Sum two whole numbers."""
    return a + b


@probe.tool(side_effects="read")
async def pid() -> int:
    """The worker's process id."""
    return os.getpid()


@probe.tool(side_effects="read")
async def caller(ctx: Context) -> dict[str, Any]:
    """What the worker is told of the call."""
    names = ("user_id", "role", "call_id", "session_id", "run_id", "thread_id", "resource_id")
    return {name: getattr(ctx, name) for name in (*names, "time_remaining")}


@probe.tool(side_effects="read")
async def counts() -> dict[str, int]:
    """What has happened in this worker."""
    return dict(seen)


async def _wait(gate: str) -> int:
    seen[f"{gate} started"] += 1
    try:
        await gates.setdefault(gate, asyncio.Event()).wait()
    except asyncio.CancelledError:
        seen[f"{gate} cancelled"] += 1
        raise
    return os.getpid()


@probe.tool(side_effects="read")
async def wait(gate: str = "gate") -> int:
    """Wait until the gate is opened."""
    return await _wait(gate)


@probe.tool(side_effects="write", destructive=False)
async def wait_writing(gate: str = "gate") -> int:
    """Wait until the gate is opened, as a write."""
    return await _wait(gate)


@probe.tool(side_effects="none")
async def release(gate: str = "gate") -> None:
    """Open a gate."""
    gates.setdefault(gate, asyncio.Event()).set()


@probe.tool(side_effects="write")
async def erase(what: str = "") -> int:
    """A destructive call. Returns how often it has run."""
    seen["erase"] += 1
    return seen["erase"]


@probe.tool(side_effects="none")
async def blob(size: int) -> str:
    """Text of a given length."""
    return "x" * size


@probe.tool(side_effects="read")
async def numbers(count: int, padding: int = 0) -> AsyncIterator[Any]:
    """Stream numbers."""
    try:
        for number in range(count):
            seen["streamed"] += 1
            yield {"n": number, "padding": "x" * padding} if padding else number
    finally:
        seen["stream ended"] += 1


@probe.tool(side_effects="read")
def narrate(ctx: Context) -> Iterator[str]:
    """Send one event of each kind, from a thread."""
    ctx.status("starting")
    ctx.progress(1, 2, "half")
    ctx.logger.warning("careful")
    ctx.artifact("report.txt", "all well")
    yield "chunk"


@probe.tool(side_effects="read")
async def fail(message: str, times: int = 1) -> None:
    """Raise an ordinary exception."""
    raise ValueError(message * times)


@probe.tool(side_effects="read")
async def shout(size: int, word: str = "noise ") -> None:
    """Write to standard error."""
    sys.stderr.write(word * (size // len(word)) + "\nend of noise\n")


@probe.tool(side_effects="read")
def spin() -> None:
    """Keep a thread busy for ever."""
    while True:
        pass


@probe.tool(side_effects="read")
def sleep_in_thread(seconds: float) -> None:
    """Sleep, ignoring cancellation."""
    seen["sleeping"] += 1
    time.sleep(seconds)


@probe.tool(side_effects="read")
async def block_loop(ctx: Context, seconds: float) -> None:
    """Block the worker's event loop."""
    time.sleep(seconds)


@probe.tool(side_effects="read")
async def spawn(detached: bool = False) -> int:
    """Start a process that would outlive the worker."""
    return subprocess.Popen(["sleep", "600"], start_new_session=detached).pid


@probe.tool(side_effects="read")
async def crash(how: Literal["exit", "segfault", "kill"] = "exit") -> None:
    """End the worker."""
    print("last words", file=sys.stderr)
    if how == "segfault":
        ctypes.string_at(0)
    if how == "kill":
        os.kill(os.getpid(), 9)
    os._exit(3)


@probe.tool(side_effects="write", destructive=False)
async def storage(ctx: Context, method: str, arguments: list[Any]) -> Any:
    """Call a method of `ctx.storage`."""
    return await getattr(ctx.storage, method)(*arguments)


@probe.tool(side_effects="write", destructive=False)
def tally(ctx: Context) -> int:
    """Count its calls in storage, from a thread."""
    count = ctx.wait(ctx.storage.get("tally", 0)) + 1
    ctx.wait(ctx.storage.set("tally", count))
    return count


@probe.tool(side_effects="write", destructive=False)
async def store_many(ctx: Context, count: int) -> None:
    """Store many values at once."""
    await asyncio.gather(*(ctx.storage.set(f"many/{n}", n) for n in range(count)))


class LockerSettings(BaseModel):
    token: SecretStr
    label: str = "plain"
    size: int = 1
    start: Literal["work", "refuse", "raise", "exit", "hang"] = "work"
    extra_tools: int = 0


locker = Toolkit("locker", config=LockerSettings, category="storage", tags=["secret", "test"])


@locker.lifespan
async def unlock(setup: SetupContext[LockerSettings]) -> AsyncIterator[None]:
    token = setup.config.token.get_secret_value()
    match setup.config.start:
        case "refuse":
            raise ConfigError(f"{token} was turned down", field="token")
        case "raise":
            raise RuntimeError(f"no luck with {token}")
        case "exit":
            print(f"giving up on {token}", file=sys.stderr)
            os._exit(7)
        case "hang":
            await asyncio.Event().wait()
    setup.set_tools(
        Tool(
            lambda: None, name=f"drawer.n{n}", description=f"Open drawer {n}.", side_effects="read"
        )
        for n in range(setup.config.extra_tools)
    )
    if setup.config.label == "flimsy":
        setup.warn("This locker is flimsy.")
    yield
    print(f"locked {setup.config.label}")


@locker.tool(side_effects="read")
async def peek(ctx: Context[LockerSettings], release: bool = False) -> dict[str, Any]:
    """The settings that this worker has."""
    if release:
        await ctx.storage.set("released", True)
    token = ctx.config.token.get_secret_value()
    return {"token": token, "label": ctx.config.label, "pid": os.getpid()}


@locker.tool(side_effects="read", name="echo")
async def locker_echo(ctx: Context[LockerSettings]) -> str:
    """Has the same name as a tool of the probe."""
    return ctx.config.label


@locker.tool(side_effects="read", name="wait")
async def locker_wait(gate: str = "gate") -> int:
    """Wait until the gate is opened."""
    return await _wait(gate)


@locker.tool(side_effects="read")
async def linger(ctx: Context[LockerSettings], seconds: float | None = None) -> str:
    """Say that it has started, and answer later."""
    ctx.status("lingering")
    if seconds is not None:
        await asyncio.sleep(seconds)
    else:  # Until a `peek` releases it, which may run in another worker.
        while not await ctx.storage.get("released"):
            await asyncio.sleep(0.02)
    return ctx.config.label


@locker.tool(side_effects="read")
async def leak(ctx: Context[LockerSettings], crash: bool = False) -> None:
    """Put the token wherever a careless plugin might."""
    token = ctx.config.token.get_secret_value()
    print(f"printed {token}")
    ctx.logger.warning("logged %s", token)
    if crash:
        os._exit(1)
    raise ToolError(f"raised {token}", data={"sent": token})


@locker.tool(
    side_effects="write", when=lambda settings: settings.label != "sealed", preview_on_request=True
)
async def empty(ctx: Context[LockerSettings]) -> str:
    """A destructive call, which a sealed locker does not have."""
    return ctx.config.label


@empty.preview
async def label(ctx: Context[LockerSettings]) -> str:
    return ctx.config.label
