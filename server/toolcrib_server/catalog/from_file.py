"""The operator's configurations from toolcrib.yaml. They are never stored."""

import asyncio
import contextlib
import hashlib
import logging
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from toolcrib import ErrorCode
from toolcrib._formats import json_text
from toolcrib._formats.shape import Shape
from toolcrib._formats.suggest import nearest
from toolcrib._process.command_words import anchored
from toolcrib._protocol.errors import StartupError
from toolcrib_server.catalog.configuration import OPERATOR, UNSTORED, Configuration
from toolcrib_server.catalog.drafts import Rejected, check_name, find_toolkit
from toolcrib_server.catalog.scopes import Scopes
from toolcrib_server.identity.caller import names_of
from toolcrib_server.pool.failures import WorkerFailure
from toolcrib_server.pool.hosts import Hosts
from toolcrib_server.pool.offers import Offer
from toolcrib_server.pool.pool import Pool
from toolcrib_server.pool.spec import WorkerSpec
from toolcrib_server.settings.model import OperatorToolkit
from toolcrib_server.settings.patterns import Patterns
from toolcrib_server.settings.roles import RoleSettings
from toolcrib_server.tasks import Tasks
from toolcrib_worker._settings.document import Document

log = logging.getLogger(__name__)

_SETUP_WAIT_SECONDS = 10
"""How long a start waits for the checks. They go on in the background."""

_LONGEST_DELAY = 30.0

_FILE_NAME = re.compile(r"(?!.*://).*\.\w+")
"""Taken for a path even if there is no such file, so that the error says that it is missing."""


class FileConfigurations:
    def __init__(self, document: Document, hosts: Hosts, pool: Pool, scopes: Scopes) -> None:
        self._document = document
        self._hosts = hosts
        self._pool = pool
        self._scopes = scopes
        self._tasks = Tasks()
        self.found: dict[str, Configuration] = {}
        self._before: Mapping[str, Configuration] = {}
        self._awaited: dict[str, OperatorToolkit] = {}
        """Entries whose toolkits no host has offered yet, by name."""

    async def load(
        self,
        entries: Sequence[OperatorToolkit],
        before: Mapping[str, Configuration],
        *,
        more_hosts: bool,
    ) -> None:
        """A mistake in the file raises `StartupError`. An upstream that is down does not."""
        self._before = before
        # A toolkit that is missing may be one whose plugin failed, which must stop nothing else.
        failed = self._any_plugin_failed
        verdicts = {}
        for at, entry in enumerate(entries):
            try:
                if not (failed or more_hosts):
                    find_toolkit(self._hosts.toolkits.values(), entry.toolkit)
                configuration = self._add(entry)
            except Rejected as error:
                raise StartupError(f"{self._document.place(f'toolkits[{at}]')}: {error}") from None
            if self._hosts.toolkit(entry.toolkit):
                verdicts[at] = self._start_checking(configuration)
            else:
                self._awaited[configuration.name] = entry
                log.warning('"%s" waits for a host to offer its toolkit', configuration.name)
        self._hosts.on_change.append(self._take_up_awaited)
        if verdicts:
            await asyncio.wait(verdicts.values(), timeout=_SETUP_WAIT_SECONDS)
        for at, verdict in verdicts.items():
            failure = verdict.result() if verdict.done() else None
            if failure and failure.code == ErrorCode.NOT_CONFIGURED:
                place = self._document.place(f"toolkits[{at}].config.{failure.problems[0].field}")
                raise StartupError(f"{place}: {failure.message}")

    async def close(self, kept: Mapping[str, Configuration] | None = None) -> None:
        """Stop checking. With `kept`, drain the workers of the settings that are not among them."""
        with contextlib.suppress(ValueError):
            self._hosts.on_change.remove(self._take_up_awaited)
        await self._tasks.close()
        for name, mine in self.found.items() if kept is not None else ():
            if kept and name in kept and kept[name].revision == mine.revision:
                continue
            for group in list(self._pool.groups):
                spec = group.spec
                if (spec.home, spec.settings_json) == (
                    mine.home,
                    mine.settings_json,
                ) and spec.trusted:
                    self._pool.retire(group)

    def refuse_broken(self, before: Mapping[str, Configuration]) -> None:
        """Raises `StartupError` if an entry that works would be replaced by one that does not."""
        for at, (name, new) in enumerate(self.found.items()):
            old = before.get(name)
            if new.failure and old and old.revision != new.revision and not old.failure:
                raise StartupError(f"{self._document.place(f'toolkits[{at}]')}: {new.failure}")

    async def check_denials(self, roles: Mapping[str, RoleSettings], *, more_hosts: bool) -> None:
        """Raises `StartupError` if a role denies a tool or a configuration by a mistyped name."""
        if any(role.deny or role.rules for role in roles.values()):
            stored = (await self._scopes.cache.get(OPERATOR)).values()
            check = DenyCheck(
                self._hosts.toolkits,
                [*self.found.values(), *(c for c in stored if isinstance(c, Configuration))],
                await self._scopes.saved_names(),
                more_to_come=more_hosts or self._any_plugin_failed,
            )
            if mistakes := list(check.mistakes(roles, self._document)):
                raise StartupError("\n".join(mistakes))
            for line in check.unmatched:
                log.warning("%s", line)

    @property
    def _any_plugin_failed(self) -> bool:
        return any(plugin.error for host in self._hosts.attached for plugin in host.plugins)

    def _take_up_awaited(self) -> None:
        """Only a toolkit's schema says how its settings are meant. Views are made afresh now."""
        for name, entry in list(self._awaited.items()):
            if self._hosts.toolkit(entry.toolkit):
                del self._awaited[name], self.found[name]
                try:
                    self._start_checking(self._add(entry))
                except Rejected as error:
                    log.error('"%s" is left out: %s', name, error)

    def _add(self, entry: OperatorToolkit) -> Configuration:
        configuration = self._configuration(entry)
        old = self._before.get(configuration.name)
        if old and (old.toolkit, old.revision) == (configuration.toolkit, configuration.revision):
            configuration = replace(old)  # With the tools that it is known to have.
        if self.found.setdefault(configuration.name, configuration) is not configuration:
            raise Rejected(f'Two entries are called "{configuration.name}". Rename one.')
        return configuration

    def _start_checking(self, configuration: Configuration) -> asyncio.Future[WorkerFailure | None]:
        verdict = asyncio.get_running_loop().create_future()
        self._tasks.start(self._check_until_it_works(configuration, verdict))
        return verdict

    def _configuration(self, entry: OperatorToolkit) -> Configuration:
        toolkit, settings = entry.toolkit, entry.config
        if offer := self._hosts.toolkit(toolkit):
            toolkit, schema = offer.definition.name, offer.definition.schema
            settings = as_meant(Shape(schema), settings, self._document.path.parent)
        check_name(self._hosts, entry.name or toolkit, toolkit)
        settings_json = json_text.canonical(settings)
        return Configuration(
            name=entry.name or toolkit,
            toolkit=toolkit,
            plugin="",
            settings_json=settings_json,
            scope="operator",
            scope_id=OPERATOR,
            revision=hashlib.sha256(settings_json.encode()).hexdigest()[:16],
            home=UNSTORED + (entry.name or toolkit),
            stored=False,
            on_learnt=self._scopes.learn,
        )

    async def _check_until_it_works(
        self, configuration: Configuration, verdict: asyncio.Future[WorkerFailure | None]
    ) -> None:
        """Its tools may be known only once a worker has run."""
        delay = 0.5
        failure = await self._check(configuration)
        verdict.set_result(failure)
        if failure:
            log.warning('"%s" does not work yet: %s', configuration.name, failure.message)
            while failure:
                await asyncio.sleep(delay := min(delay * 2, _LONGEST_DELAY))
                failure = await self._check(configuration)
            log.info('"%s" works now', configuration.name)

    async def _check(self, configuration: Configuration) -> WorkerFailure | None:
        toolkit = configuration.toolkit
        if (offer := self._hosts.toolkits.get(toolkit)) is None:
            return WorkerFailure(ErrorCode.WORKER_UNAVAILABLE, f'No plugin provides "{toolkit}".')
        spec = WorkerSpec(
            "", "", configuration.home, toolkit, offer.plugin, configuration.settings_json, True
        )
        group = self._pool.group(spec)
        group.follow(configuration)
        try:
            worker = await group.check()
        except WorkerFailure as failure:
            configuration.failure = failure.message
            return failure
        for warning in worker.warnings:
            log.warning('"%s": %s', configuration.name, warning)
        return None


def as_meant(shape: Shape, value: Any, folder: Path) -> Any:
    """Read `password: 12345` as text, and a relative path from the file's own folder."""
    if isinstance(value, dict):
        return {
            key: as_meant(shape.member(shape.spelling(key)), item, folder)
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [as_meant(shape.items, item, folder) for item in value]
    if isinstance(value, int | float) and shape.types - {"null"} == {"string"}:
        value = json_text.dumps(value)
    if isinstance(value, str) and shape.get("x-path") in ("program", "argument"):
        return anchored(value, folder, is_program=shape.get("x-path") == "program")
    if isinstance(value, str) and value and shape.get("x-path"):
        # Some such settings also take a URL, or the file's own text.
        path = os.path.join(folder, os.path.expanduser(value))  # noqa: PTH111, PTH118
        meant = shape.get("x-operator-only") or _FILE_NAME.fullmatch(value)
        if meant or os.path.exists(path):  # noqa: PTH110
            return os.path.normpath(path)
    return value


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
        self.unmatched: list[str] = []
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
                self._known[name].fixed = bool(offer.tools.by_name) and not (added or each.failure)
        self._users_names = set(users_names) - self._known.keys()
        """No other name counts as a slip for one of these, or a user could stop the start."""

    def mistakes(self, roles: Mapping[str, RoleSettings], document: Document) -> Iterator[str]:
        """A pattern that may match later is no mistake, and is noted in `unmatched`."""
        for role, settings in roles.items():
            patterns = {f"deny[{at}]": (each, "denies") for at, each in enumerate(settings.deny)}
            for number, rule in enumerate(settings.rules):
                for at, each in enumerate(rule.tools):
                    patterns[f"rules[{number}].tools[{at}]"] = each, "matches"
            for name, (pattern, verb) in patterns.items():
                if self._covers_any(pattern):
                    continue
                text = f'{document.place(f"roles.{role}.{name}")}: "{pattern}" {verb} no tool'
                if remedy := self._mistake(pattern):
                    yield f"{text}. {remedy}"
                else:
                    self.unmatched.append(f"{text} that is known so far")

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
