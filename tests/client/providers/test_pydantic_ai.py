"""With Pydantic AI, which is imported late: only the process that runs this module waits for it."""

import asyncio
import base64

from tests.client.providers.exporting import PNG, run_from_manual
from toolcrib import AsyncClient
from toolcrib.providers import pydantic_ai_tools


def scripted(*calls):
    """A model that makes one of these calls a round, and the parts that it was sent in return."""
    from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
    from pydantic_ai.models.function import FunctionModel

    pending, sent = list(calls), []

    def respond(messages, info):
        sent.extend(messages[-1].parts if len(messages) > 1 else ())
        return ModelResponse([ToolCallPart(*pending.pop(0)) if pending else TextPart("Done.")])

    return FunctionModel(respond), sent


async def test_the_manuals_agent_outlasts_repeated_failures(crib):
    wrong = ("exported__defaulted", '{"n": "x"}')
    model, sent = scripted(wrong, wrong, wrong, ("exported__odd_names", f'{{"top_2": {2**70}}}'))

    def run():
        with asyncio.Runner():  # `run_sync` takes the thread's loop, and leaves it open.
            run_from_manual("Pydantic AI", crib=crib, MODEL=model)

    await asyncio.to_thread(run)
    *failures, last = (part.content for part in sent)
    assert [text[:25] for text in failures] == ["Error (INVALID_ARGUMENTS)"] * 3
    assert last == f'{{"$top":{2**70}}}'


async def test_an_async_clients_tools_take_any_name_and_return_files(gateway, key, tools):
    from pydantic_ai import Agent, BinaryContent

    reserved = ("exported__reserved_names", {"self": 1, "config": 2})
    model, sent = scripted(reserved, ("exported__media", {}))
    async with AsyncClient(gateway.address, key) as crib:
        await Agent(model, tools=pydantic_ai_tools(crib, tools)).run("Go.")
    assert sent[0].content == '{"self":1,"config":2}'
    files = [one for part in sent[1:] for one in part.content if isinstance(one, BinaryContent)]
    assert [file.media_type for file in files] == ["image/png", "application/pdf"]
    assert files[0].data == base64.b64decode(PNG)
