"""A caller's SQL and parameters, checked and made ready for the server.

Parameters travel apart from the SQL, as text, and behave as literals do: a string takes whatever
type its place calls for, and a number or a boolean has its own unless it is cast.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from typing import Any

from toolcrib_worker import to_json
from toolcrib_worker.toolkits.postgres import _types
from toolcrib_worker.toolkits.postgres._errors import UNDEFINED_OPERATOR, UNTYPED_PARAMETER
from toolcrib_worker.toolkits.postgres._sql import MAX_PARAMETERS, read_sql
from toolcrib_worker.toolkits.postgres._types import PgType, Types, Typing
from toolcrib_worker.toolkits.postgres._wire import Bound, Wire
from toolcrib_worker.toolkits.sql._errors import ServerError, controls_transaction, invalid
from toolcrib_worker.toolkits.sql._placeholders import Params, values_named

_MAX_TYPINGS = 1024
_MAX_REMEMBERED_BYTES = 16 * 1024
_AS_WRITTEN = Typing()
_PARAMETER = re.compile(r"\$(\d+)")
_OWN_PARAMETERS = ("prepare", "create")
"""In these statements, `$1` may belong to the thing being defined."""
_ANY_OF_A_LIST = "To match any of a list, write = ANY(${})."


class Statement:
    def __init__(self, sql: str, params: Params | None = None, *, prefix: bytes = b""):
        named = isinstance(params, Mapping)
        self._sql = self._sent = read_sql(sql, has_parameters=bool(params), named=named)
        self._prefix = prefix
        self.names: Sequence[str] = self._sql.names
        if isinstance(params, Mapping):
            params = values_named(self.names, params)
        self._params = params or ()
        if not self._sql.words:
            raise invalid("The SQL is empty. Give one statement.")
        self.verb = self._sql.words[0]
        if self._sql.controls_transaction:
            raise controls_transaction(self.verb)
        if len(self._params) > MAX_PARAMETERS:
            raise invalid(f"There can be {MAX_PARAMETERS} params at most. Pass a list as one.")
        if len(self._params) != self._sql.count and (params or self.verb not in _OWN_PARAMETERS):
            raise invalid(
                f"The SQL has placeholders for {self._sql.count} and params holds "
                f"{len(self._params)}. Write $1, $2 or %s, outside quotes, with a value for each."
            )

    def __str__(self) -> str:
        return " ".join([self.text.decode(), *map(str, self._params)])

    @property
    def text(self) -> bytes:
        """As the server gets it."""
        return self._prefix + self._sql.text

    async def bind(self, wire: Wire, types: Types, *, in_transaction: bool = True) -> Bound:
        """Costs a round trip for a list or an object, and the first time for a string or null."""
        if not self._params:
            return Bound(self.text)
        own = [0 if at in self._sql.cast else _own_type(v) for at, v in enumerate(self._params)]
        typing = _AS_WRITTEN
        if 0 in own:
            typing = types.typings.get((self.text, tuple(own))) or await self._find_typing(
                wire, types, own, in_transaction
            )
        sql, values, oids = self._typed(own, typing)
        texts = [None if isinstance(v, list | dict) else _text(v) for v in values]
        if nested := [at for at, v in enumerate(values) if isinstance(v, list | dict)]:
            description = await wire.describe(Bound(sql, None, oids))
            wanted = await types.look_up(wire, [description.param_type(at) for at in nested])
            for at, kind in zip(nested, wanted, strict=True):
                texts[at] = _nested_text(values[at], kind, at + 1)
                if kind.oid == _types.TEXT:  # Which is also what the server says when any will do.
                    oids[at] = _types.JSON
        return Bound(sql, [_encode(text, at + 1) for at, text in enumerate(texts)], oids)

    def _typed(self, own: list[int], typing: Typing) -> tuple[bytes, Sequence[Any], list[int]]:
        """The text, values and types to send."""
        values, oids, self._sent = self._params, own.copy(), self._sql
        if typing.apart:
            self._sent, sources = self._sql.apart({at for at, oid in enumerate(own) if not oid})
            values, oids = [values[at] for at in sources], [own[at] for at in sources]
        for at in typing.as_text:
            oids[at] = _types.TEXT
        return self._prefix + self._sent.text, values, oids

    async def _find_typing(
        self, wire: Wire, types: Types, own: list[int], in_transaction: bool
    ) -> Typing:
        """The server gives a parameter one type for all its uses, where a literal has one each."""
        typing = _AS_WRITTEN
        untyped = [parameter for *_, parameter in self._sql.uses if not own[parameter]]
        if in_transaction:
            wire.queue(b"SAVEPOINT toolcrib")
        while True:
            sql, _, oids = self._typed(own, typing)
            try:
                await wire.describe(Bound(sql, None, oids))
                break
            except ServerError as error:
                named = _PARAMETER.search(error.data["message"])
                at = int(named[1]) - 1 if named and error.sqlstate in UNTYPED_PARAMETER else None
                repeats = len(set(untyped)) < len(untyped)
                if repeats and not typing.apart and error.sqlstate.startswith("42"):
                    typing = Typing(apart=True)
                elif at is not None and at < len(oids) and not oids[at]:
                    typing = replace(typing, as_text=typing.as_text | {at})
                else:
                    raise
            await wire.drain()
            if in_transaction:
                await wire.run(b"ROLLBACK TO toolcrib")
        if in_transaction:
            wire.queue(b"RELEASE toolcrib")
        if len(types.typings) >= _MAX_TYPINGS:
            types.typings.clear()
        if len(self.text) <= _MAX_REMEMBERED_BYTES:
            types.typings[self.text, tuple(own)] = typing
        return typing

    def explain(self, error: ServerError) -> None:
        """Put the server's report in terms of what the caller wrote."""
        report = error.data
        if position := report["position"]:
            position -= len(self._prefix)
            report["position"] = self._sent.rewritten.original_position(position)
        # `name IN ($1)` with a list: `bind` could not tell that from a place that takes anything.
        lists = [at for at, value in enumerate(self._params, 1) if isinstance(value, list)]
        if lists and error.sqlstate == UNDEFINED_OPERATOR and "= json" in report["message"]:
            report["hint"] = _ANY_OF_A_LIST.format(lists[0])


def _own_type(value: Any) -> int:
    if isinstance(value, bool):
        return _types.BOOL
    if isinstance(value, int) and -(2**63) <= value < 2**63:
        return _types.INT4 if -(2**31) <= value < 2**31 else _types.INT8
    return _types.NUMERIC if isinstance(value, int | float | Decimal) else 0


def _text(value: Any) -> str | None:
    if (type(value) is int and value.bit_length() < 64) or isinstance(value, Decimal):
        return str(value)
    return value if value is None or isinstance(value, str) else to_json(value)


def _nested_text(value: list[Any] | dict[str, Any], kind: PgType, number: int) -> str:
    if kind.element and isinstance(value, list):
        return _array(value, kind.element)
    # JSON is also how an extension's types, such as vector, are apt to be written.
    if kind.category in "SU" and kind.name not in ("uuid", "bytea"):
        return to_json(value)
    given = "a list" if isinstance(value, list) else "an object"
    advice = " " + _ANY_OF_A_LIST.format(number) if isinstance(value, list) else ""
    raise invalid(f"Parameter {number} is {given}, where the SQL takes one {kind.name}.{advice}")


def _array(items: list[Any], element: PgType) -> str:
    def one(item: Any) -> str:
        if isinstance(item, list) and element.oid not in (_types.JSON, _types.JSONB):
            if element.element is None:
                return _array(item, element)
            item = _array(item, element.element)  # The element is a domain over an array.
        text = _text(item)
        return (
            "NULL" if text is None else '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'
        )

    return "{" + element.delimiter.join(map(one, items)) + "}"


def _encode(text: str | None, number: int) -> bytes | None:
    if text is not None and "\0" in text:  # libpq would cut the value short there.
        raise invalid(
            f"Parameter {number} holds a NUL character, which PostgreSQL's text cannot. "
            'Send binary data as bytea, written as "\\\\x00ff".'
        )
    return None if text is None else text.encode()
