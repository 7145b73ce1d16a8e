"""Just enough reading of SQL to find its placeholders, its first words and its tokens."""

import re
import string
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice

from toolcrib_worker.toolkits.sql.postgres._errors import invalid

MAX_PARAMETERS = 65_535
"""The protocol's limit."""

_MAX_PLACEHOLDERS = 2 * MAX_PARAMETERS
_MAX_CACHED_CHARS = 4096
_LETTER = r"A-Za-z_\x80-\U0010ffff"
_IN_WORD = rf"[{_LETTER}0-9$]"
# A string goes on after a line break and another quote, and comments may stand between.
_CONTINUATION = r"(?:[ \t\f\v]|--[^\n\r]*+)*+[\n\r](?:[ \t\n\r\f\v]|--[^\n\r]*+)*+"
_ESCAPE_STRING = rf"[eE]'[^'\\]*(?:(?:\\.|'(?:{_CONTINUATION})?')[^'\\]*)*'?"
_DOLLARS = rf"\$(?:[{_LETTER}][{_LETTER}0-9]*)?\$"
_TOKEN = re.compile(
    rf"""
    (?=[-/'"eE$%])  # Lets the engine pass quickly over everything else.
    (?: --[^\n\r]*
      | (?P<comment>/\*)
      | (?<!{_IN_WORD}){_ESCAPE_STRING}
      | '[^']*'?
      | "[^"]*"?
      | (?<!{_IN_WORD})(?P<dollars>{_DOLLARS})
      | (?<!{_IN_WORD})(?P<numbered>\$[0-9]{{1,9}})
      | (?P<positional>%s)(?!{_IN_WORD})
    )""",
    re.VERBOSE | re.DOTALL,
)
_ANY_TOKEN = re.compile(
    rf"""
    --[^\n\r]*
    | (?P<comment>/\*)
    | (?P<dollars>{_DOLLARS})
    | (?P<string>{_ESCAPE_STRING}|'[^']*'?)
    | (?P<escaped>[uU]&(?="))
    | (?P<quoted>(?:"[^"]*"?)+)
    | (?P<word>[{_LETTER}]{_IN_WORD}*)
    | (?P<number>\$[0-9]+|(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)
    | (?P<operator>(?:(?!--|/\*)[-+*/<>=~!@\#%^&|`?])+)
    | (?P<mark>[^ \t\n\r\f\v])
    """,
    re.VERBOSE | re.DOTALL,
)
_FOLD = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
_COMMENT_MARK = re.compile(r"/\*|\*/")
_ENDS_IN_WORD = re.compile(_IN_WORD)
_CAST_AFTER = re.compile(r"\s*::")
_CAST_BEFORE = re.compile(r"\bcast\s*\(\s*\Z", re.IGNORECASE)

Token = tuple[str, str]
"""Its kind, which is a group's name in `_ANY_TOKEN`, and its text."""


@dataclass(frozen=True, slots=True)
class Sql:
    text: bytes
    """With `$1` in place of `%s`."""
    words: tuple[str, ...]
    """The first few, in lower case."""
    count: int
    """Of parameters."""
    cast: frozenset[int]
    """The parameters, counted from 0, that have a cast wherever they appear."""
    growth: tuple[tuple[int, int], ...]
    """Where in `text` it became longer than what the caller wrote, and by how much."""

    @property
    def controls_transaction(self) -> bool:
        match self.words:
            case ("rollback", *rest):
                return "to" not in rest
            case ("begin" | "start" | "commit" | "end" | "abort", *_):
                return True
            case ("prepare", "transaction", *_):
                return True
        return False

    def original_position(self, position: int) -> int:
        return position - sum(added for at, added in self.growth if at < position)


def read_sql(sql: str, *, has_parameters: bool) -> Sql:
    """`%s` is a placeholder only in a statement that has parameters and no `$1`."""
    return (_read_cached if len(sql) <= _MAX_CACHED_CHARS else _read)(sql, has_parameters)


def _read(sql: str, has_parameters: bool) -> Sql:
    if "\0" in sql:  # libpq would run what stands before it, such as a DELETE without its WHERE.
        raise invalid("The SQL holds a NUL character. Remove it.")
    found = list(islice(_placeholders(sql), _MAX_PLACEHOLDERS)) if "$" in sql or "%" in sql else []
    if len(found) == _MAX_PLACEHOLDERS:
        raise invalid("The SQL has too many placeholders. Pass a list, as in unnest($1::int[]).")
    uses = [(int(token[0][1:]), token) for token in found if token["numbered"]]
    text, growth = sql, list[tuple[int, int]]()
    if has_parameters and not uses:
        uses = list(enumerate(found, 1))
        text, growth = _number(sql, found)
    bare = {number - 1 for number, token in uses if not _has_cast(sql, token)}
    return Sql(
        text=text.encode(),
        words=tuple(islice((word[:32] for _, word in tokens(sql) if word != ";"), 3)),
        count=max((number for number, _ in uses), default=0),
        cast=frozenset({number - 1 for number, _ in uses} - bare),
        growth=tuple(growth),
    )


_read_cached = lru_cache(maxsize=256)(_read)


def tokens(sql: str) -> Iterator[Token]:
    """As the server divides it, less comments. Names are unquoted, or else in lower case."""
    at = 0
    while token := _ANY_TOKEN.search(sql, at):
        at, kind, text = token.end(), token.lastgroup, token[0]
        if kind == "comment":
            at = _end_of_comment(sql, at)
        elif kind == "dollars":
            at = _end_of_dollars(sql, at, text)
            yield "string", sql[token.start() : at]
        elif kind == "quoted":
            yield kind, text[1:-1].replace('""', '"')
        elif kind:
            yield kind, text.translate(_FOLD) if kind == "word" else text


def _placeholders(sql: str) -> Iterator[re.Match[str]]:
    at = 0
    while token := _TOKEN.search(sql, at):
        at = token.end()
        if token["comment"]:
            at = _end_of_comment(sql, at)
        elif tag := token["dollars"]:
            at = _end_of_dollars(sql, at, tag)
        elif token["numbered"] or token["positional"]:
            yield token


def _end_of_dollars(sql: str, at: int, tag: str) -> int:
    closing = sql.find(tag, at)
    return len(sql) if closing < 0 else closing + len(tag)


def _end_of_comment(sql: str, at: int) -> int:
    depth = 1
    for mark in _COMMENT_MARK.finditer(sql, at):
        depth += 1 if mark[0] == "/*" else -1
        if not depth:
            return mark.end()
    return len(sql)


def _number(sql: str, tokens: list[re.Match[str]]) -> tuple[str, list[tuple[int, int]]]:
    parts, growth, done, added = [], [], 0, 0
    for number, token in enumerate(tokens, 1):
        # `LIMIT%s` must not become the one word `LIMIT$1`.
        glued = token.start() > 0 and _ENDS_IN_WORD.match(sql, token.start() - 1)
        placeholder = f" ${number}" if glued else f"${number}"
        parts += [sql[done : token.start()], placeholder]
        done = token.end()
        if extra := len(placeholder) - 2:
            added += extra
            growth.append((done + added, extra))
    return "".join([*parts, sql[done:]]), growth


def _has_cast(sql: str, token: re.Match[str]) -> bool:
    before = _CAST_BEFORE.search(sql, max(0, token.start() - 40), token.start())
    return bool(before or _CAST_AFTER.match(sql, token.end()))
