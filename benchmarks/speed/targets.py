"""What is measured, and the ratios that it should reach."""

from typing import NamedTuple

from benchmarks.speed.streams import MILLION
from benchmarks.speed.table import ECHO, FREE_SQL, MANY_ROWS, MYSQL_ROWS, ONE_ROW, SQLITE_ROWS

UNARY, CLIENT, MCP = "Toolcrib, unary gRPC", "Toolcrib, AsyncClient", "Toolcrib, /mcp"
FULL, STREAM = "Toolcrib, AsyncClient, full", "Toolcrib, db_stream"
TOOLBOX, FASTMCP, RELAY, PGBENCH, LOOP = "Toolbox", "FastMCP", "bare relay", "pgbench", "psycopg"


class Case(NamedTuple):
    work: object
    callers: int
    servers: list


CASES = {
    "one row, 1 caller": Case(ONE_ROW, 1, [UNARY, CLIENT, MCP, TOOLBOX, FASTMCP, RELAY, PGBENCH]),
    "one row, 32 callers": Case(
        ONE_ROW, 32, [UNARY, CLIENT, FULL, MCP, TOOLBOX, FASTMCP, RELAY, PGBENCH]
    ),
    "one row by db_query, 32 callers": Case(FREE_SQL, 32, [CLIENT, TOOLBOX]),
    "1,000 rows, 1 caller": Case(MANY_ROWS, 1, [UNARY, CLIENT, TOOLBOX, FASTMCP, PGBENCH]),
    "1,000 rows, 8 callers": Case(MANY_ROWS, 8, [UNARY, CLIENT, TOOLBOX, FASTMCP, PGBENCH]),
    "1,000 rows of MariaDB, 1 caller": Case(MYSQL_ROWS, 1, [CLIENT, TOOLBOX]),
    "1,000 rows of SQLite, 1 caller": Case(SQLITE_ROWS, 1, [CLIENT, TOOLBOX]),
    "echo, 32 callers": Case(ECHO, 32, [CLIENT, FASTMCP]),
    "a million rows": Case(MILLION, 1, [STREAM, LOOP]),
}


class Target(NamedTuple):
    case: str
    ours: str
    theirs: str
    must: float | None
    aim: float | None


HEADLINES = [
    Target("one row, 32 callers", CLIENT, TOOLBOX, 0.5, 1),
    Target("one row, 1 caller", UNARY, FASTMCP, 1.5, 3),
    Target("1,000 rows, 1 caller", CLIENT, TOOLBOX, 2, 4),
    Target("1,000 rows, 8 callers", CLIENT, TOOLBOX, 2, 4),
    Target("echo, 32 callers", CLIENT, FASTMCP, 15, 30),
]
TARGETS = [
    *HEADLINES,
    Target("one row by db_query, 32 callers", CLIENT, TOOLBOX, None, None),
    Target("1,000 rows of MariaDB, 1 caller", CLIENT, TOOLBOX, None, None),
    Target("1,000 rows of SQLite, 1 caller", CLIENT, TOOLBOX, None, None),
    Target("one row, 1 caller", UNARY, RELAY, None, None),
    Target("one row, 32 callers", UNARY, FASTMCP, None, None),
    Target("one row, 32 callers", MCP, FASTMCP, 1, 3),
    Target("a million rows", STREAM, LOOP, 0.5, 1),
    Target("one row, 32 callers", FULL, CLIENT, 0.9, 1),
]
