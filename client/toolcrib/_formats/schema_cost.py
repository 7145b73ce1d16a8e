"""Whether explaining a mismatch would take too long.

Deciding that a value fits takes linear time. Listing its errors builds all of them, at 20
microseconds and a kilobyte each. It visits every branch of every union, and through `$ref` those
multiply: 16 levels of a recursive union take a quarter of a minute.
"""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from toolcrib._formats.shape import follow_ref

_MAX_REPEATS = 2000

_SAME_VALUE = ("allOf", "anyOf", "oneOf", "not", "if", "then", "else")
_ANY_ITEM = ("items", "additionalItems", "unevaluatedItems", "contains")
_ANY_MEMBER = ("additionalProperties", "unevaluatedProperties")


def is_explainable(root: dict[str, Any], value: Any, max_visits: int) -> bool:
    """It counts each check that a validator might make, and errs towards too many."""
    pending: list[tuple[Any, Any, int]] = [(root, value, 0)]
    seen: set[tuple[int, int]] = set()
    visits = 0
    while pending:
        schema, value, place = pending.pop()
        seen.add((id(schema), place))
        if (visits := visits + 1) - len(seen) > _MAX_REPEATS or visits + len(pending) > max_visits:
            return False
        if isinstance(schema, list):
            pending += [(each, value, place) for each in schema]
        elif isinstance(schema, dict):
            if "$id" in schema and schema is not root:
                return False  # References below it start from there.
            for keyword in schema.keys() & {"$ref", "$dynamicRef", "$recursiveRef"}:
                if not isinstance(target := follow_ref(root, str(schema[keyword])), dict | bool):
                    return False
                pending.append((target, value, place))
            pending += [(each, value, place) for each in _for_the_whole(schema)]
            parts = islice(_for_parts(schema, value), max_visits)
            pending += [(inner, part, hash((place, key))) for inner, key, part in parts]
    return True


def _for_the_whole(schema: dict[str, Any]) -> Iterator[Any]:
    yield from (schema[keyword] for keyword in _SAME_VALUE if keyword in schema)
    for keyword in ("dependentSchemas", "dependencies"):
        yield from schema.get(keyword, {}).values()


def _for_parts(schema: dict[str, Any], value: Any) -> Iterator[tuple[Any, str | int, Any]]:
    if isinstance(value, list):
        for keyword in ("prefixItems", *_ANY_ITEM):
            if (inner := schema.get(keyword)) is not None:
                schemas = inner if isinstance(inner, list) else [inner] * len(value)
                yield from zip(schemas, range(len(value)), value, strict=False)
    elif isinstance(value, dict):
        named = schema.get("properties", {})
        patterned = list(schema.get("patternProperties", {}).values())
        others = [schema[keyword] for keyword in _ANY_MEMBER if keyword in schema]
        for key, part in value.items():
            for inner in patterned + ([named[key]] if key in named else others):
                yield inner, key, part
            if "propertyNames" in schema:
                yield schema["propertyNames"], f"name of {key}", key
