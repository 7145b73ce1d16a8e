"""What tools are called over MCP. A name leads back to its tool by table, and only to one."""

import operator
from collections import defaultdict
from functools import cached_property
from weakref import WeakKeyDictionary, WeakValueDictionary

from toolcrib._protocol.names import flat_name, is_mcp_name
from toolcrib_server.catalog.entry import Entry, Target
from toolcrib_server.catalog.view import View
from toolcrib_server.pool.offers import ToolSet

SEARCH, READ, CALL = "search_tools", "read_tool", "call_tool"


def _may_be_asked_for(name: str) -> bool:
    """With `__` it could pass for a tool of a configuration that is out of view just now."""
    return is_mcp_name(name) and "__" not in name and name not in (SEARCH, READ, CALL)


class _Part:
    """One configuration's names. Every view that has the configuration shares them."""

    def __init__(self, configuration: str, tools: ToolSet) -> None:
        self.usual = {flat_name(f"{configuration}.{name}"): name for name in tools.by_name}
        self.callback_tasks = [
            tool for tool in tools.by_name.values() if _may_be_asked_for(tool.mcp_name)
        ]


_parts: WeakValueDictionary[tuple[str, ToolSet], _Part] = WeakValueDictionary()


def _part_of(entry: Entry) -> _Part:
    key = entry.configuration.name, entry.tools
    if (part := _parts.get(key)) is None:
        part = _parts[key] = _Part(*key)
    return part


def _is_operators(entry: Entry) -> bool:
    return entry.configuration.scope == "operator"


class Names:
    """The names in one view. It holds no reference to the view, whose life it shares."""

    def __init__(self, view: View) -> None:
        self._entries = list(view.entries.values())
        self._tools = [entry.tools for entry in self._entries]
        operators_first = sorted(self._entries, key=_is_operators, reverse=True)
        self._parts = [(entry, _part_of(entry)) for entry in operators_first]
        self._granted = self._grant()
        self._granted_to = {target.path: name for name, target in self._granted.items()}

    @property
    def current(self) -> bool:
        """A worker can change its configuration's tools under a view."""
        return all(map(operator.is_, self._tools, [entry.tools for entry in self._entries]))

    def of(self, target: Target) -> str:
        return self._granted_to.get(target.path) or flat_name(target.path)

    def find(self, name: str) -> Target | None:
        """The role may still object to it."""
        return self._granted.get(name) or self._by_usual_name(name)

    @cached_property
    def visible(self) -> list[Target]:
        return [Target(entry, tool) for entry in self._entries for tool in entry.visible_tools()]

    def _by_usual_name(self, name: str) -> Target | None:
        for entry, part in self._parts:
            if name in part.usual and (tool := entry.tool(part.usual[name])):
                return Target(entry, tool)
        return None

    def _grant(self) -> dict[str, Target]:
        """A name that several ask for goes to the operator's tool if that is one, else to none."""
        asking: defaultdict[str, list[Target]] = defaultdict(list)
        for entry, part in self._parts:
            for tool in part.callback_tasks:
                if entry.tool(tool.name) and not entry.objection(tool):
                    asking[tool.mcp_name].append(Target(entry, tool))
        granted = {}
        for name, targets in asking.items():
            first, *others = [t for t in targets if _is_operators(t.entry)] or targets
            if not others and not self._by_usual_name(name):
                granted[name] = first
        return granted


_known: WeakKeyDictionary[View, Names] = WeakKeyDictionary()


def names_in(view: View) -> Names:
    names = _known.get(view)
    if names is None or not names.current:
        names = _known[view] = Names(view)
    return names
