"""Printing what a tool returns: for people, and as JSON."""

import base64
import dataclasses
from typing import Any

from toolcrib._cli import output
from toolcrib._formats import json_text
from toolcrib._protocol.limits import describe_size
from toolcrib._protocol.models import Content, ErrorCode, ToolEvent, ToolResult

Rows = list[dict[str, Any]]

_TABLE_METADATA = ("columns", "row_count", "truncated")
"""Members beside `rows` that a table and the line under it already show."""


class JsonPrinter:
    """One JSON object. A stream's chunks are its `data`, written one a line as they come."""

    def __init__(self, streaming: bool) -> None:
        self._no_data = "[]" if streaming else "null"
        self._chunks = 0

    def chunk(self, event: ToolEvent) -> None:
        before = "," if self._chunks else '{"data":[\n'
        output.json_text(before + event.data_json.replace("\n", " ") + "\n")
        self._chunks += 1

    def result(self, result: ToolResult) -> None:
        about = {f.name: getattr(result, f.name) for f in dataclasses.fields(result)}
        about["content"] = [
            vars(part) | {"data": base64.b64encode(part.data).decode()} for part in result.content
        ]
        data = about.pop("data_json") or (self._no_data if result.success else "null")
        start = "]" if self._chunks else '{"data":' + data
        output.json_text(f"{start},{json_text.dumps(about)[1:]}\n")


class TextPrinter:
    """Rows as a table, text as text, and anything else as JSON."""

    def __init__(self) -> None:
        self._columns: output.Columns | None = None

    def chunk(self, event: ToolEvent) -> None:
        data = event.data
        rows = _rows_in(data)
        if rows is None or (isinstance(data, dict) and data.keys() - {"rows", *_TABLE_METADATA}):
            self._columns = None
            output.line(data if isinstance(data, str) else json_text.dumps(data))
        elif rows:
            headers = _headers(rows)
            if self._columns is None or not set(headers) <= set(self._columns.headers):
                self._columns = output.Columns(headers)
            self._columns.print(_cells(rows, self._columns.headers))

    def result(self, result: ToolResult) -> None:
        if result.data is not None:
            _print_data(result.data)
        for part in result.content:
            output.line(_describe(part))
        for warning in result.warnings:
            output.warning(warning)
        if not result.success:
            output.error(f"{result.error} ({result.error_code})")
        if result.error_code == ErrorCode.APPROVAL_REQUIRED:
            output.note(f"To approve it: toolcrib approvals approve {result.approval_id}")
        if result.outcome_unknown:
            output.note(f"Call {result.call_id} may have taken effect. Check before you repeat it.")


def _is_table(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(row, dict) and row for row in value)


def _rows_in(data: Any) -> Rows | None:
    if isinstance(data, dict) and _is_table(data.get("rows")):
        return list(data["rows"])
    return data if data and _is_table(data) else None


def _headers(rows: Rows) -> list[str]:
    return list(dict.fromkeys(name for row in rows for name in row))


def _cells(rows: Rows, headers: list[str]) -> list[list[Any]]:
    return [[row.get(name, "") for name in headers] for row in rows]


def _print_data(data: Any) -> None:
    rows = _rows_in(data)
    if rows is None:
        try:
            return output.line(data if isinstance(data, str) else output.indented(data))
        except RecursionError:
            return output.line(json_text.dumps(data))
    if rows:
        headers = _headers(rows)
        output.table(headers, _cells(rows, headers))
    beside = data if isinstance(data, dict) else {}
    for name, value in beside.items():
        if name not in ("rows", *_TABLE_METADATA):
            output.line(f"{output.cell(name)}: {output.cell(value)}")
    count = "1 row" if len(rows) == 1 else f"{len(rows):,} rows"
    return output.note(f"({count}, truncated)" if beside.get("truncated") else f"({count})")


def _describe(part: Content) -> str:
    if part.kind == "text":
        return part.text
    if part.kind == "link":
        return " ".join(filter(None, (part.name, part.uri, part.text)))
    about = ", ".join(filter(None, (part.name, part.mime_type, describe_size(len(part.data)))))
    return f"[{part.kind}: {about}; --json has its bytes]"
