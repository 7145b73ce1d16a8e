"""Reading a YAML file into plain values, remembering the line of each.

Scalars follow YAML 1.2, so `no`, `on` and `2024-01-01` stay text. No message quotes the file,
since any line may hold a password.
"""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError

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
_VARIABLE = re.compile(r"\$\$\{|\$\{([A-Za-z_][A-Za-z0-9_]*)(?::-([^}]*))?\}")

S = TypeVar("S", bound=BaseModel)
Steps = tuple[str | int, ...]


@dataclass
class Document:
    path: Path
    value: Any = None
    _lines: dict[str, int] = field(default_factory=dict)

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
            lines = [f"{self.place(p.field)}: {summarise([p])}" for p in problems_of(error)]
            raise StartupError("\n".join(lines)) from None
        return settings


class _SettingsYaml(YamlReader):
    loader = yaml.BaseLoader  # Its errors say more than libyaml's.
    max_depth = MAX_DEPTH
    max_values = 200_000
    max_aliased_bytes = 2 * MIB
    size_remedy = "Use fewer aliases and levels"

    def __init__(self) -> None:
        super().__init__()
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
            name, default = found.groups()
            if name is None:
                return "${"
            if (value := os.environ.get(name)) or default is not None:
                return value or default
            if value is None:
                remedy = f"Set it, or give a default: ${{{name}:-value}}"
                raise self.error(event, f"the environment variable {name} is not set. {remedy}")
            return value

        return _VARIABLE.sub(expand, text)


def read_document(path: Path) -> Document:
    """Raises `StartupError`."""
    try:
        with path.open("rb") as file:
            raw = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise StartupError(f"Cannot read {path}: {error.strerror}. Check --config.") from None
    if len(raw) > MAX_BYTES:
        raise StartupError(f"{path} is larger than {describe_size(MAX_BYTES)}. Check --config.")
    reader = _SettingsYaml()
    try:
        value = reader.read(raw)
    except YamlError as error:
        raise StartupError(f"{path}, {error}.") from None
    except yaml.YAMLError:
        raise StartupError(f"{path} is not text that YAML allows. Save it as UTF-8.") from None
    return Document(path, value, dict(reader.lines(value)))
