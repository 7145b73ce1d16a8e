"""What a scope holds: configurations, and a session's picks among other scopes' configurations."""

import dataclasses
import secrets
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import orjson

from toolcrib import ToolDefinition
from toolcrib._protocol.models import Scope
from toolcrib_server.catalog.sign_in import SignIn, sign_in_of
from toolcrib_server.pool.offers import Offer, ToolSet

OPERATOR = "operator"
"""The id of the operator's scope. Every other scope has its user's or its session's id."""

UNSTORED = "named_"
"""Starts the home of a configuration that has no row, which its name then ends."""


def new_revision() -> str:
    return secrets.token_hex(8)


@dataclass(frozen=True)
class ToolChanges:
    """How a configuration's tools differ from its toolkit's, so that it follows an upgrade."""

    omitted: frozenset[str] = frozenset()
    added: tuple[ToolDefinition, ...] = ()

    @classmethod
    def between(cls, declared: ToolSet, actual: ToolSet) -> "ToolChanges":
        return cls(
            frozenset(declared.by_name.keys() - actual.by_name.keys()),
            tuple(t for t in actual.by_name.values() if declared.by_name.get(t.name) != t),
        )

    def applied_to(self, declared: ToolSet) -> ToolSet:
        if not (self.omitted or self.added):
            return declared
        kept = (tool for tool in declared.by_name.values() if tool.name not in self.omitted)
        return ToolSet([*kept, *self.added])


@dataclass(eq=False, kw_only=True)
class Configuration:
    name: str
    toolkit: str
    plugin: str
    """The only plugin that may be sent these settings. Empty for whichever has the toolkit."""
    settings_json: str = field(repr=False)
    scope: Scope
    scope_id: str
    user_id: str = ""
    """Empty in the operator's scope."""
    revision: str = field(default_factory=new_revision)
    home: str = field(default_factory=new_revision)
    """Names its folder on worker hosts. It outlasts edits, and passes to no later namesake."""
    stored: bool = True
    """False for one from toolcrib.yaml, or of a toolkit that needs no settings."""
    enabled: bool = True
    only: frozenset[str] | None = None
    """The tools that a session limited it to."""
    failure: str = ""
    """Why its latest worker could not be set up."""
    changes: ToolChanges = field(default=ToolChanges(), repr=False)
    on_learnt: Callable[["Configuration", ToolSet], None] | None = field(default=None, repr=False)
    _tools: tuple[Offer, ToolChanges, ToolSet] | None = field(default=None, repr=False)

    @property
    def sign_in(self) -> SignIn | None:
        return sign_in_of(self.toolkit, self.settings_json)

    def tools(self, offer: Offer) -> ToolSet:
        known = self._tools
        if known is None or known[0] is not offer or known[1] is not self.changes:
            known = self._tools = offer, self.changes, self.changes.applied_to(offer.tools)
        return known[2]

    def learn(self, tools: ToolSet) -> None:
        self.failure = ""
        if self.on_learnt:
            self.on_learnt(self, tools)


@dataclass(frozen=True, kw_only=True)
class Pick:
    """A session's reference to the configuration of this name in its opener's view."""

    name: str
    only: frozenset[str] | None


def encode(item: Configuration | Pick) -> bytes:
    """What is sealed into the item's row."""
    record: dict[str, Any] = {"only": None if item.only is None else sorted(item.only)}
    if isinstance(item, Configuration):
        record |= {
            "toolkit": item.toolkit,
            "plugin": item.plugin,
            "settings": item.settings_json,
            "enabled": item.enabled,
            "omitted": sorted(item.changes.omitted),
            "added": [dataclasses.asdict(tool) for tool in item.changes.added],
        }
    return orjson.dumps(record)


def decode(row: Any, opened: bytes) -> Configuration | Pick:
    record = orjson.loads(opened)
    only = None if record["only"] is None else frozenset(record["only"])
    if "toolkit" not in record:
        return Pick(name=row.name, only=only)
    return Configuration(
        name=row.name,
        toolkit=record["toolkit"],
        plugin=record["plugin"],
        settings_json=record["settings"],
        scope="session" if row.session_id else "user" if row.user_id else "operator",
        scope_id=row.scope_id,
        user_id=row.user_id or "",
        revision=row.revision,
        home=row.home or row.revision,
        enabled=record["enabled"],
        only=only,
        changes=ToolChanges(
            frozenset(record["omitted"]), tuple(ToolDefinition(**tool) for tool in record["added"])
        ),
    )
