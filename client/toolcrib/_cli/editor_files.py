"""The MCP servers in an editor's file, as settings of the `mcp` toolkit."""

import json
import os
import re
import unicodedata
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from toolcrib._cli.exits import UsageError
from toolcrib._cli.values import read_text
from toolcrib._formats import json_text
from toolcrib._formats.jsonrpc import member, text_at
from toolcrib._process.command_words import anchored
from toolcrib._protocol.names import MAX_SEGMENT_CHARS

_STRING = r'("(?:[^"\\\n]|\\.)*+"?)'
_COMMENT = re.compile(rf"{_STRING}|//[^\n]*|/\*[\s\S]*?(?:\*/|\Z)")
_TRAILING_COMMA = re.compile(rf"{_STRING}|,(?=\s*+[\]}}])")
_VARIABLE = re.compile(r"\$\{(?:(env|input):)?([^{}:]+)(?::-([^{}]*))?\}")
_SECRET_NAME = r"[\w .-]*(?:key|token|secret|password|passwd|auth|authorization|credentials?)"
_SECRET_FLAG = re.compile(rf"--?{_SECRET_NAME}", re.IGNORECASE)
_HOLDS_SECRET = re.compile(rf"{_SECRET_NAME}[\"']?\s*[=:]\s*\S|://[^/@\s]+@", re.IGNORECASE)
_EDITORS_FOLDERS = (".vscode", ".cursor", ".claude")

Ask = Callable[[str], str]
"""Gives the value of one of VS Code's inputs, by its id. Raises `UsageError`."""


def without_comments(text: str) -> str:
    """JSON of JSONC. Every line and column stays where it was, for the sake of error messages."""

    def blank(found: re.Match[str]) -> str:
        return found[1] or re.sub(r"[^\n]", " ", found[0])

    return _TRAILING_COMMA.sub(blank, _COMMENT.sub(blank, text))


def servers_in(file: str) -> tuple[str, list[tuple[str, Any, Path]]]:
    """The key that they are under, and each with its name and its project's folder."""
    try:
        document = json_text.loads(without_comments(read_text(file, file)))
    except (json.JSONDecodeError, RecursionError) as error:
        raise UsageError(f"{file} is not JSON: {error}.") from None
    folder = Path(file).expanduser().absolute().parent
    folder = folder.parent if folder.name in _EDITORS_FOLDERS else folder
    places = [(document, folder), (member(document, "mcp"), folder)]
    # Claude Code keeps every project's servers in one file.
    places += [(each, Path(path)) for path, each in _pairs(member(document, "projects"))]
    found: list[tuple[str, Any, Path]] = []
    for place, project in places:
        for key in ("mcpServers", "servers"):
            for name, entry in _pairs(member(place, key)):
                if not any((name, entry) == earlier[:2] for earlier in found):
                    found.append((name, entry, project))
    if not found:
        raise UsageError(f"{file} has no servers under `mcpServers` or `servers`.")
    return "servers" if member(document, "servers") or member(
        document, "mcp"
    ) else "mcpServers", found


def source_name(name: str) -> str:
    plain = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
    words = "_".join(re.findall("[a-z0-9]+", plain.lower()))
    return (words if words[:1].isalpha() else f"mcp_{words}")[: MAX_SEGMENT_CHARS - 8].rstrip("_")


def is_toolcrib(entry: Any) -> bool:
    words = [text_at(entry, "command"), *map(str, _items(member(entry, "args")))]
    return "mcp" in words and any(Path(word).stem == "toolcrib" for word in words)


def is_disabled(entry: Any) -> bool:
    return member(entry, "disabled") is True or member(entry, "enabled") is False


def settings_of(entry: Any, project: Path, ask: Ask) -> dict[str, Any]:
    """Raises `UsageError`, whose message repeats no value."""

    def filled(value: Any) -> str:
        text = value if isinstance(value, str) else json_text.dumps(value)
        return _VARIABLE.sub(lambda found: _value_of(found, project, ask), text)

    def all_filled(key: str) -> dict[str, str]:
        return {name: filled(one) for name, one in _pairs(member(entry, key)) if one is not None}

    if url := text_at(entry, "url") or text_at(entry, "serverUrl"):
        return _remote(filled(url), all_filled("headers"))
    if not (command := text_at(entry, "command")):
        raise UsageError("It has neither `command` nor `url`.")
    cwd = project / Path(filled(text_at(entry, "cwd"))).expanduser()
    env = all_filled("env")
    if name := text_at(entry, "envFile"):
        env = _env_file(project / Path(filled(name)).expanduser()) | env
    words = [filled(command)]
    if not os.access(words[0], os.F_OK):
        words = words[0].split() or words  # Cursor takes a whole command line.
    args: list[str] = []
    for word in [*words[1:], *_items(member(entry, "args"))]:
        text = anchored(filled(word), cwd)
        follows_flag = bool(args and _SECRET_FLAG.fullmatch(args[-1])) and not text.startswith("-")
        is_secret = follows_flag or _HOLDS_SECRET.search(text[:1000]) or "${input:" in str(word)
        if is_secret and not os.access(text, os.F_OK):
            env[name := f"SECRET_ARG_{len(args) + 1}"] = text
            text = f"${{{name}}}"
        args.append(text)
    settings = {"command": anchored(words[0], cwd, is_program=True), "args": args, "env": env}
    return settings | ({"cwd": str(cwd)} if text_at(entry, "cwd") else {})


def _remote(url: str, headers: dict[str, str]) -> dict[str, Any]:
    """A URL is listed and logged, so its password and its query move to settings that are not."""
    try:
        parts = urlsplit(url.strip())
    except ValueError:
        raise UsageError("Its `url` is no URL.") from None
    bare = parts._replace(netloc=parts.netloc.rpartition("@")[2], query="").geturl()
    query = dict(parse_qsl(parts.query, keep_blank_values=True))
    settings: dict[str, Any] = {"url": bare, "headers": headers, "query": query}
    if parts.username:
        password = unquote(parts.password or "")
        settings["auth"] = {"username": unquote(parts.username), "password": password}
    return settings


def _value_of(found: re.Match[str], project: Path, ask: Ask) -> str:
    kind, name, default = found.groups()
    if kind == "input":
        return ask(name)
    own = {"workspaceFolder": project, "workspaceFolderBasename": project.name, "/": os.sep}
    own |= {"userHome": Path.home(), "pathSeparator": os.sep, "CLAUDE_PROJECT_DIR": project}
    value = (None if kind else own.get(name)) or os.environ.get(name) or default
    if value is None:
        raise UsageError(f"It needs the environment variable {name}. Set it, and import again.")
    return str(value)


def _env_file(path: Path) -> dict[str, str]:
    line = r"""^[ \t]*(?:export +)?(\w+) *= *(?:"(.*)"|'(.*)'|(.*?))(?: +#.*)?\s*$"""
    pairs = re.findall(line, read_text(str(path), str(path)), re.MULTILINE)
    return {name: "".join(value) for name, *value in pairs}


def _pairs(value: Any) -> Iterator[tuple[str, Any]]:
    return iter(value.items() if isinstance(value, dict) else ())


def _items(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]
