"""The toolkit and its tools."""

import importlib.util
from collections.abc import AsyncIterator
from typing import Annotated, Any

from pydantic import BaseModel, Field

from toolcrib_worker import (
    ConfigError,
    Context,
    SetupContext,
    Text,
    ToolError,
    Toolkit,
    did_you_mean,
)
from toolcrib_worker.toolkits.code._signatures import signature

_MAX_SCRIPT_CHARS = 100_000
_SUMMARY_CHARS = 300
_MOST_INTERPRETERS = 128
"""More than the calls that a worker is sent, so that a script in a script finds one."""
_ICON = (
    '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 24 24" fill="none" stroke="#4a5568" '
    'stroke-width="1.6" stroke-linecap="round" stroke-linejoin="round">'
    '<path d="M8 7l-5 5 5 5M16 7l5 5-5 5M14 4l-4 16"/></svg>'
)


class CodeConfig(BaseModel):
    max_seconds: float = Field(
        10, gt=0, le=300, description="That one script may compute. Waits for tools do not count."
    )
    max_memory_mib: int = Field(128, ge=8, le=1024, description="Of one script.")
    max_output_chars: int = Field(
        100_000, ge=100, le=2_000_000, description="That one script may print. The rest is dropped."
    )


code = Toolkit(
    "code",
    description="Run Python scripts that call other tools.",
    config=CodeConfig,
    category="system",
    tags=["script", "python"],
    icon_svg=_ICON,
    operator_only=True,
    per_user=True,
    calls=["*"],
)


@code.lifespan
async def interpreters(_setup: SetupContext[CodeConfig]) -> AsyncIterator[Any]:
    if importlib.util.find_spec("pydantic_monty") is None:
        raise ConfigError("Scripts need the extra [code]. Install Toolcrib again with it.")
    from pydantic_monty import AsyncMonty

    async with AsyncMonty(max_processes=_MOST_INTERPRETERS) as pool:
        yield pool


@code.tool(side_effects="external", composite=True)
async def run(
    ctx: Context[CodeConfig, Any],
    script: Annotated[str, Field(min_length=1, max_length=_MAX_SCRIPT_CHARS)],
) -> dict[str, Any]:
    """Run Python in which tools are functions. Gives its last expression and what it printed.

    Use it to chain calls, or to filter large results, without reading every row. Get the tools'
    signatures first. `await tools.shop.db_query(sql="...")` gives that tool's data, or raises
    `ToolError`. `asyncio.gather`, without keywords, makes calls at once. A script has no files or
    network, its clock stands still, and it can import only
    asyncio, collections, datetime, decimal, itertools, json, math, random and re.

    If it waits for approval, send the very same script once that is given. It goes on from there.

    Args:
        script: Python, with `await` at the top level.
    """
    from toolcrib_worker.toolkits.code._script import Script

    config = ctx.config
    limits = (config.max_seconds, config.max_memory_mib, config.max_output_chars)
    return await Script(ctx, script, *limits).run(ctx.state)


@code.tool(side_effects="read")
async def search(
    ctx: Context[CodeConfig, Any],
    query: Annotated[str, Field(max_length=1000)] = "",
    limit: Annotated[int, Field(ge=1, le=100)] = 10,
) -> dict[str, Any]:
    """Find tools for a script by what they do, best match first. Then get their signatures.

    Args:
        query: A few words, such as "list tables". Without it, the first tools.
    """
    found = await ctx.tools.list(query, limit=limit + len(code.spec.tools) + 1)
    found = [tool for tool in found if tool.toolkit != code.name]
    summaries = [
        {
            "path": tool.path,
            "description": " ".join(tool.description.partition("\n\n")[0].split())[:_SUMMARY_CHARS],
            "side_effects": tool.side_effects,
        }
        for tool in found[:limit]
    ]
    return {"tools": summaries, "more": len(found) > limit}


@code.tool(side_effects="read")
async def signatures(
    ctx: Context[CodeConfig, Any],
    tools: Annotated[list[str], Field(min_length=1, max_length=50)],
) -> Text:
    """Get the Python signatures of tools, with the types of their arguments and results.

    Args:
        tools: Their paths, such as "shop.db_query".
    """
    texts = []
    for path in dict.fromkeys(name.removeprefix("tools.") for name in tools):
        found = await ctx.tools.list(prefix=path)
        if not (tool := next((each for each in found if each.path == path), None)):
            beside = await ctx.tools.list(prefix=path.partition(".")[0])
            hint = did_you_mean(path, [each.path for each in beside]) or " Search for its path."
            raise ToolError(f'No tool "{path[:300]}".{hint}', code="INVALID_ARGUMENTS")
        texts.append(signature(tool))
    return Text("\n\n".join(texts))
