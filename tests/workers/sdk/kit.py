"""The plugin that test_through_gateway.py loads."""

import enum

from pydantic import BaseModel

from toolcrib_worker import Context, Image, Output, Toolkit


class Mode(enum.Enum):
    FAST = "fast"


class Limits(BaseModel):
    mode: Mode


class Settings(BaseModel):
    limits: Limits


kit = Toolkit("kit", config=Settings)


@kit.tool(side_effects="read", name="about.me")
def me(ctx: Context):
    ctx.logger.info("Asked by %s", ctx.user_id)
    ctx.progress(1, 2, "half")
    names = ["config", "user_id", "role", "session_id", "run_id", "thread_id", "resource_id"]
    return {name: getattr(ctx, name) for name in names}


@kit.tool(side_effects="read")
def same(n: int, id: int, schema: str | None):
    return Output([n, id, schema], [Image(b"\x89PNG")])


@kit.tool(side_effects="write")
def sloppy() -> int:
    return "done"


@kit.tool(side_effects="read")
def broken():
    return 1 / 0
