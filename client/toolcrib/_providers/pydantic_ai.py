"""Pydantic AI's tools."""

from typing import Any

from pydantic_ai import Tool
from pydantic_ai.messages import BinaryContent

from toolcrib._providers.frameworks import Caller
from toolcrib._providers.table import Export


def tool(caller: Caller, export: Export) -> Tool[Any]:
    async def call(**arguments: Any) -> Any:
        # A failure is returned too. As a `ModelRetry`, the second one would end the agent's run.
        answer = await caller.call_async(export.name, arguments)
        files = [BinaryContent(file.data, media_type=file.mime_type) for file in answer.attachments]
        return [answer.text, *files] if files else answer.text

    made: Tool[Any] = Tool.from_schema(call, export.name, export.description, export.schema)
    made.strict = False  # Left to guess, it may call a schema strict that OpenAI then refuses.
    return made
