"""What a tool selects when its caller does not say."""

from dataclasses import dataclass, replace

from toolcrib_worker.toolkits.sources._graphql._schema import Member, Schema, Type

MAX_FIELDS = 100
MAX_NESTING = 6
MAX_CASES = 10
"""Of a union or an interface."""

_NEIGHBOUR_FIELDS = 8
_FEWEST_FIELDS = 3
_WRAPPERS = ("edges", "node", "nodes")
_FIRST = {
    *("id", "name", "title", "login", "number", "state", "status", "url"),
    *("errors", "userErrors", "message"),
}
"""What is kept when not all fits."""


@dataclass(frozen=True)
class _Budget:
    fields: int = MAX_FIELDS
    nesting: int = MAX_NESTING
    hops: int = 1
    """How many more relations to follow. Wrappers, such as a connection's edges, are none."""
    is_payload: bool = False
    """A mutation's result refers to what it changed. That comes whole, and nothing beyond it."""


def default_selection(schema: Schema, result: Type, *, is_payload: bool) -> str:
    """A record's own values, and a few of each record that it refers to.

    It leaves out relations that take arguments: they are pages or searches, of any size and cost.
    """
    return _select(schema, result, _Budget(is_payload=is_payload)) or "__typename"


def _select(schema: Schema, of: Type, budget: _Budget) -> str:
    """Empty if there is nothing worth selecting."""
    members = _candidates(schema, of)
    if of.kind == "OBJECT":
        return " ".join(_fields(schema, of, members, budget).values())
    # A few of very many, as of Relay's `Node`, would be an arbitrary choice.
    cases = [] if members and len(of.options) > MAX_CASES else of.options[:MAX_CASES]
    left = budget.fields - 1
    shared = _fields(schema, of, members, replace(budget, fields=left // 2 if cases else left))
    left -= left // 2 if shared else 0
    cases = cases[: left // _FEWEST_FIELDS]
    parts = ["__typename", *shared.values()]
    # The cases answer into one object, so a key that two of them use must have one shape.
    shapes = {name: (of.members[name].type, text) for name, text in shared.items()}
    for case in (schema.types[name] for name in cases):
        own = [member for member in _candidates(schema, case) if member.name not in shared]
        texts = []
        for name, text in _fields(
            schema, case, own, replace(budget, fields=left // len(cases))
        ).items():
            key, shape = name, (case.members[name].type, text)
            while shapes.setdefault(key, shape) != shape:
                key = f"{key}_{case.name}"
            texts.append(text if key == name else f"{key}: {text}")
        if texts:
            parts.append(f"... on {case.name} {{ {' '.join(texts)} }}")
    return " ".join(parts) if parts[1:] else ""


def _fields(schema: Schema, of: Type, members: list[Member], budget: _Budget) -> dict[str, str]:
    """The text of each chosen field by its name, in the schema's order."""
    ranked = sorted(members, key=lambda member: member.name not in _FIRST)
    leaves = [member for member in ranked if schema.types[member.type_name].is_leaf]
    is_shell = not (leaves or budget.is_payload)
    inner = [
        (member, hops)
        for member in ranked
        if budget.nesting > 1
        and schema.types[member.type_name].is_composite
        and not member.arguments
        if (hops := budget.hops - _distance(of, member, is_shell=is_shell)) >= 0
    ]
    reserved = min(len(inner) * (_FEWEST_FIELDS + 1), budget.fields // 3)
    chosen = {member.name: member.name for member in leaves[: max(budget.fields - reserved, 0)]}
    left = budget.fields - len(chosen)
    # A page's own facts are few, and what they leave goes to its items.
    inner = sorted(inner[: left // _FEWEST_FIELDS], key=lambda pair: pair[0].name in _WRAPPERS)
    for at, (member, hops) in enumerate(inner):
        share = left // (len(inner) - at) - 1
        if hops < budget.hops and not budget.is_payload:
            share = min(share, _NEIGHBOUR_FIELDS)
        below = _Budget(share, budget.nesting - 1, hops)
        if text := _select(schema, schema.types[member.type_name], below):
            chosen[member.name] = f"{member.name} {{ {text} }}"
            left -= 1 + _count(text)
    return {member.name: chosen[member.name] for member in members if member.name in chosen}


def _candidates(schema: Schema, of: Type) -> list[Member]:
    members = [m for m in schema.selectable(of) if m.deprecation is None and not m.needs_arguments]
    names = {member.name for member in members}
    if "pageInfo" in names and (items := names & {"edges", "nodes"}):
        # A connection offers the same items in several ways.
        kept = ("pageInfo", max(items))
        return [m for m in members if m.name in kept or schema.types[m.type_name].is_leaf]
    return members


def _distance(of: Type, member: Member, *, is_shell: bool) -> int:
    is_wrapper = member.name in (*_WRAPPERS, "pageInfo") or is_shell
    return 0 if is_wrapper and member.type_name != of.name else 1


def _count(selection: str) -> int:
    words = sum(word.isidentifier() for word in selection.split())
    return words - 2 * selection.count("... on ")
