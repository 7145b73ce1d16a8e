"""Arguments made from a tool's input schema alone, as a model would have to make them."""

import base64
import functools
import math
import re

from hypothesis import Phase, find, settings
from hypothesis import strategies as st

AWKWARD = "a b/c&d=e+f%"
FILE = b"\x00\xff\r\nfile"

_DEEPEST = 30
_FORMATS = {
    "byte": "aGk=",
    "date": "2020-02-02",
    "date-time": "2020-02-02T08:00:00Z",
    "duration": "P1D",
    "email": "ana@example.com",
    "hostname": "example.com",
    "ipv4": "192.0.2.1",
    "ipv6": "2001:db8::1",
    "time": "08:00:00Z",
    "uri": "https://example.com/a?b=c",
    "uuid": "0b7e6d3a-5c1f-4f7e-9a52-3d1c8e6f2a40",
}


def generate(schema, levels, chance):
    """Optional members are given down to `levels`, and `chance` picks among choices."""

    def value(node, depth):
        node = _plain(node, schema, chance if depth < _DEEPEST else None)
        kinds = node.get("type", "object" if "properties" in node else "string")
        kind = kinds if isinstance(kinds, str) else kinds[0]
        if "enum" in node:
            return chance.choice([one for one in node["enum"] if one is not None] or [None])
        if kind == "object":
            members, rest = node.get("properties", {}), node.get("additionalProperties")
            if "filename" in members:  # A file's own type would replace the one that is declared.
                members = {name: one for name, one in members.items() if name != "content_type"}
            names = [*node.get("required", ()), *(members if depth < levels else ())]
            names = names or list(members)[: max(node.get("minProperties", 0), depth > 0)]
            made = {name: value(members.get(name, {}), depth + 1) for name in dict.fromkeys(names)}
            if not members and rest is not False and depth > 0:
                made["key"] = value(rest if isinstance(rest, dict) else {}, depth + 1)
            return made
        if kind == "array":
            count = max(node.get("minItems", 0), 0 if depth > levels + 4 else 1)
            count += depth < levels and not node.get("uniqueItems")
            count = min(count, node.get("maxItems", count))
            places = node.get("prefixItems") or [node.get("items", {})] * count
            return [value(place, depth + 1) for place in places]
        if kind in ("integer", "number"):
            return _number(node, kind)
        return {"boolean": True, "null": None}[kind] if kind != "string" else _string(node)

    return value(schema, 0)


def _plain(node, root, chance):
    """With references followed, and one branch of each choice merged in."""
    node = dict(node)
    if reference := node.pop("$ref", None):
        return _plain(root["$defs"][reference.rpartition("/")[2]] | node, root, chance)
    parts = node.pop("allOf", [])
    if options := node.pop("anyOf", None):
        options = [one for one in options if one and not _is_blank(one)] or options
        parts = [*parts, chance.choice(options) if chance else options[0]]
    for part in (_plain(one, root, chance) for one in parts):
        both = {"required": [*node.get("required", ()), *part.get("required", ())]}
        if members := node.get("properties", {}) | part.get("properties", {}):
            both["properties"] = members
        node = node | part | both
    return node


def _is_blank(node):
    """Stripe offers "" for parameters that, lacking `allowEmptyValue`, may not be empty."""
    return node.get("type") == "null" or node.get("enum") == [""]


def _number(node, kind):
    step = node.get("multipleOf", 1)
    low = max(node.get("minimum", -math.inf), node.get("exclusiveMinimum", -math.inf) + step)
    high = min(node.get("maximum", math.inf), node.get("exclusiveMaximum", math.inf) - step)
    found = min(max(3 * step if kind == "integer" or step != 1 else 2.5, low), high)
    return math.ceil(found) if kind == "integer" else found


def _string(node):
    if node.get("contentEncoding") == "base64":
        return base64.b64encode(FILE).decode()
    shortest, longest = max(node.get("minLength", 1), 1), node.get("maxLength", 10_000)
    wished = _FORMATS.get(node.get("format"), AWKWARD.ljust(shortest, "x")[:longest].strip())
    if "pattern" in node and not re.search(node["pattern"], wished):
        return _matching(node["pattern"], shortest, longest)
    return wished


@functools.cache
def _matching(pattern, shortest, longest):
    texts = st.from_regex(pattern, fullmatch=True, alphabet=st.characters(codec="ascii"))
    quick = settings(phases=[Phase.generate], derandomize=True, database=None, max_examples=1000)
    return find(texts, lambda t: shortest <= len(t) <= longest and t.isprintable(), settings=quick)
