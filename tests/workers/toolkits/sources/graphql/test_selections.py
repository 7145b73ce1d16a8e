"""The default selection, and the caller's own."""

import contextlib

import graphql
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from toolcrib_worker import ToolError
from toolcrib_worker.toolkits.sources._graphql._defaults import MAX_FIELDS, default_selection
from toolcrib_worker.toolkits.sources._graphql._sdl import read_sdl
from toolcrib_worker.toolkits.sources._graphql._selection import checked_selection

API = """
interface Node { id: ID! }
interface Secretive { secret: String }
type User implements Node {
  id: ID!
  name: String
  nick: String @deprecated
  avatar(size: Int!): String
  pals(first: Int): Users
  root: Query
  writes: Mutation
  hidden: Secretive
}
type Users { pageInfo: Page  edges: [Edge]  nodes: [User]  totalCount: Int }
type Edge { cursor: String  node: User }
type Page { hasNextPage: Boolean  endCursor: String }
type Query implements Node & Secretive {
  id: ID!  secret: String  me: User  users(first: Int): Users  node: Node
}
type Mutation { wipe: Boolean }
"""


async def selected(source, sdl, tool="query.it"):
    server, kit = await source(sdl)
    (await kit.call(tool)).raise_for_error()
    return server.sent["query"].split("{", 2)[2].removesuffix("} }").strip()


async def test_the_default_leaves_out_what_is_deprecated_paged_or_a_root(source):
    assert await selected(source, API, "query.me") == "id name"


async def test_a_connection_gives_its_items_once_and_its_page(source):
    expected = "pageInfo { hasNextPage endCursor } nodes { id name } totalCount"
    assert await selected(source, API, "query.users") == expected


async def test_a_type_that_holds_itself_is_followed_once(source):
    sdl = "type Query { it: U } type U { name: String pals: [U] }"
    assert await selected(source, sdl) == "name pals { name }"


async def test_a_type_with_nothing_to_select_gives_its_name(source):
    assert await selected(source, "type Query { it: U } type U { pals: [U] }") == "__typename"


async def test_cases_whose_fields_clash_get_aliases(source):
    sdl = """type Query { it: U } union U = A | B
    type A { id: ID  n: Int  at: X }  type B { id: ID  n: Int!  at: Y }
    type X { v: Int }  type Y { v: String }"""
    assert await selected(source, sdl) == (
        "__typename ... on A { id n at { v } } ... on B { id n_B: n at_B: at { v } }"
    )


async def test_a_wide_type_keeps_what_identifies_it(source):
    wide = " ".join(f"f{n}: Int" for n in range(300))
    fields = (await selected(source, f"type Query {{ it: U }} type U {{ {wide} id: ID }}")).split()
    assert (len(fields), fields[-1]) == (MAX_FIELDS, "id")


@pytest.mark.parametrize(
    ("field", "group"),
    [
        ("cache", "type CacheMutation { flush: Int }"),
        ("cache(id: ID)", "type CacheOps { flush: Int }"),
        ("cache", "type Cache { flush: Int  drop(key: ID!): Int }"),
    ],
)
async def test_no_default_runs_the_mutations_of_a_group(source, field, group):
    sdl = f"type Query {{ a: Int }} type Mutation {{ {field}: {group.split()[1]} }} {group}"
    flushed = []
    _, kit = await source(sdl, flush=lambda request: flushed.append(1))
    assert (await kit.call("mutation.cache")).error == "selection: is required."
    assert (await kit.call("mutation.cache", {"selection": " "})).success
    assert not flushed
    assert (await kit.call("mutation.cache", {"selection": "flush"})).success
    assert flushed


@pytest.mark.parametrize(
    "selection",
    [
        "n: name, pals(first: 1) { totalCount }  # A comment }",
        "\ufeff# Braces may be given.\r\n{ n: name ... on User { pals { totalCount } } }",
        "n: name id @skip(if: true) ... { pals { totalCount } }",
    ],
)
async def test_the_caller_can_select(source, selection):
    _, kit = await source(API)
    result = await kit.call("query.me", {"selection": selection})
    assert result.data == {"me": {"n": "text", "pals": {"totalCount": 7}}}


async def test_a_selection_is_refused_before_it_is_sent(source):
    server, kit = await source(API)
    refusals = {
        "id } secret me { id": "closes a bracket",
        "id } } mutation { wipe": "closes a bracket",
        "{ id } mutation { wipe }": "Give only fields",
        "{ ...F } fragment F on User { id }": "Give only fields",
        "...F": "Give only fields",
        "mutation { wipe }": 'User has no field "mutation"',
        "root { secret }": "Query.secret is a root field",
        "root { __schema { types { name } } }": 'no field "__schema"',
        "writes { a: wipe }": "Mutation.wipe is a root field",
        "... on Node { ... on Query { secret } }": "Query.secret is a root field",
        "hidden { secret }": "Secretive.secret is a root field",
        "id @export(as: 1)": "no directives",
        "avatar(size: $n)": "cannot use variables",
        "nome": "User has: id: ID!, name: String, avatar(size: Int!): String",
        "pals": "Select fields of Users",
        "pals {}": "Give only fields|Select fields of Users",
        "name { id }": "no fields to select",
        "... on Nobody { id }": 'no type "Nobody"',
        'avatar(size: "': "Line 1, column 15",
        "pals { nodes { " * 10 + "id" + " } }" * 10: "more than 20 levels deep",
        "avatar(size: " + "[" * 9000: "more than 20 levels deep",
        "id " * 7000: "longer than 20000",
    }
    for selection, words in refusals.items():
        result = await kit.call("query.me", {"selection": selection})
        assert result.error_code == "INVALID_ARGUMENTS", selection
        assert any(each in result.error for each in words.split("|")), result.error
    assert server.received == []


_OPENERS = ["root", "writes", "hidden", "x: root", "...", "... on Query", "... on Secretive"]
_SELECTIONS = st.recursive(
    st.sampled_from(["id", "secret", "wipe", "__typename", "} secret me {", "# }\r", '"""']),
    lambda inner: (
        st.builds("{} {{ {} }}".format, st.sampled_from(_OPENERS), inner)
        | st.builds("{} {}".format, inner, inner)
    ),
    max_leaves=3,
)
OURS, THEIRS = read_sdl(API), graphql.build_schema(API)


@given(_SELECTIONS)
def test_no_selection_runs_a_second_root_field(selection):
    ran = []

    def resolve(parent, info, **arguments):
        ran.append((info.parent_type.name, info.field_name))
        is_leaf = graphql.is_leaf_type(graphql.get_named_type(info.return_type))
        return "text" if is_leaf else {"__typename": "Query"}

    with contextlib.suppress(ToolError):
        text = checked_selection(OURS, OURS.types["User"], selection)
        document = graphql.parse(f"{{ me {text} }}")
        assert len(document.definitions) == 1
        graphql.execute(THEIRS, document, field_resolver=resolve)
        assert [each for each in ran if each[0] != "User"] == [("Query", "me")]


_TYPES = st.builds(
    str.format,
    st.sampled_from(["{}", "{}!", "[{}]"]),
    st.sampled_from(["Int", "String", "A", "B", "C", "U", "I"]),
)
_NAMES = ["a", "b", "a_B", "node", "nodes", "edges", "pageInfo", "c(n: Int!)", "d(n: Int)"]
_FIELDS = st.dictionaries(st.sampled_from(_NAMES), _TYPES, min_size=1)


@settings(max_examples=40)
@given(st.tuples(_FIELDS, _FIELDS, _FIELDS), st.sampled_from("AUI"), st.sampled_from([0, 40]))
def test_every_default_is_valid_and_bounded(types, result, width):
    sdl = f"type Query {{ it: {result} }} union U = A | B | C  interface I {{ id: ID  up: I }}"
    for name, fields in zip("ABC", types, strict=True):
        own = [f"{k}: {v}" for k, v in fields.items()] + [f"w{n}: Int" for n in range(width)]
        sdl += f" type {name} implements I {{ id: ID!  up: {name} {' '.join(own)} }}"
    schema = read_sdl(sdl)
    text = default_selection(schema, schema.types[result], is_payload=False)
    document = graphql.parse(f"{{ it {{ {text} }} }}")
    rules = [
        graphql.FieldsOnCorrectTypeRule,
        graphql.OverlappingFieldsCanBeMergedRule,
        graphql.ProvidedRequiredArgumentsRule,
        graphql.ScalarLeafsRule,
    ]
    assert graphql.validate(graphql.build_schema(sdl), document, rules) == []
    words = [word for word in text.split() if word.isidentifier()]
    assert len(words) - 2 * words.count("on") <= MAX_FIELDS
