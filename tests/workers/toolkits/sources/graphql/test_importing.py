"""From SDL or introspection to tools."""

import json
import subprocess
import sys

import graphql
import pytest

from tests.support.providers import export_faults
from tests.support.upstream import Answer
from toolcrib_worker import ConfigError

SHOP = '''
schema { query: Root mutation: Writes }
scalar Money
enum Size { "Fits most." M L @deprecated(reason: "Sold out.") }
input Key @oneOf { id: ID sku: String }
interface Node { id: ID! }
type Item implements Node { id: ID! price: Money old: Int @deprecated }
type Root {
  """One item, caf\u00e9."""
  itemByKey(key: Key!, size: Size! = M, legacy: Int @deprecated(reason: "Use key.")): Item
  node(id: ID!): Node
  stock: Int @deprecated(reason: "Use itemByKey.")
}
type Writes { setPrice(price: Money!): Item }
'''


def names(kit):
    return [tool.name for tool in kit.tools]


async def test_each_root_field_is_a_tool_and_mutations_are_destructive(source):
    _, kit = await source(SHOP)
    assert {tool.name: (tool.side_effects, tool.destructive) for tool in kit.tools} == {
        "query.item_by_key": ("read", False),
        "query.node": ("read", False),
        "query.stock": ("read", False),
        "mutation.set_price": ("write", True),
    }
    item, _, stock, _ = kit.tools
    assert (item.title, item.description) == ("itemByKey", "One item, café.\nReturns Item")
    assert item.input_schema["required"] == ["key"]
    assert item.input_schema["properties"]["size"]["default"] == "M"
    assert stock.description.startswith("Deprecated: Use itemByKey.")
    assert "selection" not in stock.input_schema["properties"]
    assert kit.warnings == []


async def test_every_form_of_a_schema_gives_the_same_tools(serve, attach):
    server = serve(SHOP)
    expected = (await attach(server)).tools
    result = graphql.introspection_from_schema(server.schema)
    windows = SHOP.replace("\n", "\r\n")
    texts = [SHOP, windows.encode("utf-8-sig"), windows.encode("utf-16")]
    texts += [json.dumps(each) for each in ({"data": result}, result, result["__schema"])]
    for text in texts:
        assert (await attach(server, text)).tools == expected
    server.script.append(Answer(body=SHOP.encode()))
    assert (await attach(server, schema=f"{server.url}/schema.graphql")).tools == expected


@pytest.mark.parametrize("lacks", ["isOneOf", "args(includeDeprecated"])
@pytest.mark.parametrize("status", [200, 400, 500])
async def test_an_older_server_is_asked_for_less(serve, attach, lacks, status):
    server = serve(SHOP)
    refusal = Answer(status, {"errors": [{"message": "Unknown."}]})
    server.default = lambda sent: refusal if lacks.encode() in sent.body else server.execute(sent)
    assert (await (await attach(server)).call("query.node", {"id": 1})).success


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (Answer(body={"errors": [{"message": "Not allowed"}]}), "Not allowed. If introspection is"),
        (Answer(401, b"No"), "HTTP 401.* Check `auth`"),
        (Answer(body=b"<html>"), "no GraphQL response. Check the URL"),
        (Answer(301, headers={"location": "/v2?key=1"}), r"has moved to /v2\."),
        (Answer(body={"data": {"__schema": {"types": 3}}}), "not the result of an introspection"),
    ],
)
async def test_a_failed_introspection_names_the_cause(upstream, attach, answer, words):
    upstream.default = lambda request: answer
    with pytest.raises(ConfigError, match=words):
        await attach(upstream)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("type Query {\n a: }", "Line 2, column 5"),
        ("type Item { id: ID }", "no query or mutation"),
        ('{"openapi": "3.0.0"}', "not the result of an introspection"),
        ("type Query { a: " + "[" * 5000, "nested too deeply"),
        ("type Query { a: Int }" + " " * 8 * 2**20, "larger than 8 MiB"),
    ],
    ids=range(5),
)
async def test_a_file_that_is_no_schema_is_refused(upstream, attach, text, words):
    with pytest.raises(ConfigError, match=words):
        await attach(upstream, text)


async def test_a_field_that_cannot_be_a_tool_is_skipped_and_the_rest_work(serve, attach):
    server = serve("type Query { item(n: Int): Item } type Item { id: ID }")
    kit = await attach(
        server,
        """type Query { lost: Nowhere  odd(item: Item): Int  item(n: Int = "x"): Item  back: In }
        type Item { id: ID  lost: Nowhere  back: In }
        input In { a: Int }""",
    )
    assert kit.warnings == [
        'Skipped query.lost: the schema defines no output type "Nowhere".',
        'Skipped query.odd: the argument "item" takes Item, an output type.',
        'Skipped query.back: the schema defines no output type "In".',
    ]
    assert (await kit.call("query.item")).data == {"item": {"id": "text"}}


async def test_a_schema_that_breaks_rules_for_schemas_imports(upstream, attach):
    kit = await attach(
        upstream,
        """extend schema @link(url: "x")
        extend type Query { first: A @aws_iam  at(when: AWSDate, loop: Loop, e: E): AWSDateTime }
        type Query { user_id: Int  userId: Int  none: Empty  either: U }
        type A implements Missing, I @key(fields: "id") { id: ID  id: ID }
        interface I { other: Int }
        input Loop { next: Loop! }
        union U = A | Missing | E
        enum E
        type Empty
        query Stray { first { id } }""",
    )
    assert len(set(names(kit))) == 6
    assert kit.warnings == []
    assert [fault for tool in kit.tools for fault in export_faults(tool)] == []


async def test_a_type_that_is_both_roots_gives_only_mutations(upstream, attach):
    kit = await attach(upstream, "schema { query: R mutation: R } type R { reset: Int }")
    assert names(kit) == ["mutation.reset"]


@pytest.mark.parametrize(
    ("settings", "kept"),
    [
        ({"include": "itemByKey"}, ["query.item_by_key"]),
        ({"include": ["set_*", "Query.node"]}, ["query.node", "mutation.set_price"]),
        ({"exclude": "query.*"}, ["mutation.set_price"]),
        ({"read_only": True, "exclude": "*o*"}, ["query.item_by_key"]),
    ],
)
async def test_the_filter_goes_by_either_name(upstream, attach, settings, kept):
    assert names(await attach(upstream, SHOP, **settings)) == kept


async def test_filters_that_reach_a_whole_database_stay_small_and_still_work(source):
    columns = " ".join(f'"{"About it. " * 20}" column{n}: Compare' for n in range(30))
    tables = (f"input T{n} {{ or: [T{n}!] next: T{(n + 1) % 40} {columns} }}" for n in range(40))
    sdl = f"type Query {{ rows(where: T0): Int }} input Compare {{ eq: Int }} {' '.join(tables)}"
    server, kit = await source(sdl)
    assert len(kit.tools[0].input_schema_json) < 20_000
    assert export_faults(kit.tools[0]) == []
    where = {"column1": {"eq": 1}}
    for _ in range(30):
        where = {"next": where}
    assert (await kit.call("query.rows", {"where": where})).success
    assert server.resolved == [("rows", {"where": where})]
    near = await kit.call("query.rows", {"where": {"column1": {"eq": "1"}}})
    assert near.error_code == "INVALID_ARGUMENTS"


async def test_no_input_schema_passes_64_kb(upstream, attach):
    wide = " ".join(f"member_number_{n}: Int" for n in range(1500))
    sdl = f"type Query {{ held(in: In): Int  spread({wide}): Int }} input In {{ {wide} }}"
    kit = await attach(upstream, sdl)
    assert [len(tool.input_schema_json) < 64_000 for tool in kit.tools] == [True]
    assert "query.spread: its arguments alone take more than" in kit.warnings[0]


def test_the_plugin_loads_without_its_heavy_libraries():
    code = "import sys, toolcrib_worker.toolkits.sources; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {"graphql", "httpx2", "mcp"}.isdisjoint(loaded)
