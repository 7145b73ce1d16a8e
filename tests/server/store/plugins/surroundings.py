"""A toolkit that reports what its worker was started with."""

import os
import sys

from toolcrib_worker import Toolkit

surroundings = Toolkit("surroundings")


@surroundings.tool(side_effects="read")
async def show() -> list[str]:
    """The environment and the command line."""
    return [*(f"{name}={value}" for name, value in os.environ.items()), *sys.orig_argv]
