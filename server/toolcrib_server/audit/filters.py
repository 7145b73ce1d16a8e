"""Which rows of the audit log a reader asks for."""

from collections.abc import Iterator
from dataclasses import dataclass

import sqlalchemy as sa

from toolcrib import LimitError
from toolcrib_server.audit.rows import NO_FAILURE, OK
from toolcrib_server.store.tables import NOT_OK, audit
from toolcrib_server.store.text import any_contains, storable

_MAX_CHARS = 1000


@dataclass(frozen=True, kw_only=True)
class Filter:
    """The fields are those of `ListAuditEntriesRequest`. An empty one keeps every row."""

    run_id: str = ""
    call_id: str = ""
    since: float = 0
    until: float = 0
    user: str = ""
    tool: str = ""
    outcome: str = ""
    grep: str = ""

    def conditions(self) -> Iterator[sa.ColumnElement[bool] | sa.TextClause]:
        """Raises `LimitError`."""
        if max(map(len, (self.user, self.tool, self.outcome, self.grep))) > _MAX_CHARS:
            raise LimitError(f"A filter may have {_MAX_CHARS:,} characters.")
        for column, wanted in ((audit.c.run_id, self.run_id), (audit.c.call_id, self.call_id)):
            if wanted:
                yield column == storable(wanted)
        # Rows are read by id. The sum keeps the index of times, and so a sort, out of the plan.
        yield from self._in_time(audit.c.at + 0)
        if self.user:
            yield self._of_user()
        if tool := storable(self.tool.strip()):
            yield _of_tool(tool)
        if (outcome := storable(self.outcome.strip().lower())) in ("failed", "error"):
            yield from (NOT_OK, audit.c.kind != "approval", audit.c.outcome.not_in(NO_FAILURE))
        elif outcome:
            yield audit.c.outcome.in_([outcome, outcome.upper()])
            if outcome != OK:
                yield NOT_OK
        if self.grep:
            columns = (audit.c.subject, audit.c.arguments, audit.c.detail, audit.c.result)
            yield any_contains(columns, self.grep)

    def id_range(self, connection: sa.Connection) -> list[sa.ColumnElement[bool]]:
        """The stretch of ids in which the times lie, so that the rest is not read."""
        if not (self.since or self.until) or self.run_id or self.call_id:
            return []
        edges = sa.select(sa.func.min(audit.c.id + 0), sa.func.max(audit.c.id + 0))
        first, last = connection.execute(edges.where(*self._in_time(audit.c.at))).one()
        return [audit.c.id.between(first or 0, last or 0)]

    def _in_time(self, at: sa.ColumnElement[float]) -> Iterator[sa.ColumnElement[bool]]:
        if self.since:
            yield at >= self.since
        if self.until:
            yield at < self.until

    def _of_user(self) -> sa.ColumnElement[bool]:
        own = audit.c.user == storable(self.user)
        if not self.run_id:
            return own
        # A decision's row belongs to whoever decided, and two users may have the same run id.
        asked = sa.select(audit.c.approval_id).where(own, audit.c.run_id == storable(self.run_id))
        return own | ((audit.c.kind == "approval") & audit.c.approval_id.in_(asked.correlate(None)))


def _of_tool(tool: str) -> sa.ColumnElement[bool]:
    if "*" in tool:
        literal = tool.replace("/", "//").replace("%", "/%").replace("_", "/_")
        return audit.c.subject.like(literal.replace("*", "%"), escape="/")
    if "." in tool:
        return audit.c.subject == tool
    return (audit.c.subject == tool) | audit.c.subject.endswith(f".{tool}", autoescape=True)
