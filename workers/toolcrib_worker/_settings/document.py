"""Reading a YAML file into plain values, remembering the line of each.

Scalars follow YAML 1.2, so `no`, `on` and `2024-01-01` stay text. No message quotes the file,
since any line may hold a password.
"""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError

from toolcrib import Problem
from toolcrib._formats.json_text import ExactFloat
from toolcrib._formats.schema import field_name, summarise
from toolcrib._formats.shape import fold
from toolcrib._formats.suggest import quote
from toolcrib._formats.yaml_text import YamlError, YamlReader
from toolcrib._protocol.errors import StartupError
from toolcrib._protocol.limits import MAX_DEPTH, MIB, describe_size
from toolcrib_worker._settings.problems import problems_of

MAX_BYTES = MIB

_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,100}")
_FRACTION = re.compile(r"-?(0|[1-9][0-9]*)\.[0-9]+")
_VARIABLE = re.compile(r"\$\$\{|\$\{([A-Za-z_][A-Za-z0-9_]*)(?::-([^}]*))?\}|\$\{file:([^}]+)\}")

S = TypeVar("S", bound=BaseModel)
Steps = tuple[str | int, ...]


@dataclass
class Document:
    path: Path
    value: Any = None
    _lines: dict[str, int] = field(default_factory=dict)
    secret_files: Sequence[Path] = ()
    """Those that it reads with `${file:PATH}`."""
    unresolved: Sequence[str] = ()
    """A line for each variable or file that has no value."""

    def place(self, name: str) -> str:
        """`FILE, line N` for a field such as `toolkits[0].name`, or for what should hold it."""
        name = fold(name)
        while name and name not in self._lines:
            name = name[: max(name.rfind("."), name.rfind("["), 0)]
        return f"{self.path}, line {self._lines.get(name, 1)}"

    def read_as(self, model: type[S]) -> S:
        """Raises `StartupError` with a line for each mistake."""
        if not isinstance(self.value, dict | None):
            raise StartupError(f"{self.place('')}: it must hold `key: value` lines.")
        try:
            settings = model.model_validate(self.value or {})
        except ValidationError as error:
            lines = [*self.unresolved, *self.describe(problems_of(error))]
            raise StartupError("\n".join(lines)) from None
        if self.unresolved:
            raise StartupError("\n".join(self.unresolved))
        return settings

    def describe(self, problems: Iterable[Problem]) -> list[str]:
        """A line for each, but for those that only follow from a value that is missing."""
        known = {line.partition(": ")[0] for line in self.unresolved}
        placed = ((self.place(problem.field), problem) for problem in problems)
        return [f"{place}: {summarise([each])}" for place, each in placed if place not in known]


class _SettingsYaml(YamlReader):
    loader = yaml.BaseLoader  # Its errors say more than libyaml's.
    max_depth = MAX_DEPTH
    max_values = 200_000
    max_aliased_bytes = 2 * MIB
    size_remedy = "Use fewer aliases and levels"

    def __init__(self, path: Path) -> None:
        super().__init__()
        self.secret_files: list[Path] = []
        self.unresolved: list[str] = []
        self._path = path
        self._lines: dict[int, tuple[Any, dict[Any, int]]] = {}
        """By `id`: each collection, which keeps that id taken, and the line of each member."""

    def lines(self, value: Any, steps: Steps = ()) -> Iterator[tuple[str, int]]:
        """The name and the line of each field that is written in `value`."""
        for step, line in self._lines.get(id(value), (None, {}))[1].items():
            yield fold(field_name((*steps, step))), line
            yield from self.lines(value[step], (*steps, step))

    def built(self, collection: Any, items: list[Any], events: list[Any]) -> None:
        lines = [event.start_mark.line + 1 for event in events]
        if isinstance(collection, dict):
            keys = zip(items[::2], lines[::2], strict=True)
            found: dict[Any, int] = {key: line for key, line in keys if key in collection}
        else:
            found = dict(enumerate(lines))
        self._lines[id(collection)] = (collection, found)

    def events(self, source: str | bytes) -> Iterator[Any]:
        for event in super().events(source):
            if (getattr(event, "tag", None) or "").startswith("!"):
                raise self.error(event, 'tags are not read. Quote a value that starts with "!"')
            yield event

    def repeated_key(self, key: str, event: Any) -> None:
        raise self.error(event, f"{quote(key)} is given twice. Keep one")

    def scalar(self, event: Any) -> Any:
        text: str = event.value
        if not event.style:
            if text.lower() in self.WORDS:
                return self.WORDS[text.lower()]
            if _INTEGER.fullmatch(text):
                return int(text)
            if _FRACTION.fullmatch(text):
                return ExactFloat(text)

        def expand(found: re.Match[str]) -> str:
            name, default, file = found.groups()
            if file:
                return self._read_secret(self._path.parent / Path(file.strip()).expanduser(), event)
            if name is None:
                return "${"
            if (value := os.environ.get(name)) or default is not None:
                return value or default
            if value is None:
                remedy = f"Set it, or give a default: ${{{name}:-value}}"
                return self._lacks(event, f"the environment variable {name} is not set. {remedy}")
            return value

        return _VARIABLE.sub(expand, text)

    def _read_secret(self, path: Path, event: Any) -> str:
        self.secret_files.append(path)
        try:
            with path.open(encoding="utf-8-sig") as file:
                text = file.read(MAX_BYTES + 1)
        except (OSError, ValueError) as error:
            cause = error.strerror if isinstance(error, OSError) else "it is not UTF-8"
            return self._lacks(event, f"cannot read {path}: {cause}. Check ${{file:...}}")
        if len(text) > MAX_BYTES:
            return self._lacks(event, f"{path} is larger than 1 MiB. Check ${{file:...}}")
        return text.rstrip("\n")

    def _lacks(self, event: Any, cause: str) -> str:
        self.unresolved.append(f"{self._path}, {self.error(event, cause)}.")
        return ""


def read_document(path: Path) -> Document:
    """Raises `StartupError`."""
    try:
        with path.open("rb") as file:
            raw = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise StartupError(f"Cannot read {path}: {error.strerror}. Check --config.") from None
    if len(raw) > MAX_BYTES:
        raise StartupError(f"{path} is larger than {describe_size(MAX_BYTES)}. Check --config.")
    reader = _SettingsYaml(path)
    try:
        value = reader.read(raw)
    except YamlError as error:
        raise StartupError(f"{path}, {error}.") from None
    except yaml.YAMLError:
        raise StartupError(f"{path} is not text that YAML allows. Save it as UTF-8.") from None
    return Document(path, value, dict(reader.lines(value)), reader.secret_files, reader.unresolved)
