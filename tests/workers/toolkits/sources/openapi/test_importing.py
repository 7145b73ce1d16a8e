"""From a document's text to named tools."""

import codecs
import json
import re
from decimal import Decimal

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from tests.workers.toolkits.sources.openapi.documents import (
    INTEGER,
    document,
    having,
    operation,
    parameter,
    ref,
    taking,
)
from toolcrib_worker import ConfigError
from toolcrib_worker.toolkits.sources._importing import Unimportable
from toolcrib_worker.toolkits.sources._openapi import _tools
from toolcrib_worker.toolkits.sources._openapi._parser import parse

YAML = """\
openapi: 3.0
x-common: &common {in: query, required: True}
paths:
  /f:
    GET:
      operationId: op
      tags: t
      summary: 2020-02-02
      parameters:
        - {<<: *common, name: day, schema: {type: string, enum: [2020-02-02, 1.10, 007, 1:30]}}
        - {<<: *common, name: on, schema: {enum: [on, no, NULL]}}
      responses:
        200: {content: {text/csv: {example: {{unquoted}}}}}
"""

NAMES = {
    ("get", "/pet/{id}", "pet", "getPetById"): "pet.get",
    ("post", "/pet", "pet", "addPet"): "pet.add",
    ("get", "/repos/{r}", "repos", "repos/list-for-org"): "repos.list_for_org",
    ("get", "/vm", "VirtualMachines", "VirtualMachines_Get"): "virtual_machines.get",
    ("get", "/drive", "files", "drive.files.list"): "files.list",
    ("get", "/api/v1/charges", None, "GetCharges"): "charges.get",
    ("get", "/v2/users/{userId}/keys/{id}", None, None): "users.get_keys_by_id",
    ("get", "/", None, None): "root.get",
    ("put", "/shop", "商店", "更新"): "shop.put",
    ("get", "/cat", "cat", "getCat"): "cat.get_cat",
    ("get", "/cat/{id}", "cat", "getCatById"): "cat.get_cat_by_id",
    ("get", "/dog/a", "dog", "twice"): "dog.get_a",
    ("get", "/dog/b", "dog", "twice"): "dog.get_b",
}


def of_routes(routes):
    paths = {}
    for method, path, tag, name in routes:
        paths.setdefault(path, {})[method] = {"tags": [tag], "operationId": name}
    return document(paths)


def by_route(kit):
    return {tool.description: tool.name for tool in kit.tools}


@pytest.mark.parametrize(
    "saved",
    [
        YAML.encode(),
        codecs.BOM_UTF8 + YAML.replace("\n", "\r\n").encode(),
        f"---\n{YAML}# \x80\n---\n".encode("utf-16"),
        f"{YAML}# Grüße aus München\n".encode("cp1252"),
    ],
    ids=["plain", "windows", "utf-16", "cp1252"],
)
async def test_yaml_leaves_text_as_text(attach, upstream, saved):
    kit = await attach(saved)
    schema = kit.tools[0].input_schema
    assert schema["properties"]["day"]["enum"] == ["2020-02-02", "1.10", "007", "1:30"]
    assert (schema["properties"]["on"]["enum"], schema["required"]) == (
        ["on", "no", "NULL"],
        ["day", "on"],
    )
    await kit.call("t.op", {"day": "2020-02-02", "on": "no"})
    assert upstream.last.target == "/f?day=2020-02-02&on=no"
    assert (upstream.last.headers["accept"], kit.tools[0].title) == ("text/csv", "2020-02-02")


SCALARS = st.none() | st.booleans() | st.integers() | st.text("ab1.:- é\n#'")
VALUES = st.recursive(
    SCALARS, lambda inner: st.lists(inner) | st.dictionaries(st.text("ab1"), inner), max_leaves=8
)


@given(VALUES)
def test_yaml_and_json_read_alike(value):
    root = {"a": value, "b": value}
    assert parse(yaml.safe_dump(root), pytest.fail) == parse(json.dumps(root), pytest.fail) == root


@given(st.text("{}[]:,-&*<?!|\"' \na1", max_size=20))
def test_any_text_is_read_or_refused(text):
    try:
        json.dumps(parse(text, str), default=Decimal.__str__)
    except Unimportable as error:
        assert "line" in str(error) or "documents" in str(error)


BOMB = "openapi: 3.0.0\na0: &a0 [x]\n" + "".join(
    f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(30)
)
LADDER = "a0: &a0 []\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(300))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (BOMB, "aliases expand to more than 32 MiB"),
        ("a: &a [*a]", "line 1: .* no complete anchor"),
        (LADDER, "more than 200 levels"),
        ("a: " + "[" * 100_000, "more than 200 levels"),
        ('{"a":' * 201 + "1" + "}" * 201, "more than 200 levels"),
        ('{"a":' * 100_000, "more than 200 levels"),
        ('{"a":[' + "0," * 5_000_000, "more than 5,000,000 values"),
        ('{"openapi": "3.0.0"\n]', "line 2, column 1 is not valid JSON"),
        ("openapi: 3.0.0\n\tpaths: {}", "line 2: it is not valid YAML"),
        ("openapi:\xa03.0.0\npaths: {}", "line 1: it has a no-break space"),
        ("openapi: 3.0.0\npaths:\n\xa0\xa0/f: {}", "line 3: it has a no-break space"),
        ("// Ours\n{}", "JSON has no comments"),
        ("```json\n{}\n```", "Markdown fence"),
        ("<!DOCTYPE html>", "it is HTML"),
        ("", "no `openapi` or `swagger`"),
        ("swaggerVersion: '1.2'", "its version is 1.2"),
    ],
    ids=lambda value: value[:20],
)
async def test_a_document_that_cannot_be_used_is_refused(attach, text, cause):
    with pytest.raises(ConfigError, match=cause) as refusal:
        await attach(text)
    assert refusal.value.problems[0].field == "spec"


async def test_a_file_past_the_size_limit_is_refused(attach, tmp_path):
    with (tmp_path / "big").open("wb") as file:
        file.truncate(64 * 1024 * 1024 + 1)
    with pytest.raises(ConfigError, match="larger than 64 MiB"):
        await attach(spec=str(tmp_path / "big"))


async def test_all_schemas_together_have_a_limit(attach, monkeypatch):
    monkeypatch.setattr(_tools, "MAX_SCHEMAS_BYTES", 500)
    with pytest.raises(ConfigError, match="Pick fewer operations"):
        await attach(of_routes(NAMES))
    assert (await attach(of_routes(NAMES), include="pet.*")).tools


async def test_names_are_readable_and_depend_on_neither_order_nor_filter(attach):
    wanted = {f"{method.upper()} {path}": name for (method, path, *_), name in NAMES.items()}
    assert by_route(await attach(of_routes(NAMES))) == wanted
    assert by_route(await attach(of_routes(reversed(NAMES)))) == wanted
    assert by_route(await attach(of_routes(NAMES), include="GET /cat")) == {
        "GET /cat": "cat.get_cat"
    }


async def test_operations_that_nothing_readable_tells_apart_get_a_suffix(attach):
    routes = [("get", path, None, None) for path in ("/v1/a", "/v2/a")]
    names = by_route(await attach(of_routes(routes)))
    assert names == by_route(await attach(of_routes(routes[::-1])))
    assert len({name.removeprefix("a.get_") for name in names.values()}) == 2


async def test_a_filter_takes_names_ids_routes_paths_and_tags(attach):
    wanted = ["root.*", "GetCharges", "POST /pet", "/dog/*", "VirtualMachines"]
    kit = await attach(of_routes(NAMES), include=wanted, exclude="*_b")
    assert [tool.name for tool in kit.tools] == [
        *("pet.add", "virtual_machines.get", "charges.get", "root.get", "dog.get_a")
    ]


async def test_only_safe_methods_are_not_destructive(attach):
    methods = ("get", "head", "options", "post", "put", "patch", "delete", "trace")
    api = document({"/f": {method: {} for method in methods}})
    tools = (await attach(api)).tools
    assert [tool.destructive for tool in tools] == [False] * 3 + [True] * 5
    assert [tool.read_only for tool in tools] == [True] * 3 + [False] * 5
    assert len((await attach(api, read_only=True)).tools) == 3


@pytest.mark.parametrize(
    ("path", "name", "reads"),
    [
        ("/f", "deleteItem", False),
        ("/f", "sendSms", False),
        ("/f", "items/delete-one", False),
        ("/f", "Items_Delete", False),
        ("/items/{id}/cancel", "", False),
        ("/f", "Transfer_Get", True),
        ("/f", "settings", True),
        ("/run/{id}", "getRun", True),
    ],
)
async def test_a_get_with_a_changing_verb_is_a_write(attach, path, name, reads):
    api = document({path: {"get": {"operationId": name}}})
    assert [tool.read_only for tool in (await attach(api)).tools] == [reads]
    assert [tool.read_only for tool in (await attach(api, reads=[path])).tools] == [True]


@pytest.mark.parametrize(
    ("pattern", "advice"),
    [("deletItem", "deleteItem"), ("delte*", "delet*"), ("unrelated", "Correct it")],
)
async def test_a_mistyped_exclude_is_refused(attach, pattern, advice):
    api = document({"/f": {"delete": {"operationId": "deleteItem"}}})
    with pytest.raises(ConfigError, match=re.escape(advice)):
        await attach(api, exclude=[pattern])
    assert len((await attach(api, exclude=["admin*"])).tools) == 1


async def test_an_operation_that_cannot_be_imported_is_skipped_and_reported(attach):
    broken = {
        "/a": {"get": {"parameters": [{"$ref": "#/nope"}]}},
        "/b": {"get": {"parameters": [{"$ref": "#/paths/~1b/get/parameters/0"}]}},
        "/c": taking(ref("Gone"), operationId="c")["paths"]["/f"],
        "/d": {"get": {"parameters": [{"name": "n", "in": "moon"}]}},
        "/e": {"get": "text"},
        "/g": {"$ref": "#/nope"},
        "/h": {"get": {"parameters": [parameter(f"{n:0200}") for n in range(400)]}},
        "/../i": {"get": {}},
    }
    kit = await attach(document(broken | operation()["paths"] | {"x-note": 1}))
    assert [tool.name for tool in kit.tools] == ["t.op"]
    assert sorted(re.search(r"/[./\w]+", line)[0] for line in kit.warnings) == sorted(broken)
    assert 'Skipped GET /a: the reference "#/nope" leads nowhere.' in kit.warnings


async def test_a_key_that_is_given_twice_is_reported(attach):
    kit = await attach("openapi: 3.1.0\npaths:\n  /f: {get: {}}\n  /f: {put: {}}")
    assert [tool.name for tool in kit.tools] == ["f.put"]
    assert '"/f"' in kit.warnings[0]


async def test_other_files_are_read_only_from_the_named_folder(attach, upstream, tmp_path):
    folder = tmp_path / "my api"
    (folder / "parts").mkdir(parents=True)
    (tmp_path / "outside.json").write_text(json.dumps(operation()["paths"]["/f"]))
    (folder / "link.json").symlink_to(tmp_path / "outside.json")
    files = {
        "api.json": document(
            {
                "/f": {"$ref": "parts/f.json"},
                "/out": {"$ref": "../outside.json"},
                "/link": {"$ref": "link.json"},
                "/url": {"$ref": f"{upstream.url}/f.json"},
                "/gone": {"$ref": "gone.json"},
            },
            schemas={"N": INTEGER},
        ),
        "parts/f.json": taking({"$ref": "types.json#/Tree"})["paths"]["/f"],
        "parts/types.json": {
            "Tree": having(kid={"$ref": "#/Tree"}, n={"$ref": "../api.json#/components/schemas/N"})
        },
    }
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))

    kit = await attach(spec=str(folder / "api.json"))
    assert not kit.tools and "`spec_folder`" in kit.warnings[0]
    kit = await attach(spec=str(folder / "api.json"), spec_folder=str(folder))
    assert (len(kit.tools), len(kit.warnings), upstream.received) == (1, 4, [])
    assert (await kit.call("t.op", {"body": {"kid": {"n": 1}}})).success
    assert not (await kit.call("t.op", {"body": {"kid": {"n": "x"}}})).success
