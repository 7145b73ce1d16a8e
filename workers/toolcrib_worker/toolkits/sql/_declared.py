"""Tools that the operator declares in the settings: fixed SQL, with typed parameters."""

from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from toolcrib_worker import (
    ConfigError,
    Context,
    PluginError,
    RawJson,
    SetupContext,
    Tool,
    ToolError,
    to_json,
)
from toolcrib_worker._formats import BINDING_KEYWORD
from toolcrib_worker.toolkits.sql import _outputs
from toolcrib_worker.toolkits.sql._driver import Change, Database, DeclaredRead, Transaction
from toolcrib_worker.toolkits.sql._errors import ServerError
from toolcrib_worker.toolkits.sql._previews import as_one, preview, previewed_count
from toolcrib_worker.toolkits.sql._rows import as_json
from toolcrib_worker.toolkits.sql._settings import DeclaredTool, SqlConfig

Ctx = Context[SqlConfig, Database[Any]]

_SAMPLES = {"integer": 1, "number": Decimal(1), "boolean": True, "array": [], "object": {}}
"""What a statement is prepared with. For a string, null leaves the type to its place."""


@dataclass(frozen=True)
class _Setup:
    """Stands for a call while the statements are prepared."""

    user_id: str = ""
    time_remaining: float = 10

    def warn(self, message: str) -> None:
        """Nothing runs, so nothing that the database warns of has happened."""


async def declare_tools(setup: SetupContext[Any], database: Database[Any]) -> None:
    """Raises `ConfigError` for a tool that could not work."""
    config: SqlConfig = setup.config
    tools = []
    for name, declared in config.tools.items():
        if config.read_only and declared.writes:
            setup.warn(f'The tool "{name}" writes, so read_only leaves it out.')
            continue
        runner = _Runner(declared, database)
        try:
            await runner.prepare()
            tools.append(runner.as_tool(name))
        except ToolError as error:
            raise ConfigError(f'Tool "{name}": {error}', field=f"tools.{name}.sql") from None
        except PluginError as error:
            raise ConfigError(str(error), field=f"tools.{name}") from None
    try:
        setup.set_tools(tools)
    except PluginError as error:
        raise ConfigError(str(error), field="tools") from None


class _Runner:
    def __init__(self, declared: DeclaredTool, database: Database[Any]) -> None:
        self._declared = declared
        self._database = database
        self._texts = [declared.sql] if isinstance(declared.sql, str) else declared.sql
        params = declared.params
        self._defaults = {name: p["default"] for name, p in params.items() if "default" in p}
        self._types = {name: _type_of(schema) for name, schema in params.items()}
        self._pure = True

    async def prepare(self) -> None:
        samples = {name: _SAMPLES.get(kind) for name, kind in self._types.items()}
        unused = dict.fromkeys(samples)
        for number, sql in enumerate(self._texts, 1):
            try:
                statement = self._database.statement(sql, samples)
                writes = self._declared.writes
                self._pure &= await self._database.prepare(statement, _Setup(), writes=writes)
            except ToolError as error:
                where = f"In statement {number}: " if len(self._texts) > 1 else ""
                raise ToolError(f"{where}{error}") from None
            unused = {name: None for name in unused if name not in statement.names}
        if unused:  # Above all a bound one, whose absence would open other users' rows.
            raise ToolError(f"The SQL does not use :{next(iter(unused))}. Use it, or remove it.")

    def as_tool(self, name: str) -> Tool:
        declared = self._declared
        properties = {
            param: {
                BINDING_KEYWORD if key == "from" else key: value for key, value in schema.items()
            }
            for param, schema in declared.params.items()
        }
        schema = {
            "type": "object",
            "properties": properties,
            "required": [param for param in properties if param not in self._defaults],
            "additionalProperties": False,
        }
        about: dict[str, Any] = {"name": name, "description": declared.description}
        about |= {"input_schema": schema, "side_effects": declared.side_effects}
        if declared.writes:
            return Tool(self._write, output_schema=_outputs.EXECUTE, preview=self._preview, **about)
        return Tool(self._read, output_schema=_outputs.QUERY, **about)

    async def _read(self, ctx: Ctx, /, **arguments: Any) -> RawJson:
        read = DeclaredRead(self._statements(arguments), self._pure)
        try:
            rows = await self._database.read(read, ctx)
        except ServerError as error:
            raise _for_caller(error) from None
        return as_json(b"{%b}" % rows.members(), ctx.warn)

    async def _write(self, ctx: Ctx, /, **arguments: Any) -> RawJson:
        transaction = Transaction(
            [Change(statement) for statement in self._statements(arguments)],
            max_affected=self._declared.max_affected,
            previewed=previewed_count(ctx),
        )
        try:
            outcome = as_one(await self._database.transact(transaction, ctx))
        except ServerError as error:
            raise _for_caller(error) from None
        return as_json(b'{%b,"committed":true}' % outcome.members(), ctx.warn)

    async def _preview(self, ctx: Ctx, /, **arguments: Any) -> RawJson:
        changes = [Change(statement) for statement in self._statements(arguments)]
        return await preview(ctx, changes, self._declared.max_affected)

    def _statements(self, arguments: dict[str, Any]) -> list[Any]:
        given = self._defaults | arguments
        values = {name: _typed(value, self._types[name]) for name, value in given.items()}
        return [self._database.statement(sql, values) for sql in self._texts]


def _type_of(schema: dict[str, Any]) -> str:
    """The one type that a parameter has besides null, if there is one."""
    kinds = schema.get("type", [])
    others = [kind for kind in (kinds if isinstance(kinds, list) else [kinds]) if kind != "null"]
    return str(others[0]) if len(others) == 1 else ""


def _typed(value: Any, kind: str) -> Any:
    """To JSON Schema 3.0 is an integer and 3 a number, but SQL divides them differently."""
    if kind == "integer" and isinstance(value, float):
        return int(Decimal(to_json(value)))
    if kind == "number" and isinstance(value, int | float):
        return Decimal(to_json(value))
    return value


def _for_caller(error: ServerError) -> ServerError:
    """The caller did not write the SQL, and the details may quote rows that it does not return."""
    error.data |= {"position": None, "hint": None}
    for name in ("detail", "context"):
        error.data.pop(name, None)
    return error
