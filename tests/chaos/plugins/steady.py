"""A toolkit on a host of its own, which nothing touches."""

from toolcrib_worker import Toolkit

steady = Toolkit("steady")


@steady.tool(side_effects="write", destructive=False)
async def echo(tag: str) -> str:
    """A write, so that no retry could hide a failure."""
    return tag
