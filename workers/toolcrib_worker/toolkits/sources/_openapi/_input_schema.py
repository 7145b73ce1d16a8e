"""Writing a tool's input schema from the graph, within a size.

The budget is spent breadth first: on structure, then on the start of each description, then on the
rest of each. What it does not reach keeps only its type, so a call can still give any of it.
"""

import re
from collections import Counter
from typing import Any

from toolcrib_worker.toolkits.sources._importing import Unimportable
from toolcrib_worker.toolkits.sources._openapi._keywords import Schema
from toolcrib_worker.toolkits.sources._openapi._schemas import Node
from toolcrib_worker.toolkits.sources._openapi._values import shortened, size_of

MAX_SCHEMA_BYTES = 64_000

_MAX_LEVELS = 64
_MAX_INLINE_LEVELS = 20
_FOR_STRUCTURE = 0.85
_USE_BYTES = 12
_SMALL_BYTES = 100
_BRIEF_CHARS = 100
_CUT = "Some inner members are not described here. They are sent as they are given."


def write_schema(root: Node) -> tuple[Schema, int]:
    """The schema and its size. Raises `Unimportable`."""
    budget = float(MAX_SCHEMA_BYTES)
    while root.size < budget * _FOR_STRUCTURE:
        schema = _Writer(root, budget).write()
        if (size := size_of(schema)) <= MAX_SCHEMA_BYTES:
            return schema, size
        budget *= 0.95 * MAX_SCHEMA_BYTES / size  # The sizes of nodes are estimates.
    raise Unimportable(f"its parameters alone take more than {MAX_SCHEMA_BYTES:,} bytes")


class _Writer:
    def __init__(self, root: Node, budget: float) -> None:
        self._root = root
        self._uses = Counter[Node]()
        self._kept: dict[Node, str] = {}
        """The nodes that fit, each with as much of its description as does."""
        self._describe(budget - self._keep(budget * _FOR_STRUCTURE))
        self._names: dict[Node, str] = {}
        self._taken: set[str] = set()
        self._unwritten: list[Node] = []

    def _keep(self, budget: float) -> int:
        spent, level = 0, [self._root]
        for _ in range(_MAX_LEVELS):
            below: list[Node] = []
            for node in level:
                cost = node.size + _USE_BYTES * len(node.children)
                if spent + cost <= budget or node is self._root:
                    spent += cost
                    self._kept[node] = ""
                    for child in node.children:
                        self._uses[child] += 1
                        if self._uses[child] == 1:
                            # A node that only adds notes is no level of its own.
                            (level if node.target is not node else below).append(child)
            level = below
        return spent

    def _describe(self, spare: float) -> None:
        whole = {node: said for node in self._kept if (said := node.keywords.get("description"))}
        if size_of(list(whole.values())) + len('"description": ') * len(whole) <= spare:
            self._kept |= whole
            return
        brief = {node: shortened(said, _BRIEF_CHARS) for node, said in whole.items()}
        for node, said in (*brief.items(), *whole.items()):
            before = self._kept[node]
            cost = size_of(said) - size_of(before) + (0 if before else len('"description": "", '))
            if cost <= spare:
                spare -= cost
                self._kept[node] = said

    def write(self) -> Schema:
        schema = self._spell_out(self._root, 0)
        definitions = {self._names[node]: self._spell_out(node, 0) for node in self._unwritten}
        if not self._uses.keys() <= self._kept.keys():
            schema["description"] = _CUT
        return schema | {"$defs": definitions} if definitions else schema

    def _use(self, held: Any, depth: int) -> Any:
        if isinstance(held, dict):
            return {key: self._use(item, depth) for key, item in held.items()}
        if isinstance(held, list):
            return [self._use(item, depth) for item in held]
        if not isinstance(held, Node):
            return held
        if held not in self._kept:
            keywords = held.target.keywords
            return {"type": keywords["type"]} if "type" in keywords else {}
        small = not held.children and held.size + len(self._kept[held]) <= _SMALL_BYTES
        if small or (self._uses[held] == 1 and depth < _MAX_INLINE_LEVELS):
            return self._spell_out(held, depth + 1)
        return {"$ref": f"#/$defs/{self._names.get(held) or self._define(held)}"}

    def _define(self, node: Node) -> str:
        name = stem = re.sub(r"[^\w.-]+", "_", node.name[-60:], flags=re.ASCII) or "shared"
        count = 1
        while name in self._taken:
            name = f"{stem}_{(count := count + 1)}"
        self._taken.add(name)
        self._names[node] = name
        self._unwritten.append(node)
        return name

    def _spell_out(self, node: Node, depth: int) -> Schema:
        schema = dict(node.keywords)
        if said := self._kept[node]:
            schema["description"] = said
        else:
            schema.pop("description", None)
        inner: Schema = self._use(node.inner, depth)
        return inner.pop("$ref") | schema if "$ref" in inner else schema | inner
