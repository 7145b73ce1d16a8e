"""What the server's type numbers mean. Each is looked up once, on first sight."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from toolcrib_worker.toolkits.postgres import _values
from toolcrib_worker.toolkits.postgres._rows import Batch, Field
from toolcrib_worker.toolkits.postgres._wire import Bound, Wire
from toolcrib_worker.toolkits.sql._rows import Layout

BOOL, INT8, INT2, INT4, TEXT, JSON, FLOAT4, FLOAT8 = 16, 20, 21, 23, 25, 114, 700, 701
TIMESTAMP, TIMESTAMPTZ, NUMERIC, JSONB = 1114, 1184, 1700, 3802

_ENCODERS: dict[int, _values.Encoder] = {
    BOOL: _values.booleans,
    **dict.fromkeys([INT2, INT4, INT8, JSON, JSONB], _values.verbatim),
    **dict.fromkeys([FLOAT4, FLOAT8], _values.floats),
    TIMESTAMP: _values.timestamps,
    TIMESTAMPTZ: _values.zoned_timestamps,
}

# point and int2vector have an element type too, but are not written as arrays.
_LOOK_UP = b"""
SELECT oid, pg_catalog.format_type(oid, NULL), typbasetype,
       CASE WHEN typoutput = 'pg_catalog.array_out'::pg_catalog.regproc THEN typelem ELSE 0 END,
       typdelim, typcategory
FROM pg_catalog.pg_type WHERE oid = ANY($1)
"""
_MAX_TYPES = 10_000
_MAX_LAYOUTS = 256


@dataclass(frozen=True, slots=True)
class PgType:
    name: str
    oid: int = 0
    """For a domain, its base type's."""
    encode: _values.Encoder = _values.strings
    element: "PgType | None" = None
    delimiter: str = ","
    category: str = "X"
    """As in pg_type: `S` for strings, `U` for what an extension defines, and so on."""


@dataclass(frozen=True, slots=True)
class Typing:
    """What it takes for a statement's untyped parameters to behave as literals do."""

    apart: bool = False
    """Each use of one is a parameter of its own, since its places call for different types."""
    as_text: frozenset[int] = frozenset()
    """Those, counted from 0, whose place calls for no type at all."""


class Types:
    def __init__(self) -> None:
        self._known: dict[int, PgType] = {}
        self._layouts: dict[tuple[Field, ...], Layout] = {}
        self.typings: dict[tuple[bytes, tuple[int, ...]], Typing] = {}
        """What each statement needed, by its text and its parameters' own types."""

    def forget(self) -> None:
        self._known, self._layouts, self.typings = {}, {}, {}

    def known_layout(self, fields: tuple[Field, ...]) -> Layout | None:
        """The layout, unless making it takes a query."""
        if layout := self._layouts.get(fields):
            return layout
        if all(oid in self._known for _, oid in fields):
            return self._keep(fields, [self._known[oid] for _, oid in fields])
        return None

    async def layout(self, wire: Wire, fields: tuple[Field, ...]) -> Layout:
        return self.known_layout(fields) or self._keep(
            fields, await self.look_up(wire, [oid for _, oid in fields])
        )

    async def look_up(self, wire: Wire, oids: Sequence[int]) -> list[PgType]:
        """Asks within the caller's transaction, which may itself have made the type."""
        if len(self._known) > _MAX_TYPES:
            self.forget()
        known = self._known
        rows: dict[int, list[str]] = {}
        wanted = set(oids)
        while missing := {oid for oid in wanted if oid and oid not in known and oid not in rows}:
            rows |= await _fetch(wire, missing)
            wanted = {int(inner) for row in rows.values() for inner in row[2:4]} - missing

        def build(oid: int) -> PgType:
            if oid not in known and oid in rows:
                _, name, base, element, delimiter, category = rows[oid]
                if int(base):
                    known[oid] = replace(build(int(base)), name=name)
                elif int(element):
                    inner = build(int(element))
                    encode = _values.arrays(inner.encode, inner.delimiter.encode())
                    known[oid] = PgType(name, oid, encode, inner, category=category)
                else:
                    encode = _ENCODERS.get(oid, _values.strings)
                    known[oid] = PgType(name, oid, encode, None, delimiter, category)
            return known.get(oid) or PgType("unknown")  # Dropped since the statement ran.

        return [build(oid) for oid in oids]

    def _keep(self, fields: tuple[Field, ...], types: Sequence[PgType]) -> Layout:
        if len(self._layouts) >= _MAX_LAYOUTS:
            self._layouts.clear()
        names = [name.decode(errors="replace") for name, _ in fields]
        layout = Layout(names, [t.name for t in types], [t.encode for t in types])
        self._layouts[fields] = layout
        return layout


async def _fetch(wire: Wire, oids: Iterable[int]) -> dict[int, list[str]]:
    await wire.start(Bound(_LOOK_UP, [b"{%b}" % b",".join(b"%d" % oid for oid in oids)]))
    batch = await Batch().read_all(wire)
    await wire.finish()
    cells, width = batch.texts(), len(batch.fields)
    return {int(cells[at]): cells[at : at + width] for at in range(0, len(cells), width)}
