"""A statement's rows: gathered within limits as the server's text, then written as JSON."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate, product, starmap
from typing import Self

from psycopg.pq.abc import PGresult

from toolcrib_worker import to_json
from toolcrib_worker.toolkits.sql.postgres._values import Encoder
from toolcrib_worker.toolkits.sql.postgres._wire import MORE_ROWS, Wire

Field = tuple[bytes, int]
"""A column's name and the number of its type."""


def fields_of(result: PGresult) -> tuple[Field, ...]:
    return tuple([(result.fname(at) or b"", result.ftype(at)) for at in range(result.nfields)])


@lru_cache(maxsize=64)
def _grid(rows: int, columns: int) -> tuple[tuple[int, int], ...]:
    return tuple(product(range(rows), range(columns)))


class Batch:
    """Rows as one flat list of cells."""

    def __init__(self) -> None:
        self.fields: tuple[Field, ...] = ()
        self.cells: list[bytes | None] = []
        self.count = 0
        self.size = 0
        """No more than the rows will take as JSON."""
        self.ended = False
        """Whether the statement's last row has been read."""
        self.tag = b""
        """What the server says that it did, such as `UPDATE 3`."""
        self._bytes_of_keys = 0

    async def read(self, wire: Wire, max_rows: float, max_bytes: float) -> None:
        """Read until the statement ends or a limit is passed. Safe to cancel and call again."""
        while not self.ended and self.count <= max_rows and self.size <= max_bytes:
            result = await wire.result()
            if not self.fields:
                self.fields = fields_of(result)
                self._bytes_of_keys = sum([len(name) + 4 for name, _ in self.fields])
            if rows := result.ntuples:
                cells = list(starmap(result.get_value, _grid(rows, len(self.fields))))
                self.cells += cells
                self.count += rows
                self.size += len(b"".join(filter(None, cells))) + rows * self._bytes_of_keys
            self._note_end(result)

    async def read_all(self, wire: Wire) -> Self:
        await self.read(wire, math.inf, math.inf)
        return self

    async def skip_rest(self, wire: Wire) -> None:
        while not self.ended:
            self._note_end(await wire.result())

    def texts(self) -> list[str]:
        return [(cell or b"").decode(errors="replace") for cell in self.cells]

    def _note_end(self, result: PGresult) -> None:
        # Where the last chunk is not full, libpq puts the tag on that, not on the final result.
        self.tag = result.command_status or self.tag
        self.ended = result.status != MORE_ROWS


class Layout:
    """How rows with certain columns are written."""

    def __init__(
        self, names: Sequence[str], type_names: Sequence[str], encoders: Sequence[Encoder]
    ) -> None:
        keys = distinct(names)
        columns = [{"name": key, "type": name} for key, name in zip(keys, type_names, strict=True)]
        self.columns_json = to_json(columns).encode()
        members = ",".join(to_json(key).replace("%", "%%") + ":%b" for key in keys)
        self._template = f"{{{members}}}".encode()
        self._encoders = encoders

    def rows(self, batch: Batch) -> list[bytes]:
        """Each row as a JSON object."""
        width = len(self._encoders)
        if not width:
            return [b"{}"] * batch.count
        columns = [encode(batch.cells[at::width]) for at, encode in enumerate(self._encoders)]
        return list(map(self._template.__mod__, zip(*columns, strict=True)))


def distinct(names: Sequence[str]) -> list[str]:
    """Number a repeated name, without taking a name that another column has."""
    taken = set(names)
    numbers: dict[str, int] = {}
    keys = []
    for name in names:
        key = name
        if name in numbers:
            while key in taken:
                numbers[name] += 1
                key = f"{name}_{numbers[name]}"
            taken.add(key)
        else:
            numbers[name] = 1
        keys.append(key)
    return keys


def fitting(rows: Sequence[bytes], max_bytes: int) -> int:
    """How many of the first rows fit in so many bytes, commas included."""
    if sum(map(len, rows)) + len(rows) <= max_bytes:
        return len(rows)
    return bisect_right(list(accumulate(len(row) + 1 for row in rows)), max_bytes)
