"""Finding a mistyped `deny` at the start, since it would let calls through without a sound."""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from toolcrib._formats.suggest import nearest
from toolcrib._protocol.errors import StartupError
from toolcrib_server.catalog.configuration import Configuration
from toolcrib_server.identity.caller import names_of
from toolcrib_server.settings.patterns import Patterns
from toolcrib_server.pool.offers import Offer
from toolcrib_server.settings.roles import RoleSettings
from toolcrib_worker._settings.document import Document

log = logging.getLogger(__name__)

_TYPO = 0.8
"""How alike a word and a known name must be for the word to count as a slip of the hand."""


@dataclass
class _Tools:
    """What is known of the tools under one name."""

    names: set[str] = field(default_factory=set)
    fixed: bool = True
    """False if its configurations are known to bring tools of their own, as sources do."""


class DenyCheck:
    def __init__(
        self,
        toolkits: Mapping[str, Offer],
        operators: Iterable[Configuration],
        users_names: Iterable[str],
        *,
        more_to_come: bool,
    ) -> None:
        """`more_to_come` says that a host may yet offer toolkits of other names."""
        self._more_to_come = more_to_come
        self._known: dict[str, _Tools] = {}
        for offer in toolkits.values():
            for name in names_of(offer.definition):
                self._known[name] = _Tools(set(offer.tools.by_name), bool(offer.tools.by_name))
        for each in operators:
            if each.toolkit not in toolkits:
                self._known[each.name] = _Tools(fixed=False)
                continue
            offer = toolkits[each.toolkit]
            added = {tool.name for tool in each.changes.added} - offer.tools.by_name.keys()
            self._known.setdefault(each.name, _Tools(set(offer.tools.by_name)))
            for name in (each.name, *names_of(offer.definition)):
                self._known[name].names |= offer.tools.by_name.keys() | added
                self._known[name].fixed = bool(offer.tools.by_name) and not added
        self._users_names = set(users_names) - self._known.keys()
        """No other name counts as a slip for one of these, or a user could stop the start."""

    def run(self, roles: Mapping[str, RoleSettings], document: Document) -> None:
        """Raises `StartupError` for a mistake. A pattern that may match later gets a warning."""
        for role, settings in roles.items():
            for at, pattern in enumerate(settings.deny):
                if self._covers_any(pattern):
                    continue
                place = document.place(f"roles.{role}.deny[{at}]")
                if remedy := self._mistake(pattern):
                    raise StartupError(f'{place}: "{pattern}" denies no tool. {remedy}')
                log.warning('%s: "%s" denies no tool that is known so far', place, pattern)

    def _covers_any(self, pattern: str) -> bool:
        patterns = Patterns([pattern])
        return any(
            patterns.cover_all_of(name) or any(patterns.cover(f"{name}.{t}") for t in tools.names)
            for name, tools in self._known.items()
        )

    def _mistake(self, pattern: str) -> str:
        """What to do about a pattern that covers nothing, if it is plainly wrong."""
        first, _, rest = pattern.partition(".")
        if first in self._users_names:
            return ""
        if "*" not in first and first not in self._known:
            if self._more_to_come or not (meant := nearest(first, self._known, _TYPO)):
                return ""
            return (
                f'Did you mean "{meant}.{rest}"? '
                f'For a configuration that is still to come, write "{first}*.{rest}".'
            )
        if "*" in rest:
            return ""
        under = [each for name, each in self._known.items() if Patterns([first]).match(name)]
        tools = {tool for each in under for tool in each.names}
        fixed = first in self._known and self._known[first].fixed
        later = f'For a tool that is still to come, write "{pattern}*".'
        if meant := nearest(rest, tools) if fixed else nearest(rest, tools, _TYPO):
            return f'Did you mean "{first}.{meant}"? {later}'
        return f"Its tools: {', '.join(sorted(tools)[:30])}. {later}" if fixed else ""
