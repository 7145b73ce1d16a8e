"""The MCP servers in an editor's file, as settings of the `mcp` toolkit."""

import contextlib
import json
import os
import re
import shlex
import unicodedata
from collections.abc import Callable, Iterator, Mapping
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
_SECRET_FLAG = re.compile(
    r"-[kptw]|--?[\w.-]*(?:key|token|secret|pass|pwd|auth|credential|bearer|sig|\bpat\b)[\w.-]*",
    re.IGNORECASE,
)
_PLAIN = re.compile(r"(?:\w+://)?@?[\w./:+~^,-]*(?:(?:@|==)(?:[\d^~][\w.]*|latest|next))?")
"""A word, a path, a package or a bare URL. Anything else might hold a secret."""
_TOKEN = re.compile(r"(?=[\w-]*\d[^\W\d])(?=[\w-]*[^\W\d]\d)[\w-]{12,}|[^\W_]{24,}", re.ASCII)
_ENV_LINE = re.compile(
    r"""^[ \t]*(?:export +)?(\w+) *= *(?:"((?:[^"\\]|\\.)*)"|'([^']*)'|(.*?))(?: +#.*)?[ \t\r]*$""",
    re.MULTILINE,
)
_PLACES: dict[str, Callable[[Path], object]] = {
    "workspaceFolder": str,
    "CLAUDE_PROJECT_DIR": str,
    "workspaceFolderBasename": lambda project: project.name,
    "userHome": lambda _: Path.home(),
    "pathSeparator": lambda _: os.sep,
    "/": lambda _: os.sep,
}
"""The editors' own variables, given a project's folder."""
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
                if name in _items(member(place, "disabledMcpServers")):
                    found.append((name, {"disabled": True}, project))
                elif not any(_is_same((name, entry, project), earlier) for earlier in found):
                    found.append((name, entry, project))
    if not found:
        raise UsageError(f"{file} has no servers under `mcpServers` or `servers`.")
    return "servers" if member(document, "servers") or member(
        document, "mcp"
    ) else "mcpServers", found


def _is_same(one: tuple[str, Any, Path], other: tuple[str, Any, Path]) -> bool:
    is_relative = re.search(r"workspaceFolder|PROJECT_DIR|[\"=]\.\.?[/\"]", json_text.dumps(one[1]))
    return one == other if is_relative else one[:2] == other[:2]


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

    def filled(value: Any, env: Mapping[str, str] = os.environ) -> str:
        text = value if isinstance(value, str) else json_text.dumps(value)
        return _VARIABLE.sub(lambda found: _value_of(found, project, ask, env), text)

    def all_filled(key: str) -> dict[str, str]:
        return {name: filled(one) for name, one in _pairs(member(entry, key)) if one is not None}

    if url := text_at(entry, "url") or text_at(entry, "serverUrl"):
        return _own_client(entry, filled) | _remote(filled(url), all_filled("headers"))
    if not (command := text_at(entry, "command")):
        raise UsageError("It has neither `command` nor `url`.")
    cwd = project / Path(filled(text_at(entry, "cwd"))).expanduser()
    env = all_filled("env")
    if name := text_at(entry, "envFile"):
        env = _env_file(project / Path(filled(name)).expanduser()) | env
    program, given = filled(command), _items(member(entry, "args"))
    if not os.access(program, os.F_OK):
        with contextlib.suppress(ValueError):  # Cursor takes a whole command line.
            first, *rest = shlex.split(command)
            program, given = filled(first), [*rest, *given]
    args: list[str] = []
    known = {**env, **os.environ}
    for word in given:
        text = anchored(filled(word, known), cwd)
        if _may_be_secret(str(word), text, after=args[-1] if args else ""):
            env[name := f"SECRET_ARG_{len(args) + 1}"] = text
            text = f"${{{name}}}"
        args.append(text)
    settings = {"command": anchored(program, cwd, is_program=True), "args": args, "env": env}
    return settings | ({"cwd": str(cwd)} if text_at(entry, "cwd") else {})


def _may_be_secret(written: str, text: str, *, after: str) -> bool:
    """Arguments are listed and logged, so one stays among them only if it is plainly none."""
    flag, value = text.split("=", 1) if re.match(r"--?[\w-]+=", text) else (after, text)
    if value.startswith("/") and os.access(Path(value).parent, os.F_OK) and "://" not in value:
        return False
    from_outside = any(kind or name not in _PLACES for kind, name, _ in _VARIABLE.findall(written))
    is_named = _SECRET_FLAG.fullmatch(flag) and not value.startswith("-")
    return bool(from_outside or is_named or not _PLAIN.fullmatch(value) or _TOKEN.search(value))


def _own_client(entry: Any, filled: Callable[[Any], str]) -> dict[str, Any]:
    """The OAuth client that the user has registered, as Claude Code or Cursor saves it."""
    said = dict([*_pairs(member(entry, "oauth")), *_pairs(member(entry, "auth"))])
    by_name = {key.lower().replace("_", ""): value for key, value in said.items()}
    auth = {
        f"client_{part}": filled(value)
        for part in ("id", "secret")
        if (value := by_name.get(f"client{part}"))
    }
    return {"auth": {"type": "oauth"} | auth} if auth else {}


def _remote(url: str, headers: dict[str, str]) -> dict[str, Any]:
    """A URL is listed and logged, so whatever in it may be a key moves to settings that are not."""
    try:
        parts = urlsplit(url.strip())
    except ValueError:
        raise UsageError("Its `url` is no URL.") from None
    segments, env = parts.path.split("/"), {}
    for at, segment in enumerate(segments):
        if _TOKEN.search(segment):
            env[name := f"SECRET_PATH_{at}"] = segment
            segments[at] = f"${{{name}}}"
    host, path = parts.netloc.rpartition("@")[2], "/".join(segments)
    bare = parts._replace(netloc=host, path=path, query="").geturl()
    query = dict(parse_qsl(parts.query, keep_blank_values=True))
    settings: dict[str, Any] = {"url": bare, "headers": headers, "query": query, "env": env}
    if parts.username:
        password = unquote(parts.password or "")
        settings["auth"] = {"username": unquote(parts.username), "password": password}
    return settings


def _value_of(found: re.Match[str], project: Path, ask: Ask, env: Mapping[str, str]) -> str:
    kind, name, default = found.groups()
    if kind == "input":
        return ask(name)
    value = _PLACES[name](project) if name in _PLACES and not kind else env.get(name) or default
    if value is None:
        raise UsageError(f"It needs the environment variable {name}. Set it, and import again.")
    return str(value)


def _env_file(path: Path) -> dict[str, str]:
    pairs = _ENV_LINE.findall(read_text(str(path), str(path)))
    return {
        name: escaped.replace("\\n", "\n").replace('\\"', '"') + literal + bare
        for name, escaped, literal, bare in pairs
    }


def _pairs(value: Any) -> Iterator[tuple[str, Any]]:
    return iter(value.items() if isinstance(value, dict) else ())


def _items(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]
