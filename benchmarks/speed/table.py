"""The table that every server reads, and how a reply about it is checked."""

import random
from dataclasses import dataclass

ROWS = 100_000

CREATE = f"""
CREATE TABLE people AS
SELECT n AS id, 'person-' || n || '.' AS name, 'p' || n || '@example.com' AS email,
       n % 2 = 0 AS active, (n * 1.37)::numeric(12, 2) AS balance,
       timestamptz '2024-01-01 00:00+00' + n * interval '61 seconds' AS created
FROM generate_series(1, {ROWS}) n;
ALTER TABLE people ADD PRIMARY KEY (id);
ANALYZE people;
"""

_PLAIN = """
CREATE TABLE people (id integer PRIMARY KEY, name varchar(40), email varchar(40), active boolean,
                     balance decimal(12, 2), created datetime);
INSERT INTO people
WITH RECURSIVE few (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM few WHERE n < 399),
  numbers AS (SELECT a.n * 400 + b.n + 1 AS n FROM few a, few b)
SELECT n, {name}, {email}, n % 2 = 0, round(n * 1.37, 2), {created} FROM numbers WHERE n <= {rows};
"""
CREATE_MYSQL = _PLAIN.format(
    name="concat('person-', n, '.')",
    email="concat('p', n, '@example.com')",
    created="timestamp '2024-01-01 00:00:00' + interval n * 61 second",
    rows=ROWS,
)
CREATE_SQLITE = _PLAIN.format(
    name="'person-' || n || '.'",
    email="'p' || n || '@example.com'",
    created="datetime(1704067200 + n * 61, 'unixepoch')",
    rows=ROWS,
)

_dice = random.Random(1)


@dataclass(frozen=True)
class Work:
    """One kind of call. Each takes a number, and its reply must name the right people."""

    name: str
    sql: str
    rows: int
    toolkit: str = "postgres"
    free: bool = False
    """Whether Toolcrib is sent the SQL with each call, where a peer has it declared."""

    def pick(self):
        return _dice.randint(1, ROWS - self.rows)

    def check(self, number, reply):
        """By searching the bytes, so that the driver costs every server equally little."""
        last = number + max(self.rows - 1, 0)
        named = b"person-%d." % number in reply and b"person-%d." % last in reply
        # MCP may carry a result twice: as text, and structured.
        if not named or reply.count(b"@example.com") not in (self.rows, 2 * self.rows):
            raise AssertionError(f"A wrong reply to {self.name}({number}): {reply[:500]!r}")


ONE_ROW = Work("one_row", "SELECT * FROM people WHERE id = $1", 1)
MANY_ROWS = Work("many_rows", "SELECT * FROM people WHERE id >= $1 ORDER BY id LIMIT 1000", 1000)
MYSQL_ROWS = Work("mysql_rows", MANY_ROWS.sql.replace("$1", "?"), 1000, "mysql")
SQLITE_ROWS = Work("sqlite_rows", MYSQL_ROWS.sql, 1000, "sqlite")
DECLARED = (ONE_ROW, MANY_ROWS, MYSQL_ROWS, SQLITE_ROWS)
FREE_SQL = Work("one_row", ONE_ROW.sql, 1, free=True)
ECHO = Work("echo", "", 0)
