"""A tool that does nothing, to show what the gateway itself costs."""

from toolcrib_worker import Toolkit

plain = Toolkit("plain")


@plain.tool(side_effects="none")
async def echo(message: str) -> str:
    return message
