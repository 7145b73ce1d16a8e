"""Toolcrib's tools for a model provider or an agent framework.

    tools = AnthropicTools(crib.tools.list())
    reply = anthropic.messages.create(..., tools=tools.definitions)
    results = tools.run(crib, reply)

No provider's SDK is needed. The two frameworks are extras.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from toolcrib._client.aio.client import AsyncSession
from toolcrib._client.blocking.client import Session
from toolcrib._formats.excerpts import MAX_RESULT_CHARS
from toolcrib._protocol.models import ToolDefinition
from toolcrib._providers.adapter import DEFAULT_MEDIA, Media
from toolcrib._providers.answers import SOUNDS
from toolcrib._providers.anthropic import AnthropicTools
from toolcrib._providers.frameworks import Caller
from toolcrib._providers.gemini import GeminiTools
from toolcrib._providers.openai import OpenAIChatTools, OpenAIResponsesTools

if TYPE_CHECKING:
    from langchain_core.tools import BaseTool
    from pydantic_ai import Tool

__all__ = [
    "AnthropicTools",
    "GeminiTools",
    "OpenAIChatTools",
    "OpenAIResponsesTools",
    "langchain_tools",
    "pydantic_ai_tools",
]


def langchain_tools(
    crib: Session | AsyncSession,
    tools: Iterable[ToolDefinition],
    *,
    timeout: float | None = None,
    max_result_chars: int = MAX_RESULT_CHARS,
    media: Media = DEFAULT_MEDIA,
) -> "list[BaseTool]":
    """These tools for LangChain, calling through `crib`. Needs the extra `langchain`."""
    with _extra("langchain", "langchain_core"):
        from toolcrib._providers.langchain import tool
    # LangChain has no block for a sound in a tool's message.
    caller = Caller(crib, tools, timeout, max_result_chars, media, SOUNDS)
    return [tool(caller, export) for export in caller.table.exports.values()]


def pydantic_ai_tools(
    crib: Session | AsyncSession,
    tools: Iterable[ToolDefinition],
    *,
    timeout: float | None = None,
    max_result_chars: int = MAX_RESULT_CHARS,
    media: Media = DEFAULT_MEDIA,
) -> "list[Tool[Any]]":
    """These tools for Pydantic AI, calling through `crib`. Needs the extra `pydantic-ai`."""
    with _extra("pydantic-ai", "pydantic_ai"):
        from toolcrib._providers.pydantic_ai import tool
    caller = Caller(crib, tools, timeout, max_result_chars, media)
    return [tool(caller, export) for export in caller.table.exports.values()]


@contextmanager
def _extra(name: str, package: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] != package:
            raise
        extras = f"toolcrib[{name}], or toolcrib-client[{name}] for the client alone"
        message = f"{package} is not installed. Install Toolcrib with its extra: {extras}."
        raise ModuleNotFoundError(message, name=package) from None
