"""Asking a server for its schema, and reading the answer."""

from typing import Any

from toolcrib_worker import ConfigError, ToolError
from toolcrib_worker.toolkits.sources._documents import MAX_DOCUMENT_BYTES
from toolcrib_worker.toolkits.sources._graphql._endpoint import Endpoint
from toolcrib_worker.toolkits.sources._graphql._schema import Member, Schema, Type
from toolcrib_worker.toolkits.sources._settings import MIB

# graphql-core's query also asks for directives, which tools do not need and old servers refuse.
_QUERY = """query IntrospectionQuery { __schema {
  queryType { name }
  mutationType { name }
  types {
    kind name description %(one_of)s
    fields(includeDeprecated: true) {
      name description isDeprecated deprecationReason type { ...Type } args%(all)s { ...Input }
    }
    inputFields%(all)s { ...Input }
    enumValues(includeDeprecated: true) { name description isDeprecated deprecationReason }
    interfaces { name }
    possibleTypes { name }
  }
} }
fragment Input on __InputValue { name description defaultValue type { ...Type } %(deprecation)s }
fragment Type on __Type { kind name %(wrapped)s }"""

_OLDEST = dict.fromkeys(("one_of", "all", "deprecation"), "")
_OLDEST["wrapped"] = "ofType { kind name " * 7 + "}" * 7
_NEWER = _OLDEST | {
    "all": "(includeDeprecated: true)",
    "deprecation": "isDeprecated deprecationReason",
}
_QUERIES = [_QUERY % parts for parts in (_NEWER | {"one_of": "isOneOf"}, _NEWER, _OLDEST)]
"""A server refuses a query that names what its revision of GraphQL lacks, so they ask ever less."""

_SIGN_IN = "Check `auth`. Introspection has no calling user's token: for that, give `schema`."


async def introspect(endpoint: Endpoint) -> Schema:
    """Raises `ConfigError`."""
    for query in _QUERIES:
        try:
            response = await endpoint.post(None, query, {}, safe=True, max_bytes=MAX_DOCUMENT_BYTES)
        except ToolError as error:
            raise ConfigError(str(error), field="endpoint") from None
        if response.truncated:
            message = f"Its schema is larger than {MAX_DOCUMENT_BYTES // MIB} MiB. Give `schema`."
            raise ConfigError(message, field="endpoint")
        if isinstance(response.data, dict) and response.data.get("__schema"):
            return read_introspection(response.data, "endpoint")
        if response.status in (401, 403, 404, 429) or response.status > 500:
            break
    hint = "If introspection is off, give `schema`." if response.is_graphql else "Check the URL."
    hint = _SIGN_IN if response.status in (401, 403) else hint
    raise ConfigError(f"Introspection failed. {response.complaint} {hint}", field="endpoint")


def read_introspection(result: Any, setting: str) -> Schema:
    """From a whole response, its `data`, or the `__schema` in that. Raises `ConfigError`."""
    try:
        for wrapper in ("data", "__schema"):
            result = result.get(wrapper) or result
        types = [_type(entry) for entry in _named(result["types"])]
        query, mutation = (result.get(key) or {} for key in ("queryType", "mutationType"))
        return Schema(types, _text(query.get("name")), _text(mutation.get("name")))
    except (AttributeError, LookupError, RecursionError, TypeError):
        message = "It gives JSON that is not the result of an introspection query."
        raise ConfigError(message, field=setting) from None


def _type(entry: dict[str, Any]) -> Type:
    return Type(
        entry["name"],
        entry["kind"],
        _text(entry.get("description")),
        _members(entry.get("fields") or entry.get("inputFields") or entry.get("enumValues")),
        [each["name"] for each in _named(entry.get("interfaces"))],
        [each["name"] for each in _named(entry.get("possibleTypes"))],
        entry.get("isOneOf") is True,
    )


def _members(entries: Any) -> dict[str, Member]:
    return {
        entry["name"]: Member(
            entry["name"],
            _type_text(entry.get("type")),
            _text(entry.get("description")),
            _text(entry.get("deprecationReason")) if entry.get("isDeprecated") else None,
            None if entry.get("defaultValue") is None else _text(entry["defaultValue"]),
            _members(entry.get("args")),
        )
        for entry in _named(entries)
    }


def _type_text(reference: Any) -> str:
    """A type that is wrapped more deeply than the query goes comes out without a name."""
    if not isinstance(reference, dict):
        return ""
    form = {"LIST": "[{}]", "NON_NULL": "{}!"}.get(_text(reference.get("kind")))
    return form.format(_type_text(reference.get("ofType"))) if form else _text(reference["name"])


def _named(entries: Any) -> list[dict[str, Any]]:
    return [entry for entry in entries or () if entry and isinstance(entry.get("name"), str)]


def _text(value: Any) -> str:
    return value if isinstance(value, str) else ""
