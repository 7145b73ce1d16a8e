"""The toolkit and its tools. A model reads the docstrings on every request, so they are short."""

import json
import re
from collections.abc import AsyncIterator
from contextlib import aclosing, suppress
from typing import Annotated, Any

from psycopg import pq
from pydantic import BaseModel, ConfigDict, Field

from toolcrib_worker import ConfigError, Context, RawJson, SetupContext, ToolError, Toolkit
from toolcrib_worker.toolkits.sql.postgres import _outputs, _writes
from toolcrib_worker.toolkits.sql.postgres._catalog import Catalog
from toolcrib_worker.toolkits.sql.postgres._database import Database
from toolcrib_worker.toolkits.sql.postgres._errors import (
    INVALID_SETTING,
    UNDEFINED_TABLE,
    ConnectError,
    ServerError,
)
from toolcrib_worker.toolkits.sql.postgres._settings import PostgresConfig
from toolcrib_worker.toolkits.sql.postgres._statement import Statement
from toolcrib_worker.toolkits.sql.postgres._target import target_for

Ctx = Context[PostgresConfig, Database]
Params = list[Any] | None
MaxAffected = Annotated[int, Field(ge=0)] | None

_MAX_STATEMENTS = 1000
_MAX_PLAN_LINES = 10_000
_QUOTED = re.compile(r'"(.{1,200})"')
_ICON = (
    '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 24 24" fill="none" stroke="#336791" '
    'stroke-width="1.6"><ellipse cx="12" cy="6" rx="7" ry="3"/>'
    '<path d="M5 6v12a7 3 0 0 0 14 0V6M5 12a7 3 0 0 0 14 0"/></svg>'
)

postgres = Toolkit(
    "postgres",
    description="Query, change and explore a PostgreSQL database.",
    config=PostgresConfig,
    alias="pg",
    category="database",
    tags=["database", "sql", "postgres", "persistence"],
    icon_svg=_ICON,
)


@postgres.lifespan
async def connect(setup: SetupContext[PostgresConfig]) -> AsyncIterator[Database]:
    if pq.version() < 170000:
        raise ConfigError("This toolkit needs libpq 17 or later. Install psycopg[binary].")
    with target_for(setup.config, trusted=setup.trusted, network=setup.network) as target:
        database = Database(setup.config, target)
        async with aclosing(database.pool):
            try:
                connection = await database.pool.acquire("")
            except ToolError as error:
                raise ConfigError(str(error), field=_setting_at_fault(error)) from None
            await database.pool.release("", connection)
            if connection.superuser and not setup.config.read_only:
                setup.warn(
                    "The role is a superuser, so a write can also reach the server's files and "
                    "run programs there. Use a role with only the rights it needs."
                )
            yield database


def _setting_at_fault(error: ToolError) -> str:
    if isinstance(error, ServerError) and error.sqlstate == INVALID_SETTING:
        return "timezone"
    if error.code == "DENIED":
        return "host"
    return error.field if isinstance(error, ConnectError) else ""


def _writable(config: PostgresConfig) -> bool:
    return not config.read_only


@postgres.tool(side_effects="read", title="Query", output_schema=_outputs.QUERY)
async def db_query(ctx: Ctx, sql: str, params: Params = None) -> RawJson:
    """Run one read-only PostgreSQL statement. Use it to look up or aggregate data. Returns `rows`
    (objects), `row_count`, `columns`, and `truncated` if there were more rows than the limit.
    numeric values are exact strings.

    Args:
        params: Values for $1, $2, ... (or %s). For a list, write `= ANY($1)`.
    """
    config = ctx.config
    try:
        rows = await ctx.state.query(Statement(sql, params), ctx, config.max_rows, config.max_bytes)
    except ServerError as error:
        raise await _advised(ctx, error) from None
    return _json(b"{%b}" % rows.members())


@postgres.tool(
    side_effects="write", title="Execute", when=_writable, output_schema=_outputs.EXECUTE
)
async def db_execute(
    ctx: Ctx,
    sql: str,
    params: Params = None,
    dry_run: bool = False,
    max_affected: MaxAffected = None,
) -> RawJson:
    """Run and commit one statement. Use it to change data or schema. Returns `affected`, and
    `rows` if it has RETURNING.

    Args:
        params: Values for $1, $2, ... (or %s).
        dry_run: Run it and report, then roll back.
        max_affected: Roll back if more rows are affected. Set it for UPDATE and DELETE.
    """
    change = _writes.Change(Statement(sql, params), max_affected)
    try:
        outcome = await _writes.execute(ctx.state, change, ctx, dry_run=dry_run)
    except ServerError as error:
        raise await _advised(ctx, error) from None
    return _written(outcome.members(), dry_run)


class Step(BaseModel):
    model_config = ConfigDict(extra="forbid")

    sql: str
    params: Params = None
    max_affected: MaxAffected = None


@postgres.tool(
    side_effects="write", title="Transaction", when=_writable, output_schema=_outputs.TRANSACTION
)
async def db_transaction(
    ctx: Ctx,
    statements: Annotated[list[Step], Field(min_length=1, max_length=_MAX_STATEMENTS)],
    dry_run: bool = False,
) -> RawJson:
    """Run statements in order, all or nothing. Use it for changes that belong together; leave out
    BEGIN and COMMIT. Returns `results`, one for each as from db_execute.

    Args:
        dry_run: Run them and report, then roll back.
    """
    changes = []
    for number, step in enumerate(statements, 1):
        try:
            changes.append(_writes.Change(Statement(step.sql, step.params), step.max_affected))
        except ToolError as error:
            _writes.name_statement(error, number)
            raise
    try:
        outcomes = await _writes.transact(ctx.state, changes, ctx, dry_run=dry_run)
    except ServerError as error:
        raise await _advised(ctx, error) from None
    results = b",".join(b"{%b}" % outcome.members() for outcome in outcomes)
    return _written(b'"results":[%b]' % results, dry_run)


@postgres.tool(side_effects="read", title="Stream rows", output_schema=_outputs.CHUNK)
async def db_stream(ctx: Ctx, sql: str, params: Params = None) -> AsyncIterator[RawJson]:
    """Stream every row of one read-only statement. Use it to export more than db_query's limit.
    Returns chunks, each with `rows`.

    Args:
        params: Values for $1, $2, ... (or %s).
    """
    try:
        async with aclosing(ctx.state.stream(Statement(sql, params), ctx)) as chunks:
            async for rows in chunks:
                yield _json(b'{"rows":[%b]}' % rows)
    except ServerError as error:
        raise await _advised(ctx, error) from None


@postgres.tool(side_effects="read", title="List tables", output_schema=_outputs.TABLES)
async def db_list_tables(
    ctx: Ctx,
    filter: Annotated[str, Field(max_length=300)] = "",
    limit: Annotated[int, Field(ge=1, le=1000)] = 200,
    offset: Annotated[int, Field(ge=0, lt=2**31)] = 0,
) -> dict[str, Any]:
    """List the tables and views of all schemas. Use it first, to see what exists. Returns `tables`
    (names as SQL writes them), `details` (kind, comment, row estimate), `total` and `next_offset`.

    Args:
        filter: Only names that contain this text.
    """
    return await Catalog(ctx.state, ctx).list_tables(filter, limit, offset)


@postgres.tool(side_effects="read", title="Describe a table", output_schema=_outputs.TABLE)
async def db_describe_table(
    ctx: Ctx, table_name: Annotated[str, Field(min_length=1, max_length=300)]
) -> dict[str, Any]:
    """Describe a table or view. Use it before writing SQL for one. Returns `columns` (type,
    default, enum labels, comment), keys, indexes and a row estimate.

    Args:
        table_name: A name from db_list_tables.
    """
    return await Catalog(ctx.state, ctx).describe(table_name)


@postgres.tool(side_effects="read", title="Explain", output_schema=_outputs.PLAN)
async def db_explain(
    ctx: Ctx, sql: str, params: Params = None, analyze: bool = False
) -> dict[str, Any]:
    """Show how a statement would be run. Use it to see why one is slow. Returns `plan` as text.

    Args:
        sql: Without EXPLAIN.
        analyze: Also run it, read-only, for real times and row counts.
    """
    prefix = b"EXPLAIN (ANALYZE, BUFFERS) " if analyze else b"EXPLAIN (ANALYZE false) "
    statement = Statement(sql, params, prefix=prefix)
    try:
        found = await ctx.state.query(statement, ctx, _MAX_PLAN_LINES, ctx.config.max_bytes)
    except ServerError as error:
        raise await _advised(ctx, error) from None
    plan = "\n".join(json.loads(row)["QUERY PLAN"] for row in found.rows)
    return {"plan": plan, "truncated": found.truncated}


async def _advised(ctx: Ctx, error: ServerError) -> ServerError:
    """Add the nearest name to an error about a missing table, which the server does not."""
    message = error.data["message"]
    about_alias = "FROM" in message  # `missing FROM-clause entry` has the same SQLSTATE.
    missing = _QUOTED.search(message) if error.sqlstate == UNDEFINED_TABLE else None
    if missing and not about_alias and not error.data["hint"]:
        with suppress(ToolError):
            error.data["hint"] = await Catalog(ctx.state, ctx).advice(missing[1])
    return error


def _written(members: bytes, dry_run: bool) -> RawJson:
    return _json(b'{%b,"committed":%b}' % (members, b"false" if dry_run else b"true"))


def _json(text: bytes) -> RawJson:
    # The text is not UTF-8 only if the statement itself changed client_encoding.
    return RawJson(text.decode(errors="replace"))
