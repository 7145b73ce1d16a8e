"""The schemas of the tools' results."""

from typing import Any

Schema = dict[str, Any]


def _object(required: dict[str, Any], optional: dict[str, Any] | None = None) -> Schema:
    """A member is given as its schema, or as just its type."""
    members = required | (optional or {})
    properties = {k: v if isinstance(v, dict) else {"type": v} for k, v in members.items()}
    return {"type": "object", "properties": properties, "required": list(required)}


def _list_of(items: Schema) -> Schema:
    return {"type": "array", "items": items}


_ROWS = {
    "rows": "array",
    "row_count": "integer",
    "truncated": "boolean",
    "columns": _list_of(_object({"name": "string", "type": "string"})),
}
_COLUMN = {
    "column_name": "string",
    "data_type": "string",
    "is_nullable": {"enum": ["YES", "NO"]},
    "column_default": ["string", "null"],
}

QUERY = _object(_ROWS)
CHUNK = _object({"rows": "array"})
EXECUTE = _object(
    {"affected": "integer", "command": "string", "committed": "boolean"},
    {"rows": "array", "truncated": "boolean"},
)
TRANSACTION = _object({"results": "array", "committed": "boolean"})
PLAN = _object({"plan": "string", "truncated": "boolean"})
TABLES = _object(
    {
        "tables": _list_of({"type": "string"}),
        "details": "object",
        "total": "integer",
        "next_offset": ["integer", "null"],
    }
)
TABLE = _object(
    {"table": "string", "columns": _list_of(_object(_COLUMN))},
    {"primary_key": "array", "foreign_keys": "array", "indexes": "array"},
)
