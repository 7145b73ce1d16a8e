"""From a model's calls as plain dicts, through a real gateway, to the messages that answer."""

import asyncio
import subprocess
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.client.providers.exporting import Exported, reply, texts, tool
from tests.support.providers import ADAPTERS, export_faults
from toolcrib import AsyncClient, Client, InvalidRequestError, UnavailableError
from toolcrib._formats import json_text
from toolcrib.providers import AnthropicTools, OpenAIChatTools, langchain_tools

everywhere = pytest.mark.parametrize("provider", ADAPTERS)
FAMILIES = ["openai-responses", "openai-chat", "anthropic", "gemini"]


@pytest.fixture
def ask(crib, tools):
    def ask(provider, *calls, through=crib, **options):
        made = reply(provider, *((f"exported__{name}", given) for name, given in calls))
        return texts(provider, ADAPTERS[provider](tools).run(through, made, **options))

    return ask


def named(tools, name):
    return next(tool for tool in tools if tool.name == name)


def test_every_built_in_tool_exports_validly(crib):
    every = [tool for toolkit in crib.toolkits.list() for tool in toolkit.tools]
    assert "db_transaction" in [tool.name for tool in every]
    assert [fault for tool in every for fault in export_faults(tool)] == []


@everywhere
def test_odd_properties_reach_the_tool_with_every_digit(provider, ask):
    numbers = "9007199254740993", "1.10", "0.12345678901234567890123", "1" + "0" * 30, "3"
    text = '{{"{}":{},"{}":{},"{}":{},"{}":{},"top":{}}}'.format
    given, wanted = (
        text(*[part for pair in zip(names, numbers, strict=False) for part in pair], numbers[-1])
        for names in (("at_lt", "at_gt", "page_n", "top_2"), ("at<", "at>", "page[n]", "$top"))
    )
    assert ask(provider, ("odd_names", json_text.loads(given))) == [wanted]


@everywhere
def test_properties_that_are_named_like_keywords_survive(provider, tools):
    made = Exported(provider, named(tools, "reserved_names"))
    assert list(made.properties) == ["title", "type", "default", "schema", "self", "config"]


@everywhere
@pytest.mark.parametrize("name", ["root_anyof", "root_oneof", "root_allof"])
def test_a_combination_at_the_root_is_a_plain_object_and_still_enforced(provider, name, tools, ask):
    made = Exported(provider, named(tools, name))
    good = dict.fromkeys(made.properties if made.strict else ()) | {"id": 1}
    bad = {"id": 1, "x": 1} if name == "root_allof" else {"id": 1, "email": "a"}
    accepted, refused = ask(provider, (name, good), (name, bad))
    assert accepted == '{"id":1}'
    assert refused.startswith("Error (INVALID_ARGUMENTS)")


@everywhere
def test_items_and_properties_are_supplied(provider, tools, ask):
    assert Exported(provider, named(tools, "bare_list")).properties["xs"]["items"] == {}
    assert Exported(provider, named(tools, "no_arguments")).properties == {}
    assert ask(provider, ("bare_list", {"xs": [1, "a"]}))[0] == '[1,"a"]'


@pytest.mark.parametrize("provider", ["openai-responses-strict", "openai-chat-strict"])
def test_in_strict_mode_null_means_omitted_and_a_free_object_is_not_strict(provider, tools, ask):
    defaulted, tagged = (Exported(provider, named(tools, n)) for n in ("defaulted", "tagged"))
    assert (defaulted.strict, tagged.strict) == (True, False)
    either = [{"type": "integer"}, {"type": "null"}]
    assert defaulted.properties["n"] == {"description": "(default: 5)", "anyOf": either}
    calls = ("defaulted", {"n": None}), ("defaulted", {"n": 0}), ("tagged", {"tags": {"a": "b"}})
    assert ask(provider, *calls) == ["5", "0", '{"a":"b"}']


def meeting(provider):
    """Three calls, none of which ends before all have started."""
    label = uuid.uuid4().hex
    calls = [("exported__meet_two_others", {"label": label, "n": n}) for n in range(3)]
    return reply(provider, *calls)


@pytest.mark.parametrize("provider", FAMILIES)
def test_calls_run_at_once_and_are_answered_in_order(provider, crib, tools):
    with crib.session() as turn:
        messages = ADAPTERS[provider](tools).run(turn, meeting(provider), timeout=20)
    assert texts(provider, messages) == ["0", "1", "2"]


@pytest.mark.parametrize("provider", FAMILIES)
async def test_an_async_clients_calls_run_at_once_too(provider, gateway, key, tools):
    seen = asyncio.Queue()
    async with AsyncClient(gateway.address, key) as crib:
        adapter = ADAPTERS[provider](tools)
        messages = await adapter.run(crib, meeting(provider), timeout=20, on_result=seen.put)
    assert texts(provider, messages) == ["0", "1", "2"]
    assert [seen.get_nowait().data for _ in range(3)] == [0, 1, 2]


@pytest.mark.parametrize("blocking", [True, False])
async def test_a_write_starts_only_after_the_calls_before_it(gateway, key, crib, tools, blocking):
    label = {"label": uuid.uuid4().hex}
    # The read would succeed if the write started beside it.
    made = reply("anthropic", ("exported__wait_for_label", label), ("exported__never_ends", label))
    crib.tools.call("exported.defaulted").raise_for_error()
    if blocking:
        messages = AnthropicTools(tools).run(crib, made, timeout=0.3)
    else:
        async with AsyncClient(gateway.address, key) as waiting:
            messages = await AnthropicTools(tools).run(waiting, made, timeout=0.3)
    assert texts("anthropic", messages)[0].startswith("Error (TIMEOUT)")


def test_calls_can_run_one_at_a_time_and_each_has_the_timeout(ask):
    label = {"label": uuid.uuid4().hex}
    calls = ("wait_for_label", label), ("never_ends", label)
    first, second = ask("anthropic", *calls, concurrency=1, timeout=0.1)
    assert first.startswith("Error (TIMEOUT)")
    assert "may or may not" in second


@pytest.mark.parametrize("provider", ["openai-chat", "openai-responses-strict"])
def test_each_mistake_of_the_models_is_text_and_spoils_no_other_call(provider, ask):
    mistakes = {
        'Did you mean "exported__defaulted"?': ("defualted", {}),
        "remove the trailing comma": ("defaulted", '{"n": 1,}'),
        "appears twice": ("odd_names", '{"at_lt": 1, "at_lt": 2}'),
        "must be an object": ("odd_names", "[1]"),
        "give only the first": ("odd_names", {"at_lt": 1, "at<": 2}),
        'must be of type number. Write page_n for "page[n]".': ("odd_names", {"page_n": "x"}),
    }
    *failures, fine = ask(provider, *mistakes.values(), ("defaulted", ""))
    assert fine == "5"
    for wanted, text in zip(mistakes, failures, strict=True):
        assert text.startswith("Error (")
        assert wanted in text


@pytest.mark.parametrize("name", ["exported__defaulted", "exported.defaulted", "defaulted"])
def test_a_tool_that_the_model_was_not_shown_cannot_be_called(name, crib, tools):
    messages = AnthropicTools([named(tools, "tagged")]).run(crib, reply("anthropic", (name, {})))
    [block] = messages[0]["content"]
    assert block["is_error"]
    assert block["content"].startswith("Error (UNKNOWN_TOOL)")


def test_an_approval_is_text_and_the_same_call_then_goes_through(crib, ask):
    call, results = ("shred", {"title": "Emma"}), []
    [stopped] = ask("gemini", call, on_result=results.append)
    assert stopped.startswith("Error (APPROVAL_REQUIRED)")
    assert "make the same call again" in stopped
    crib.approvals.approve(results[0].approval_id)
    assert ask("gemini", call) == ["Shredded Emma"]


@pytest.mark.parametrize(
    ("chat", "anthropic"), [("length", "max_tokens"), ("content_filter", "refusal")]
)
def test_a_call_in_which_the_reply_was_cut_short_is_not_run(crib, tools, chat, anthropic):
    calls = [("exported__defaulted", {})] * 2
    made = {provider: reply(provider, *calls) for provider in FAMILIES[:3]}
    made["openai-responses"]["output"][-1]["status"] = "incomplete"
    made["openai-chat"]["choices"][0]["finish_reason"] = chat
    made["anthropic"]["stop_reason"] = anthropic
    for provider, cut in made.items():
        whole, last = texts(provider, ADAPTERS[provider](tools).run(crib, cut))
        assert whole == "5"
        assert "cut short" in last


@pytest.mark.parametrize("provider", FAMILIES)
def test_no_calls_give_no_messages_but_another_apis_reply_is_refused(provider, crib, tools):
    adapter = ADAPTERS[provider](tools)
    assert adapter.run(crib, reply(provider)) == adapter.run(crib, None) == []
    others = [reply(other, ("exported__defaulted", {})) for other in FAMILIES if other != provider]
    for wrong in (*others, "Hello.", iter([])):
        with pytest.raises(InvalidRequestError, match="cannot read this"):
            adapter.run(crib, wrong)


def test_wrong_arguments_of_run_name_the_remedy(crib):
    with pytest.raises(InvalidRequestError, match="client or session, not dict"):
        AnthropicTools([]).run({}, [])
    with pytest.raises(InvalidRequestError, match="concurrency must be 1 or more"):
        AnthropicTools([]).run(crib, [], concurrency=0)


def test_a_lost_gateway_is_text_if_a_call_may_have_run_and_else_raises(crib, ask, proxy, key):
    label = {"label": uuid.uuid4().hex}
    relayed = Client(proxy.address, key, session=False, reconnect_timeout=0)
    with relayed, ThreadPoolExecutor() as pool:
        calls = ("defaulted", {}), ("never_ends", label)
        asking = pool.submit(ask, "anthropic", *calls, through=relayed, concurrency=1)
        crib.tools.call("wait_for_label", label).raise_for_error()
        proxy.refusing = True
        proxy.cut()
        done, lost = asking.result()
        assert done == "5"
        assert "Check before you repeat it" in lost
        with pytest.raises(UnavailableError):
            ask("anthropic", ("defaulted", {}), ("unknown", {}), through=relayed)


async def test_cancelling_the_run_cancels_its_tools(gateway, key, tools):
    label = uuid.uuid4().hex
    made = reply("openai-chat", ("exported__never_ends", {"label": label}))
    async with AsyncClient(gateway.address, key) as crib, crib.session() as turn:
        running = asyncio.create_task(OpenAIChatTools(tools).run(turn, made))
        await crib.tools.call("wait_for_label", {"label": label})
        running.cancel()
        await asyncio.wait([running])
        ended = await crib.tools.call("wait_for_label", {"label": f"{label} ended"}, timeout=20)
    assert running.cancelled()
    assert ended.success


def test_the_module_loads_no_sdk():
    sdks = {"openai", "anthropic", "google.genai", "langchain_core", "pydantic_ai", "pydantic"}
    check = f"import sys, toolcrib.providers; assert not {sdks} & sys.modules.keys()"
    subprocess.run([sys.executable, "-c", check], check=True)


def test_a_missing_extra_is_named(crib, monkeypatch):
    monkeypatch.delitem(sys.modules, "toolcrib._providers.langchain", raising=False)
    monkeypatch.setitem(sys.modules, "langchain_core.tools", None)
    with pytest.raises(ModuleNotFoundError, match=r"toolcrib\[langchain\]"):
        langchain_tools(crib, [tool({})])
