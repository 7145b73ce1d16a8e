"""A statement's rows: gathered within limits, as the server's text."""

import math
from functools import lru_cache
from itertools import product, starmap
from typing import Self

from psycopg.pq.abc import PGresult

from toolcrib_worker.toolkits.postgres._wire import MORE_ROWS, Wire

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
