"""Finding the mistakes in toolcrib.yaml, with nothing started and nothing connected to."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from toolcrib import Problem, ToolDefinition
from toolcrib._formats.suggest import did_you_mean, quote
from toolcrib._protocol.errors import StartupError
from toolcrib_server.catalog.configuration import Configuration, ToolChanges
from toolcrib_server.catalog.from_file import DenyCheck, as_meant
from toolcrib_server.doors.tls import ListenerTls
from toolcrib_server.identity.caller import names_of
from toolcrib_server.pool.offers import Offer
from toolcrib_server.settings.load import find_document
from toolcrib_server.settings.model import OperatorToolkit, Settings
from toolcrib_server.settings.roles import RoleSettings
from toolcrib_worker._settings.built_in import BuiltInToolkits
from toolcrib_worker._settings.document import Document


def check_file(file: Path | None) -> str:
    """What was checked. Raises `StartupError` with a line for each mistake."""
    document = find_document(file)
    if not document.path.exists():
        raise StartupError(f"There is no {document.path}. Name a file with --config.")
    check = _Check(document)
    if mistakes := sorted(dict.fromkeys(check.mistakes()), key=_line):
        raise StartupError("\n".join(mistakes))
    rest = "".join(f"\nOnly a gateway can check the settings of {name}." for name in check.skipped)
    return f"{document.path} has no mistakes.{rest}"


def _line(mistake: str) -> int:
    found = re.search(r", line (\d+)", mistake)
    return int(found[1]) if found else 0


class _Check:
    """Each section is read apart, so that a mistake in one hides none in another."""

    def __init__(self, document: Document) -> None:
        self.skipped: list[str] = []
        self._document = document
        self._given: dict[str, Any] = document.value if isinstance(document.value, dict) else {}
        self._built_in = BuiltInToolkits()
        self._offers = {d.name: Offer.from_recording(d) for d in self._built_in.definitions}
        self._configurations: dict[str, Configuration] = {}
        self._has_plugins = not self._built_in.are_all_installed or any(
            key in self._given for key in ("plugins", "worker_listen")
        )

    def mistakes(self) -> Iterator[str]:
        document = self._document
        try:
            settings = document.read_as(Settings)
            settings.anchor(document.path.parent, ())
            for section in ("tls", "worker_tls"):
                if files := getattr(settings, section):
                    ListenerTls(files, f"{document.place(section)}: {section}")
        except StartupError as error:
            yield from str(error).splitlines()
        entries = self._given.get("toolkits")
        for at, entry in enumerate(entries if isinstance(entries, list) else ()):
            with contextlib.suppress(ValidationError):
                yield from self._toolkit(f"toolkits[{at}]", OperatorToolkit.model_validate(entry))
        roles, valid = self._given.get("roles"), {}
        for name, role in roles.items() if isinstance(roles, dict) else ():
            with contextlib.suppress(ValidationError):
                valid[name] = RoleSettings.model_validate(role)
        known = self._configurations.values()
        yield from DenyCheck(self._offers, known, (), more_to_come=self._has_plugins).mistakes(
            valid, document
        )

    def _toolkit(self, field: str, entry: OperatorToolkit) -> Iterator[str]:
        place = self._document.place(field)
        named = {name: o for o in self._offers.values() for name in names_of(o.definition)}
        if (offer := named.get(entry.toolkit)) is None:
            if self._has_plugins:
                self.skipped.append(quote(entry.name or entry.toolkit))
            else:
                hint = did_you_mean(entry.toolkit, named)
                yield f"{place}: There is no toolkit {quote(entry.toolkit)}.{hint}"
        toolkit = offer.definition.name if offer else entry.toolkit
        if (name := entry.name or toolkit) in self._configurations:
            yield f'{place}: Two entries are called "{name}". Rename one.'
        declared = entry.config.get("tools")
        added = (
            [ToolDefinition(name=str(n)) for n in declared] if isinstance(declared, dict) else []
        )
        self._configurations[name] = Configuration(
            name=name,
            toolkit=toolkit,
            plugin="",
            settings_json="{}",
            scope="operator",
            scope_id="",
            changes=ToolChanges(added=tuple(added)),
        )
        if offer:
            meant = as_meant(offer.shape, entry.config, self._document.path.parent)
            yield from self._document.describe(
                Problem(f"{field}.config.{problem.field}".rstrip("."), problem.message)
                for problem in self._built_in.problems(toolkit, meant)
            )
