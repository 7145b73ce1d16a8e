"""The tools of free SQL. A model reads the docstrings on every request, so they are short."""

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import aclosing, suppress
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field

from toolcrib_worker import Context, RawJson, ToolError, Toolkit, to_json
from toolcrib_worker.toolkits.sql import _catalog, _outputs
from toolcrib_worker.toolkits.sql._driver import Change, Database, Transaction
from toolcrib_worker.toolkits.sql._errors import ServerError, name_statement
from toolcrib_worker.toolkits.sql._previews import preview, previewed_count
from toolcrib_worker.toolkits.sql._rows import as_json
from toolcrib_worker.toolkits.sql._settings import MAX_STATEMENTS, SqlConfig

T = TypeVar("T")
Ctx = Context[SqlConfig, Database[Any]]
Params = list[Any] | None
MaxAffected = Annotated[int, Field(ge=0)] | None
Filter = Annotated[str, Field(max_length=300)]


class Step(BaseModel):
    model_config = ConfigDict(extra="forbid")

    sql: str
    params: Params = None
    max_affected: MaxAffected = None


Steps = Annotated[list[Step], Field(min_length=1, max_length=MAX_STATEMENTS)]


async def db_query(ctx: Ctx, sql: str, params: Params = None) -> RawJson:
    """Run one read-only {dialect} statement. Use it to look up or aggregate data. Returns `rows`,
    `row_count`, `columns`, and `truncated` if there were more rows than the limit.

    Args:
        params: Values for {placeholders}.{lists}
    """
    rows = await _advised(ctx, ctx.state.query(ctx.state.statement(sql, params), ctx))
    return as_json(b"{%b}" % rows.members(), ctx.warn)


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
        params: Values for {placeholders}.
        dry_run: Run it and report, then roll back.
        max_affected: Roll back if more rows are affected. Set it for UPDATE and DELETE.
    """
    change = Change(ctx.state.statement(sql, params), max_affected)
    transaction = Transaction([change], dry_run, previewed=previewed_count(ctx))
    outcome = await _advised(ctx, ctx.state.execute(transaction, ctx))
    return _written(ctx, outcome.members(), dry_run)


async def _preview_execute(
    ctx: Ctx,
    sql: str,
    params: Params = None,
    dry_run: bool = False,
    max_affected: MaxAffected = None,
) -> RawJson:
    return await preview(ctx, [Change(ctx.state.statement(sql, params), max_affected)])


async def db_transaction(ctx: Ctx, statements: Steps, dry_run: bool = False) -> RawJson:
    """Run statements in order, all or nothing. Use it for changes that belong together; leave out
    BEGIN and COMMIT. Returns `results`, one for each as from db_execute.

    Args:
        dry_run: Run them and report, then roll back.
    """
    transaction = Transaction(_changes(ctx, statements), dry_run, previewed=previewed_count(ctx))
    outcomes = await _advised(ctx, ctx.state.transact(transaction, ctx))
    results = b",".join(b"{%b}" % outcome.members() for outcome in outcomes)
    return _written(ctx, b'"results":[%b]' % results, dry_run)


async def _preview_transaction(ctx: Ctx, statements: Steps, dry_run: bool = False) -> RawJson:
    return await preview(ctx, _changes(ctx, statements))


async def db_stream(ctx: Ctx, sql: str, params: Params = None) -> AsyncIterator[RawJson]:
    """Stream every row of one read-only statement. Use it to export more than db_query's limit.
    Returns chunks, each with `rows`.

    Args:
        params: Values for {placeholders}.
    """
    statement = ctx.state.statement(sql, params)
    with ctx.state.streaming(ctx.user_id):
        async with aclosing(ctx.state.stream(statement, ctx)) as chunks:
            while rows := await _advised(ctx, anext(chunks, b"")):
                yield as_json(b'{"rows":[%b]}' % rows, ctx.warn)


async def db_schema(ctx: Ctx, filter: Filter = "") -> str:
    """Show all tables with their columns, types, keys and comments. Use it first, before writing
    SQL. Returns compact text.

    Args:
        filter: Only tables whose names contain one of these comma-separated words.
    """
    return await _catalog.schema_text(ctx.state.catalog(ctx), filter)


async def db_list_tables(
    ctx: Ctx,
    filter: Filter = "",
    limit: Annotated[int, Field(ge=1, le=1000)] = 200,
    offset: Annotated[int, Field(ge=0, lt=2**31)] = 0,
) -> dict[str, Any]:
    """List the tables and views. Use it to page through many. Returns `tables` (names as SQL writes
    them), `details` (kind, comment, row estimate), `total` and `next_offset`.

    Args:
        filter: Only names that contain this text.
    """
    return await _catalog.list_tables(ctx.state.catalog(ctx), filter, limit, offset)


async def db_describe_table(
    ctx: Ctx, table_name: Annotated[str, Field(min_length=1, max_length=300)]
) -> dict[str, Any]:
    """Describe one table or view in full. Use it for what db_schema leaves out. Returns `columns`
    with their defaults, keys, indexes and a row estimate."""
    return await _catalog.describe(ctx.state.catalog(ctx), table_name)


async def db_explain(
    ctx: Ctx, sql: str, params: Params = None, analyze: bool = False
) -> dict[str, Any]:
    """Show how a statement would be run. Use it to see why one is slow. Returns `plan` as text.

    Args:
        sql: Without EXPLAIN.
        analyze: Also run it, read-only, for real times and row counts.
    """
    found = await _advised(ctx, ctx.state.explain(sql, params, ctx, analyze))
    parts = [[*row.values()][-1] for row in found.parsed()]
    plan = "\n".join(part if isinstance(part, str) else to_json(part) for part in parts)
    return {"plan": plan, "truncated": found.truncated}


_TOOLS: list[tuple[Callable[..., Any], str, dict[str, Any], Callable[..., Any] | None]] = [
    (db_query, "Query", _outputs.QUERY, None),
    (db_execute, "Execute", _outputs.EXECUTE, _preview_execute),
    (db_transaction, "Transaction", _outputs.TRANSACTION, _preview_transaction),
    (db_stream, "Stream rows", _outputs.CHUNK, None),
    (db_schema, "Show the schema", {}, None),
    (db_list_tables, "List tables", _outputs.TABLES, None),
    (db_describe_table, "Describe a table", _outputs.TABLE, None),
    (db_explain, "Explain", _outputs.PLAN, None),
]
"""Each with its title, its output's schema and, if it writes, its preview."""
_DOCSTRINGS = {function: function.__doc__ or "" for function, *_ in _TOOLS}


def sql_toolkit(
    name: str,
    config: type[SqlConfig],
    *,
    dialect: str,
    colour: str,
    alias: str = "",
    placeholders: str = "? (or %s)",
    lists: str = "",
) -> Toolkit:
    """A toolkit with these tools, described in a database's own words. It lacks a lifespan."""
    toolkit = Toolkit(
        name,
        description=f"Query, change and explore a {dialect} database.",
        config=config,
        alias=alias,
        category="database",
        tags=["database", "sql", name, "persistence"],
        icon_svg='<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 24 24" fill="none" '
        f'stroke="{colour}" stroke-width="1.6"><ellipse cx="12" cy="6" rx="7" ry="3"/>'
        '<path d="M5 6v12a7 3 0 0 0 14 0V6M5 12a7 3 0 0 0 14 0"/></svg>',
    )
    for function, title, output, previewer in _TOOLS:
        words = {"dialect": dialect, "placeholders": placeholders, "lists": lists}
        function.__doc__ = _DOCSTRINGS[function].format(**words)  # It is read when declared.
        if previewer is None:
            declare = toolkit.tool(
                side_effects="read", title=title, output_schema=output, when=lambda c: c.free_sql
            )
        else:
            declare = toolkit.tool(
                side_effects="write",
                title=title,
                output_schema=output,
                when=lambda c: c.free_sql and not c.read_only,
                preview=previewer,
                preview_on_request=True,
            )
        declare(function)
    return toolkit


def _changes(ctx: Ctx, steps: Sequence[Step]) -> list[Change[Any]]:
    changes = []
    for number, step in enumerate(steps, 1):
        try:
            changes.append(Change(ctx.state.statement(step.sql, step.params), step.max_affected))
        except ToolError as error:
            name_statement(error, number)
            raise
    return changes


async def _advised(ctx: Ctx, work: Awaitable[T]) -> T:
    """Add the nearest name to an error about a missing table, which no database does."""
    try:
        return await work
    except ServerError as error:
        if error.missing_table and not error.data["hint"]:
            with suppress(ToolError):
                catalog = ctx.state.catalog(ctx)
                error.data["hint"] = await _catalog.advice(catalog, error.missing_table)
        raise


def _written(ctx: Ctx, members: bytes, dry_run: bool) -> RawJson:
    return as_json(b'{%b,"committed":%b}' % (members, b"false" if dry_run else b"true"), ctx.warn)
