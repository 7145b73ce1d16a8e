"""A statement's rows: gathered within limits, as the server's text."""

import math
from functools import lru_cache
from typing import Any, Self

from psycopg import abc, pq
from psycopg.adapt import Transformer
from psycopg.pq.abc import PGresult

from toolcrib_worker.toolkits.postgres._wire import MORE_ROWS, Wire

_BYTEA = 17

Field = tuple[bytes, int]
"""A column's name and the number of its type."""


def fields_of(result: PGresult) -> tuple[Field, ...]:
    columns = range(result.nfields)
    return tuple(zip(map(result.fname, columns), map(result.ftype, columns), strict=True))  # type: ignore[arg-type]


@lru_cache(maxsize=64)
def _loader(columns: int) -> abc.Transformer:
    """It copies cells as they are, which is how a binary bytea is loaded."""
    loader = Transformer()
    loader.set_loader_types([_BYTEA] * columns, pq.Format.BINARY)
    return loader


@lru_cache(maxsize=256)
def _size_of_keys(fields: tuple[Field, ...]) -> int:
    return sum(len(name) + len('"":,') for name, _ in fields)


def _size_of(cells: list[Any]) -> int:
    try:
        return len(b"".join(cells))
    except TypeError:
        return len(b"".join(filter(None, cells)))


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
                self._bytes_of_keys = _size_of_keys(self.fields)
            if rows := result.ntuples:
                cells: list[bytes | None] = []
                loader = _loader(len(self.fields))
                loader.set_pgresult(result, set_loaders=False)
                loader.load_rows(0, rows, cells.extend)
                loader.set_pgresult(None, set_loaders=False)
                self.cells += cells
                self.count += rows
                self.size += _size_of(cells) + rows * self._bytes_of_keys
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
