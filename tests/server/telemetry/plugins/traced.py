import asyncio
import os

from opentelemetry import trace
from pydantic import BaseModel, SecretStr

from toolcrib_worker import Context, ToolError, Toolkit

tracer = trace.get_tracer("traced.plugin")


class Settings(BaseModel):
    token: SecretStr = SecretStr("")


traced = Toolkit("traced", description="Makes spans and log lines.", config=Settings)


@traced.tool(side_effects="read")
async def nest(text: str = "") -> str:
    """Make a span inside another."""
    with tracer.start_as_current_span("outer", kind=trace.SpanKind.CLIENT) as outer:
        outer.set_attributes({"rows": 3, "huge": 2**70, "tags": ["a", "b"], "odd": "\ud800"})
        await asyncio.sleep(0)
        with tracer.start_as_current_span("inner") as inner:
            inner.add_event("hit", {"cached": True})
    return text


@traced.tool(side_effects="read")
def leak(ctx: Context) -> None:
    """Put the secret in a span and in the log, from a thread, and fail with it."""
    token = ctx.config.token.get_secret_value()
    ctx.logger.info("using %s", token)
    with tracer.start_as_current_span(f"GET {token}", attributes={"url": f"/?key={token}"}):
        raise ToolError(f"{token} was refused")


@traced.tool(side_effects="read")
async def flood(count: int) -> None:
    """Make many spans."""
    for _ in range(count):
        tracer.start_span("one of many").end()


@traced.tool(side_effects="read")
async def environment() -> dict[str, str]:
    """The worker's variables."""
    return dict(os.environ)


@traced.tool(side_effects="read")
async def hang() -> None:
    """Never answer."""
    await asyncio.Future()


@traced.tool(side_effects="write", destructive=False)
async def crash() -> None:
    """End the worker."""
    os._exit(3)
