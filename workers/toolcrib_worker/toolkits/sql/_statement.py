"""SQL with `?` placeholders, as MySQL and SQLite take it, read just enough to check it."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import islice
from typing import Any, NamedTuple

from toolcrib_worker.toolkits.sql._errors import controls_transaction, invalid
from toolcrib_worker.toolkits.sql._placeholders import NAME, Params, rewrite, values_named

_MAX_TOKENS = 1_000_000
_MAX_CACHED_CHARS = 4096
_IN_WORD = r"[A-Za-z0-9_$\x80-\U0010ffff]"


class Token(NamedTuple):
    kind: str
    text: str
    """A word or a quoted name is in lower case, and without its quotes."""
    start: int
    end: int


def syntax(*, comment: str, string: str, quoted: str, more: str = "") -> re.Pattern[str]:
    """A database's tokens. `more` has further alternatives, which are tried first."""
    return re.compile(
        rf"{more}(?:{comment})|(?P<string>{string})|(?P<quoted>{quoted})"
        rf"|(?P<placeholder>\?)|(?P<percent>%s)(?!{_IN_WORD})"
        rf"|(?<!{_IN_WORD})(?<!:):(?P<named>{NAME})|(?P<word>{_IN_WORD}+)|(?P<mark>[^ \t\n\r\f\v])",
        re.DOTALL,
    )


def tokens(sql: str, grammar: re.Pattern[str]) -> Iterator[Token]:
    for found in grammar.finditer(sql):
        if kind := found.lastgroup:
            text = found[kind]
            if kind == "quoted":
                text = text[1:-1].replace(text[-1] * 2, text[-1])
            yield Token(kind, text.lower() if kind in ("word", "quoted") else text, *found.span())


def _all_tokens(sql: str, grammar: re.Pattern[str]) -> tuple[Token, ...]:
    if "\0" in sql:
        raise invalid("The SQL holds a NUL character. Remove it.")
    found = tuple(islice(tokens(sql, grammar), _MAX_TOKENS + 1))
    if len(found) > _MAX_TOKENS:
        raise invalid(f"The SQL has more than {_MAX_TOKENS:,} tokens. Send it in parts.")
    return found


_cached_tokens = lru_cache(maxsize=1024)(_all_tokens)


class Statement:
    def __init__(
        self, sql: str, params: Params | None, grammar: re.Pattern[str], prefix: str = ""
    ) -> None:
        self.sql = sql
        self.prefix = prefix
        """Is sent before it, as EXPLAIN is."""
        read = _cached_tokens if len(sql) <= _MAX_CACHED_CHARS else _all_tokens
        self.tokens = read(sql, grammar)
        words = list(islice((token.text for token in self.tokens if token.text != ";"), 3))
        if not words:
            raise invalid("The SQL is empty. Give one statement.")
        self.verb = words[0][:32]
        tag = words[: 2 if self.verb in ("create", "alter", "drop") else 1]
        self.command = " ".join(tag)[:64].upper()
        if self.verb in ("begin", "start", "commit", "end", "xa") or (
            self.verb == "rollback" and "to" not in words
        ):
            raise controls_transaction(self.verb)
        self._uses = self._of_kind("placeholder")
        self.names: Sequence[str] = ()
        if isinstance(params, Mapping):
            if self._uses:
                raise invalid("A declared tool's placeholders have names. Write :name, not ?.")
            self._uses = self._of_kind("named")
            self.names = [token.text for token in self._uses]
            params = values_named(self.names, params)
        elif params and not self._uses:
            self._uses = self._of_kind("percent")
        self.values: Sequence[Any] = params or ()
        if len(self.values) != len(self._uses):
            raise invalid(
                f"The SQL has placeholders for {len(self._uses)} and params holds "
                f"{len(self.values)}. Write ? or %s, outside quotes, with a value for each."
            )

    def text(self, placeholder: Callable[[Any], str] = lambda value: "?") -> str:
        """As it is sent, with what `placeholder` makes of each value."""
        texts = map(placeholder, self.values)
        places = [(use.start, use.end, text) for use, text in zip(self._uses, texts, strict=True)]
        return self.prefix + rewrite(self.sql, places).text

    def position_of(self, text: str) -> int | None:
        """Where the token that an error quotes starts, counted from 1, if only one fits."""
        starts = [
            token.start + 1
            for token in self.tokens
            if text and (token.text == text.lower() or self.sql.startswith(text, token.start))
        ]
        return starts[0] if len(starts) == 1 else None

    def _of_kind(self, kind: str) -> list[Token]:
        return [token for token in self.tokens if token.kind == kind]
