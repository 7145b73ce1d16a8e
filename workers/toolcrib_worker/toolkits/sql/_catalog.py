"""Listing and describing tables, and a whole schema as compact text."""

import asyncio
import difflib
import re
from collections.abc import Iterator, Sequence
from typing import Any

from toolcrib_worker import ToolError
from toolcrib_worker.toolkits.sql._driver import Catalog

MAX_NAMES = 20_000
MAX_SCHEMA_CHARS = 16_000

_MAX_DESCRIBED = 200
"""More tables than this would hardly fit, and are not worth reading to find that out."""
_MAX_COMMENT_CHARS = 200
_ALWAYS_SHOWN = ("column_default", "comment", "row_estimate")
_PLAIN = re.compile(r"[a-z_][a-z0-9_]*")
_SHORT_TYPES = {
    "character varying": "varchar",
    "timestamp with time zone": "timestamptz",
    " without time zone": "",
}
_KEY = "Columns are NOT NULL unless marked `?`. `->` is a foreign key."

Table = dict[str, Any]


async def list_tables(catalog: Catalog, text: str, limit: int, offset: int) -> dict[str, Any]:
    page, total = await catalog.page(text, limit, offset)
    return {
        "tables": [table["name"] for table in page],
        "details": {table.pop("name"): _present(table) for table in page},
        "total": total,
        "next_offset": offset + limit if offset + limit < total else None,
    }


async def describe(catalog: Catalog, name: str) -> Table:
    listed = await catalog.find(name)
    found = await catalog.describe([listed]) if listed else []
    if not found:
        raise ToolError(f'There is no table "{name}". {await advice(catalog, name)}')
    table = _present(found[0], _ALWAYS_SHOWN)
    table["columns"] = [_present(column, ["column_default"]) for column in table["columns"]]
    return table


async def advice(catalog: Catalog, name: str) -> str:
    """What to tell someone who asked for a table that is not there."""
    names = (await catalog.names())[::-1]
    spellings = {listed.rpartition(".")[2].strip('"`').lower(): listed for listed in names}
    spellings |= {listed.lower(): listed for listed in names}
    # In a thread, since comparing thousands of names would hold up other calls.
    nearest = await asyncio.to_thread(difflib.get_close_matches, name.lower(), spellings, n=1)
    if nearest:
        return f"Did you mean {spellings[nearest[0]]}?"
    return "db_list_tables lists the tables that you may use."


async def schema_text(catalog: Catalog, text: str) -> str:
    """`text` is words, separated by commas, one of which a table's name must hold."""
    words = [word.strip().lower() for word in text.split(",") if word.strip()] or [""]
    names = [name for name in await catalog.names() if any(w in name.lower() for w in words)]
    if not names:
        return f'No table\'s name holds "{text}".' if text else "There are no tables to show."
    if len(names) <= _MAX_DESCRIBED:
        enums: dict[str, str] = {}
        lines = [_outline(table, enums, catalog) for table in await catalog.describe(names)]
        whole = "\n".join([_KEY, *lines, *(f"enum {name}{of}" for name, of in enums.items())])
        if len(whole) <= MAX_SCHEMA_CHARS:
            return whole
    return _names_only(names)


def _names_only(names: Sequence[str]) -> str:
    shown, room = [], MAX_SCHEMA_CHARS
    for name in names:
        if (room := room - len(name) - 2) < 0:
            break
        shown.append(name)
    rest = f", and {len(names) - len(shown):,} more" if len(shown) < len(names) else ""
    return (
        f"The columns of these {len(names):,} tables are too many to show. Call again with "
        "`filter`: parts of names, separated by commas. db_describe_table shows any one table.\n"
        f"{', '.join(shown)}{rest}"
    )


def _outline(table: Table, enums: dict[str, str], catalog: Catalog) -> str:
    """A table on one line. The labels of an enum that has a name go into `enums`."""

    def listed(names: Sequence[str]) -> str:
        return ", ".join(n if _PLAIN.fullmatch(n) else catalog.quote(n) for n in names)

    def parts() -> Iterator[str]:
        key, references = table["primary_key"], table["foreign_keys"]
        targets = [
            (f["columns"], f"{f['references']}({listed(f['referenced_columns'])})")
            for f in references
        ]
        for column in table["columns"]:
            name, kind = column["column_name"], column["data_type"]
            for long, short in _SHORT_TYPES.items():
                kind = kind.replace(long, short)
            if (labels := column.get("enum_labels")) and not kind.endswith(")"):
                quoted = ("'" + label.replace("'", "''") + "'" for label in labels)
                enums[kind.removesuffix("[]")] = f"({', '.join(quoted)})"
            text = f"{listed([name])} {kind}".rstrip() + "?" * (column["is_nullable"] == "YES")
            text += " PK" * (key == [name])
            text += "".join(f" -> {target}" for source, target in targets if source == [name])
            yield text + _comment(column)
        if len(key) > 1:
            yield f"PK({listed(key)})"
        yield from (f"({listed(source)}) -> {to}" for source, to in targets if len(source) > 1)

    notes = [table["kind"]] * (table["kind"] != "table")
    notes += ["row security"] * bool(table.get("row_security"))
    marks = "".join(f" [{note}]" for note in notes)
    return f"{table['table']}({', '.join(parts())}){marks}{_comment(table)}"


def _comment(thing: dict[str, Any]) -> str:
    text = " ".join((thing.get("comment") or "").split())[:_MAX_COMMENT_CHARS]
    return f" /* {text} */" if text else ""


def _present(members: dict[str, Any], always: Sequence[str] = ()) -> dict[str, Any]:
    return {name: value for name, value in members.items() if value is not None or name in always}
