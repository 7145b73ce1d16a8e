"""The operations in a document, and the name of each one's tool."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from toolcrib_worker.toolkits.sources._importing import Import, Unimportable
from toolcrib_worker.toolkits.sources._names import segment, settle, words
from toolcrib_worker.toolkits.sources._openapi._document import Document
from toolcrib_worker.toolkits.sources._openapi._values import listed, mapping, text, word

SAFE_METHODS = ("GET", "HEAD", "OPTIONS")
MAX_PATH_CHARS = 2000

_METHODS = (*SAFE_METHODS, "POST", "PUT", "PATCH", "DELETE", "TRACE", "QUERY")
_CHANGING_VERBS = {
    *(
        "abort",
        "accept",
        "activate",
        "add",
        "append",
        "apply",
        "approve",
        "assign",
        "attach",
        "ban",
    ),
    *("buy", "cancel", "change", "charge", "clear", "close", "confirm", "create", "deactivate"),
    *(
        "decline",
        "del",
        "delete",
        "deploy",
        "destroy",
        "detach",
        "disable",
        "drop",
        "edit",
        "enable",
    ),
    *(
        "erase",
        "exec",
        "execute",
        "flush",
        "grant",
        "insert",
        "install",
        "invite",
        "kill",
        "logout",
    ),
    *("merge", "modify", "move", "notify", "patch", "pause", "pay", "publish", "purge", "put"),
    *("reboot", "refund", "register", "reject", "remove", "rename", "replace", "resend", "reset"),
    *("restart", "restore", "resume", "revoke", "rotate", "run", "save", "send", "set", "shutdown"),
    *("start", "stop", "submit", "subscribe", "suspend", "terminate", "toggle", "transfer"),
    *("trigger", "truncate", "uninstall", "unlock", "unsubscribe", "update", "upload", "upsert"),
    *("wipe", "write"),
}
_PREAMBLE = re.compile(r"api|apis|rest|v\d[\w.-]*|[\d.-]+", re.IGNORECASE)


@dataclass
class Operation:
    method: str
    path: str
    """As the document has it."""
    own: dict[str, Any]
    path_item: dict[str, Any]
    safe: bool = field(init=False)
    """Whether it changes nothing."""

    def __post_init__(self) -> None:
        # Some APIs change things on a GET, and only the name shows it.
        last_step = [step for step in re.split("[/:]", self.path.partition("?")[0]) if step][-1:]
        names = re.split("[./:]", self.id) if self.id else [n for n in last_step if "{" not in n]
        self.safe = self.method in SAFE_METHODS and not (names and _changes(names[-1]))

    @property
    def route(self) -> str:
        return f"{self.method} {self.path}"

    @property
    def id(self) -> str:
        return text(self.own.get("operationId")).strip()

    @property
    def label(self) -> str:
        return f"{self.route} ({self.id})" if self.id else self.route

    @property
    def tags(self) -> list[str]:
        return [tag[:100] for given in listed(self.own.get("tags")) if (tag := text(given).strip())]


def _changes(name: str) -> bool:
    """As `deleteItem` and `Items_Delete` do. In `Transfer_Get`, the first word is a noun."""
    group, _, action = name.partition("_")
    said = words(action if action[:1].isupper() and not group.isupper() else name)
    return bool(said) and said[0] in _CHANGING_VERBS and said[-1] not in ("get", "list")


def operations_in(document: Document, imported: Import) -> list[Operation]:
    found: dict[str, Operation] = {}
    for section in ("paths", "x-ms-paths"):
        paths = mapping(document.root.get(section))
        for path, item in (document.resolved(paths) if "$ref" in paths else paths).items():
            if path.startswith("x-"):
                continue
            with imported.operation(path):
                if len(path) > MAX_PATH_CHARS:
                    raise Unimportable(f"its path has more than {MAX_PATH_CHARS:,} characters")
                for method, own, path_item in _in_path_item(document, item):
                    with imported.operation(f"{method} {path}"):
                        if not isinstance(own, dict):
                            raise Unimportable("it is not described by an object")
                        operation = Operation(method, text(path), document.resolved(own), path_item)
                        found.setdefault(operation.route, operation)
    return list(found.values())


def _in_path_item(document: Document, item: Any) -> Iterator[tuple[str, Any, dict[str, Any]]]:
    if not isinstance(item, dict | None):
        raise Unimportable("it is not described by an object")
    path_item = document.resolved(item)
    for key, own in path_item.items():
        if (method := word(key).upper()) in _METHODS:
            yield method, own, path_item


def names_of(operations: list[Operation]) -> dict[str, str]:
    """Each tool's name, by route. Those that would share a name all get a longer one."""
    choices = {operation.route: _choices(operation) for operation in operations}
    wanted = {route: names.pop(0) for route, names in choices.items()}
    for _ in range(2):
        wishes = Counter(wanted.values())
        for route, name in wanted.items():
            if wishes[name] > 1 and choices[route]:
                wanted[route] = choices[route].pop(0)
    return settle(wanted)


def _choices(operation: Operation) -> list[str]:
    """`GROUP.ACTION`, from the shortest to the one that is least likely to be shared."""
    steps = [step for step in re.split("[/#?&]", operation.path) if step]
    literal = [step for step in steps if "{" not in step and words(step)]
    topics = [step for step in literal if not _PREAMBLE.fullmatch(step)]
    group = next(filter(None, map(words, [*operation.tags, *topics, *literal])), ["root"])

    by_route = [operation.method.lower()]
    for step in steps:
        if step in topics or "{" in step:
            by_route += words(re.sub(r"\{.*?\}", " ", step))
    if steps and "{" in steps[-1]:
        by_route += ["by", *words(" ".join(re.findall(r"\{(.*?)\}", steps[-1])))]
    actions = [_without(group, by_route)]

    if whole := words(operation.id):
        pieces = [words(piece) for piece in re.split("[./:]", operation.id)]
        if group in pieces[:-1]:  # As in `drive.files.list`.
            short = [each for piece in pieces[pieces.index(group) + 1 :] for each in piece]
        else:
            short = _without(group, whole)
        short = short[:-2] if short[-2:] == ["by", "id"] else short
        actions = [short or whole, whole, *actions]
    return [f"{segment('_'.join(group))}.{segment('_'.join(action))}" for action in actions]


def _without(group: list[str], action: list[str]) -> list[str]:
    """An action, less the group's name where that starts it or follows its verb."""
    for at in (0, 1):
        if action[at : at + len(group)] == group and len(action) > len(group):
            return action[:at] + action[at + len(group) :]
    return action
