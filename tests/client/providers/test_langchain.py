"""With LangChain, which is imported late: only the process that runs this module waits for it."""

import json

import pytest

from tests.client.providers.exporting import PNG, run_from_manual
from tests.support.providers import faults
from toolcrib import AsyncClient, InvalidRequestError
from toolcrib.providers import langchain_tools

RESERVED = {"title": 1, "type": 2, "default": 3, "schema": 4, "self": 5, "config": 2**70}


def by_name(made):
    return {tool.name.removeprefix("exported__"): tool for tool in made}


def call(arguments):
    return {"type": "tool_call", "id": "c0", "name": "any", "args": arguments}


@pytest.fixture(scope="module")
def made(crib):
    return by_name(run_from_manual("LangChain", crib=crib)["tools"])


def test_langchains_own_conversion_gives_valid_definitions(made):
    from langchain_core.utils.function_calling import convert_to_openai_tool

    converted = {name: convert_to_openai_tool(tool) for name, tool in made.items()}
    assert [fault for one in converted.values() for fault in faults("openai-chat", one)] == []
    assert list(converted["reserved_names"]["function"]["parameters"]["properties"]) == [*RESERVED]


async def test_arguments_arrive_whatever_they_are_called(made):
    assert json.loads(made["reserved_names"].invoke(RESERVED)) == RESERVED
    assert json.loads(await made["reserved_names"].ainvoke(RESERVED)) == RESERVED
    assert made["odd_names"].invoke({"page_n": 2}) == '{"page[n]":2}'


def test_a_failure_is_an_error_message_and_files_are_blocks(made):
    failed = made["shred"].invoke(call({"title": "Persuasion"}))
    assert (failed.status, failed.content[:25]) == ("error", "Error (APPROVAL_REQUIRED)")
    _, image, pdf = made["media"].invoke(call({})).content_blocks
    assert image == {"type": "image", "base64": PNG, "mime_type": "image/png"}
    assert (pdf["type"], pdf["mime_type"]) == ("file", "application/pdf")


async def test_an_async_clients_tools_are_awaited(gateway, key, tools):
    async with AsyncClient(gateway.address, key) as crib:
        defaulted = by_name(langchain_tools(crib, tools))["defaulted"]
        assert (await defaulted.ainvoke(call({}))).content == "5"
        with pytest.raises(InvalidRequestError, match="ainvoke"):
            defaulted.invoke({})
