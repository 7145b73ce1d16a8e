"""Just enough reading of SQL to find its placeholders, its first words and its tokens."""

import re
import string
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import count, islice

from toolcrib_worker.toolkits.sql._errors import invalid
from toolcrib_worker.toolkits.sql._placeholders import NAME, Rewritten, rewrite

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
    (?=[-/'"eE$%:])  # Lets the engine pass quickly over everything else.
    (?: --[^\n\r]*
      | (?P<comment>/\*)
      | (?<!{_IN_WORD}){_ESCAPE_STRING}
      | '[^']*'?
      | "[^"]*"?
      | (?<!{_IN_WORD})(?P<dollars>{_DOLLARS})
      | (?<!{_IN_WORD})(?P<numbered>\$[0-9]{{1,9}})
      | (?P<positional>%s)(?!{_IN_WORD})
      | (?<!{_IN_WORD})(?<![:\])]):(?P<named>{NAME})  # Neither a cast nor a slice's upper bound.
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
Use = tuple[int, int, int]
"""A placeholder's start and end in the original, and its parameter, counted from 0."""


@dataclass(frozen=True, slots=True)
class Sql:
    text: bytes
    """With `$1` in place of `%s` or `:name`."""
    original: str
    uses: tuple[Use, ...]
    names: tuple[str, ...]
    """Of the parameters, if they are named."""
    words: tuple[str, ...]
    """The first few, in lower case."""
    count: int
    """Of parameters."""
    cast: frozenset[int]
    """The parameters, counted from 0, that have a cast wherever they appear."""
    rewritten: Rewritten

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

    def apart(self, parameters: Collection[int]) -> tuple["Sql", list[int]]:
        """With a number for each use of these parameters, and what each number now stands for."""
        sources, seen, uses, fresh = list(range(self.count)), set(), [], count(self.count)
        for start, end, parameter in self.uses:
            again = parameter in seen and parameter in parameters
            seen.add(parameter)
            sources += [parameter] * again
            uses.append((start, end, next(fresh) if again else parameter))
        rewritten = _number(self.original, uses)
        return replace(self, text=rewritten.text.encode(), rewritten=rewritten), sources


def read_sql(sql: str, *, has_parameters: bool, named: bool = False) -> Sql:
    """`%s` is a placeholder only in a statement that has parameters and no `$1`."""
    cached = named or len(sql) <= _MAX_CACHED_CHARS
    return (_read_cached if cached else _read)(sql, has_parameters, named)


def _read(sql: str, has_parameters: bool, named: bool) -> Sql:
    if "\0" in sql:  # libpq would run what stands before it, such as a DELETE without its WHERE.
        raise invalid("The SQL holds a NUL character. Remove it.")
    may_have = named or "$" in sql or "%" in sql
    found = list(islice(_placeholders(sql, named), _MAX_PLACEHOLDERS)) if may_have else []
    if len(found) == _MAX_PLACEHOLDERS:
        raise invalid("The SQL has too many placeholders. Pass a list, as in unnest($1::int[]).")
    uses = [(*token.span(), int(token[0][1:]) - 1) for token in found if token["numbered"]]
    names = tuple(dict.fromkeys(token["named"] for token in found if token["named"]))
    rewritten = Rewritten(sql)
    if named and uses:
        raise invalid("A declared tool's placeholders have names. Write :name, not $1.")
    if named or (has_parameters and not uses):
        uses = [
            (*token.span(), names.index(token["named"]) if named else at)
            for at, token in enumerate(found)
        ]
        rewritten = _number(sql, uses)
    bare = {parameter for start, end, parameter in uses if not _has_cast(sql, start, end)}
    return Sql(
        text=rewritten.text.encode(),
        original=sql,
        uses=tuple(uses),
        names=names,
        words=tuple(islice((word[:32] for _, word in tokens(sql) if word != ";"), 3)),
        count=max((parameter + 1 for *_, parameter in uses), default=0),
        cast=frozenset({parameter for *_, parameter in uses} - bare),
        rewritten=rewritten,
    )


_read_cached = lru_cache(maxsize=1024)(_read)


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


def _placeholders(sql: str, named: bool) -> Iterator[re.Match[str]]:
    at = 0
    while token := _TOKEN.search(sql, at):
        at = token.end()
        if token["comment"]:
            at = _end_of_comment(sql, at)
        elif tag := token["dollars"]:
            at = _end_of_dollars(sql, at, tag)
        elif token["numbered"] or token["named" if named else "positional"]:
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


def _number(sql: str, uses: Sequence[Use]) -> Rewritten:
    def placeholder(start: int, parameter: int) -> str:
        # `LIMIT%s` must not become the one word `LIMIT$1`.
        glued = start > 0 and _ENDS_IN_WORD.match(sql, start - 1)
        return f" ${parameter + 1}" if glued else f"${parameter + 1}"

    return rewrite(sql, [(start, end, placeholder(start, at)) for start, end, at in uses])


def _has_cast(sql: str, start: int, end: int) -> bool:
    return bool(_CAST_BEFORE.search(sql, max(0, start - 40), start) or _CAST_AFTER.match(sql, end))
