"""Declaring tools, and setting a configuration up."""

import contextlib
import functools

import pytest
from pydantic import BaseModel

from tests.workers.sdk.calling import call, data_of, spec_of
from toolcrib_worker import ConfigError, Context, PluginError, SetupContext, Tool, Toolkit
from toolcrib_worker.testing import FakeContext, running


class Settings(BaseModel):
    tables: list[str] = []
    writable: bool = False


@pytest.fixture
def toolkit():
    return Toolkit("notes", config=Settings)


async def test_a_decorated_function_stays_callable_and_has_its_spec(toolkit):
    @toolkit.tool(side_effects="write", name="items.create", tags="text")
    def create(title: str) -> str:
        """Add an item."""
        return title.upper()

    assert create("a") == "A"
    assert (create.spec.path, create.spec.name) == ("notes.items.create", "items.create")
    assert (create.spec.description, create.spec.tags) == ("Add an item.", ["text"])
    async with running(toolkit) as kit:
        assert (await kit.call("items.create", {"title": "b"})).data == "B"


@pytest.mark.parametrize("side_effects", ["none", "read", "write", "external"])
def test_side_effects_set_the_other_defaults(side_effects):
    spec = spec_of(lambda: None, side_effects=side_effects)
    changes = side_effects in ("write", "external")
    assert (spec.destructive, spec.idempotent) == (changes, not changes)
    assert not spec_of(lambda: None, side_effects=side_effects, destructive=False).destructive


@pytest.mark.parametrize(
    ("options", "function", "cause"),
    [
        *(({"name": n}, lambda: 0, "not a valid name") for n in ("Up", "a-b", "a..b", "a.", "1a")),
        ({"name": "a", "side_effects": "reads"}, lambda: 0, "must be one of none, read"),
        ({"name": "a", "descripton": ""}, lambda: 0, 'no option "descripton"'),
        ({"name": "a"}, lambda *rest: 0, '"rest" cannot be passed by name'),
        ({}, type("Idle", (), {}), "needs a `__call__`"),
    ],
)
def test_a_mistaken_declaration_says_what_is_wrong(toolkit, options, function, cause):
    with pytest.raises(PluginError, match=cause):
        toolkit.tool(**{"side_effects": "read"} | options)(function)


def test_the_decorator_needs_its_side_effects_and_named_options(toolkit):
    with pytest.raises(TypeError, match="side_effects"):
        toolkit.tool(lambda: 0)
    with pytest.raises(PluginError, match="Name each option"):
        toolkit.tool("search", side_effects="read")


def test_two_tools_cannot_share_a_name(toolkit):
    toolkit.tool(side_effects="read", name="a")(lambda: 0)
    with pytest.raises(PluginError, match='two tools called "a"'):
        toolkit.tool(side_effects="read", name="a")(lambda: 0)


def first(ctx, n: int):
    return ctx.user_id


def last(n: int, context: Context[Settings] | None = None):
    return context.user_id


async def keyword_only(*, ctx: Context, n: int):
    return ctx.user_id


@pytest.mark.parametrize("tool", [first, last, keyword_only])
async def test_the_context_may_be_any_parameter(tool):
    assert await data_of(tool, {"n": 1}) == "tester"
    assert list(tool.spec.input_schema["properties"]) == ["n"]


async def test_a_caller_cannot_fill_the_context_or_what_a_partial_fixed():
    def tool(ctx, table, **rest):
        return table

    fixed = functools.partial(tool, table="orders")
    assert await data_of(fixed, {"other": 1}) == "orders"
    for name in ("ctx", "table"):
        assert f"{name}: is not expected" in (await call(fixed, {name: "users"})).error


async def test_a_tool_may_be_under_another_decorator():
    async def inner(n: int) -> int:
        return n + 1

    @functools.wraps(inner)
    def outer(**arguments):
        return inner(**arguments)

    assert await data_of(outer, {"n": 1}) == 2


async def test_a_class_has_one_object_for_each_configuration(toolkit):
    @toolkit.tool(side_effects="read")
    class NextTable:
        """Name the next table."""

        def __init__(self, setup: SetupContext[Settings]):
            self.tables = iter(setup.config.tables)

        async def __call__(self, prefix: str = "") -> str:
            return prefix + next(self.tables)

    assert (NextTable.spec.name, NextTable.spec.description) == ("next_table", NextTable.__doc__)
    async with (
        running(toolkit, {"tables": ["a", "b"]}) as one,
        running(toolkit, {"tables": ["z"]}) as two,
    ):
        assert [(await kit.call("next_table")).data for kit in (one, two, one)] == ["a", "z", "b"]


async def test_the_settings_decide_which_tools_there_are(toolkit):
    toolkit.tool(side_effects="write", name="drop", when=lambda s: s.writable)(lambda: 0)

    async def count(table: str, at_least: int = 0) -> str:
        """Count rows."""
        return table

    @toolkit.lifespan
    def build(setup):
        setup.set_tools(
            Tool(functools.partial(count, table=t), name=f"{t}.count", side_effects="read")
            for t in setup.config.tables
        )
        yield

    async with running(toolkit, {"tables": ["a", "b"]}) as kit:
        assert [tool.name for tool in kit.tools] == ["a.count", "b.count"]
        assert kit.tools[0].description == "Count rows."
        assert list(kit.tools[0].input_schema["properties"]) == ["at_least"]
        assert (await kit.call("b.count")).data == "b"
        assert (await kit.call("drop")).error_code == "UNKNOWN_TOOL"
    async with running(toolkit, {"writable": True}) as kit:
        assert [tool.name for tool in kit.tools] == ["drop"]


def plain_lifespan(setup):
    setup.warn("Slow.")
    yield "open"
    setup.config.tables.append("closed")


async def async_lifespan(setup):
    for state in plain_lifespan(setup):
        yield state


@pytest.mark.parametrize(
    "lifespan",
    [
        plain_lifespan,
        async_lifespan,
        contextlib.contextmanager(plain_lifespan),
        contextlib.asynccontextmanager(async_lifespan),
    ],
)
async def test_a_lifespan_gives_the_state_and_tears_it_down(toolkit, lifespan):
    seen = []
    toolkit.lifespan(lifespan)
    toolkit.tool(side_effects="read", name="look")(lambda ctx: seen.append(ctx))
    async with running(toolkit) as kit:
        await kit.call("look")
        assert (seen[0].state, seen[0].config.tables, kit.warnings) == ("open", [], ["Slow."])
    assert seen[0].config.tables == ["closed"]


async def test_a_lifespan_can_refuse_the_settings(toolkit):
    @toolkit.lifespan
    async def connect():
        raise ConfigError("There is no such table.", field="tables")
        yield

    with pytest.raises(ConfigError) as refused:
        async with running(toolkit):
            pass
    assert refused.value.problems[0].field == "tables"


async def test_a_fake_context_has_storage_and_keeps_events():
    async def tool(ctx):
        await ctx.progress(1, 2)
        ctx.logger.info("Hello %s", ctx.user_id)
        await ctx.storage.set("n", await ctx.storage.get("n") + ctx.config)

    ctx = FakeContext(10, user_id="ana", storage={"n": 1})
    await tool(ctx)
    assert await ctx.storage.get("n") == 11
    assert [event.kind for event in ctx.events] == ["progress", "log"]
    assert ctx.events[1].data["message"] == "Hello ana"


async def test_running_keeps_each_users_storage_apart(toolkit):
    @toolkit.tool(side_effects="write")
    def bump(ctx: Context) -> int:
        n = ctx.wait(ctx.storage.get("n", 0)) + 1
        ctx.wait(ctx.storage.set("n", n))
        return n

    async with running(toolkit) as kit:
        assert [(await kit.call("bump", user_id=user)).data for user in "aab"] == [1, 2, 1]
