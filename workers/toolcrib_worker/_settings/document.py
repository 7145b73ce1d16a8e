"""Reading a YAML file into plain values, remembering the line of each.

Scalars follow YAML 1.2, so `no`, `on` and `2024-01-01` stay text. No message quotes the file,
since any line may hold a password.
"""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError

from toolcrib._formats.json_text import ExactFloat
from toolcrib._formats.schema import field_name, summarise
from toolcrib._formats.shape import fold
from toolcrib._formats.suggest import quote
from toolcrib._protocol.errors import StartupError
from toolcrib._protocol.limits import MAX_DEPTH, MIB, describe_size
from toolcrib_worker._settings.problems import problems_of

MAX_BYTES = MIB
MAX_VALUES = 100_000
"""After aliases are expanded."""

_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,100}")
_FRACTION = re.compile(r"-?(0|[1-9][0-9]*)\.[0-9]+")
_VARIABLE = re.compile(r"\$\$\{|\$\{([A-Za-z_][A-Za-z0-9_]*)(?::-([^}]*))?\}")
_NO_BREAK = re.compile(r" *(?:-|(?:- +)?[^\s:]+:)?\xa0")
"""The start of a line that was pasted from a web page."""
_RETYPE = "it has a no-break space where YAML needs a plain one. Type the spaces again."

S = TypeVar("S", bound=BaseModel)
Steps = tuple[str | int, ...]


@dataclass
class Document:
    path: Path
    value: Any = None
    _lines: dict[str, int] = field(default_factory=dict)
    _values: int = 0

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

    def _fault(self, node: yaml.Node, cause: str) -> StartupError:
        return StartupError(f"{self.path}, line {node.start_mark.line + 1}: {cause}")

    def _build(self, node: yaml.Node, steps: Steps) -> Any:
        self._values += 1
        if self._values > MAX_VALUES or len(steps) > MAX_DEPTH:
            limits = f"{MAX_VALUES:,} values or {MAX_DEPTH} levels"
            raise self._fault(node, f"the file grows past {limits}. Use fewer aliases.")
        self._lines.setdefault(fold(field_name(steps)), node.start_mark.line + 1)
        if node.tag.startswith("!"):
            raise self._fault(node, 'tags are not read. Quote a value that starts with "!".')
        if isinstance(node, yaml.SequenceNode):
            return [self._build(item, (*steps, at)) for at, item in enumerate(node.value)]
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, steps)
        return self._scalar(node)

    def _mapping(self, node: yaml.MappingNode, steps: Steps) -> dict[str, Any]:
        members: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        for key, item in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise self._fault(key, "a key must be text. Quote a value that starts with { or [.")
            if key.value.startswith("\xa0"):  # It looks indented, and is not.
                raise self._fault(key, _RETYPE)
            if key.value in members:
                raise self._fault(key, f"{quote(key.value)} is given twice. Keep one.")
            self._lines[fold(field_name((*steps, key.value)))] = key.start_mark.line + 1
            value = self._build(item, (*steps, key.value))
            if key.tag != "tag:yaml.org,2002:merge":
                members[key.value] = value
                continue
            for other in value if isinstance(value, list) else [value]:
                if not isinstance(other, dict):
                    raise self._fault(item, "<< merges mappings only.")
                merged = other | merged
        return merged | members

    def _scalar(self, node: yaml.Node) -> Any:
        text: str = node.value
        if not getattr(node, "style", None):
            if text.lower() in _WORDS:
                return _WORDS[text.lower()]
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
                remedy = f"Set it, or give a default: ${{{name}:-value}}."
                raise self._fault(node, f"the environment variable {name} is not set. {remedy}")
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
    document = Document(path)
    try:
        root = yaml.compose(raw, Loader=yaml.SafeLoader)
    except yaml.MarkedYAMLError as error:
        raise StartupError(f"{path}, {_explain(error)}") from None
    except yaml.YAMLError:
        raise StartupError(f"{path} is not text that YAML allows. Save it as UTF-8.") from None
    except RecursionError:
        raise StartupError(f"{path} is nested more than {MAX_DEPTH} levels deep.") from None
    if root is not None:
        document.value = document._build(root, ())
    return document


def _explain(error: yaml.MarkedYAMLError) -> str:
    line = error.problem_mark.line + 1 if error.problem_mark else 1
    cause = error.problem or "it is not YAML"
    lines = ((error.problem_mark and error.problem_mark.buffer) or "").splitlines()
    for number, text in enumerate(lines[:line], 1):
        if text.startswith("```"):
            return f"line {number}: it is a Markdown fence. Remove the lines with ```."
        if number >= line - 1 and _NO_BREAK.match(text):  # The parser may stumble a line later.
            return f"line {number}: {_RETYPE}"
    if "'\\t'" in cause:
        return f"line {line}: a tab is used to indent. Use spaces."
    if "alias" in cause or "tag handle" in cause:  # PyYAML would quote the value.
        return f'line {line}: a value starts with "*" or "!". Put it in quotes.'
    if error.context and error.context_mark:
        cause += f", {error.context} that starts on line {error.context_mark.line + 1}"
    return f"line {line}: {cause}. Check the indentation and the quotes."
