"""What an approver is shown of a write: its count and first rows, from a rolled-back run."""

from collections.abc import Sequence
from typing import Any

from toolcrib_worker import Context, RawJson, ToolError
from toolcrib_worker.toolkits.sql._driver import Change, Database, Outcome, Transaction
from toolcrib_worker.toolkits.sql._rows import as_json, fitting

_MAX_ROWS = 10
_MAX_BYTES = 16 * 1024
_COUNTED = {"insert", "update", "delete", "merge", "replace", "with", "select", "values", "set"}
"""For any other command, a count of 0 would tell the approver that it does nothing."""


async def preview(
    ctx: Context[Any, Database[Any]],
    changes: Sequence[Change[Any]],
    max_affected: int | None = None,
) -> RawJson:
    for change in changes:
        if (verb := change.statement.verb) not in _COUNTED:
            raise ToolError(f"There is no preview of {verb.upper()}: its rows cannot be counted.")
    transaction = Transaction(changes, dry_run=True, preview=True, max_affected=max_affected)
    outcome = as_one(await ctx.state.transact(transaction, ctx))
    rows = outcome.returned.rows[:_MAX_ROWS] if outcome.returned else []
    shown = b",".join(rows[: fitting(rows, _MAX_BYTES)])
    return as_json(b'{"affected":%d,"rows":[%b]}' % (outcome.affected, shown), ctx.warn)


def previewed_count(ctx: Context[Any, Any]) -> int | None:
    shown = ctx.previewed
    return int(shown["affected"]) if shown else None


def as_one(outcomes: Sequence[Outcome]) -> Outcome:
    """The rows that all affected, and the last rows that any returned."""
    returned = next((each.returned for each in reversed(outcomes) if each.returned), None)
    return Outcome(outcomes[-1].command, sum(each.affected for each in outcomes), returned)
