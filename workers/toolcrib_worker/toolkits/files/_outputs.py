"""The schemas of what the tools return."""

from typing import Any

_TEXT = {"type": "string"}
_COUNT = {"type": "integer"}
_MAYBE_COUNT = {"type": ["integer", "null"]}


def _object(required: dict[str, Any], **optional: Any) -> dict[str, Any]:
    return {"type": "object", "properties": required | optional, "required": list(required)}


def _array(items: dict[str, Any]) -> dict[str, Any]:
    return {"type": "array", "items": items}


def _page(key: str, item: dict[str, Any]) -> dict[str, Any]:
    return _object(
        {key: _array(item), "next_cursor": {"type": ["string", "null"]}},
        skipped=_array(_object({"path": _TEXT, "reason": _TEXT})),
        skipped_count=_COUNT,
    )


_TYPE = {"enum": ["file", "folder", "link", "other"]}
_LINES = _array(_TEXT)

LIST = _page("entries", _object({"path": _TEXT, "type": _TYPE}, size=_COUNT, modified=_TEXT))
SEARCH = _page(
    "matches",
    _object({"path": _TEXT}, line=_COUNT, column=_COUNT, text=_TEXT, before=_LINES, after=_LINES),
)
READ = _object(
    {"path": _TEXT, "size": _COUNT},
    text=_TEXT,
    encoding=_TEXT,
    warning=_TEXT,
    start_line=_COUNT,
    start_column=_COUNT,
    end_line=_MAYBE_COUNT,
    total_lines=_MAYBE_COUNT,
    next=_object({"start_line": _COUNT}, start_column=_COUNT) | {"type": ["object", "null"]},
    mime_type=_TEXT,
)
CHUNK = _object({}, text=_TEXT, encoding=_TEXT, warning=_TEXT, base64=_TEXT)
WRITE = _object(
    {"path": _TEXT, "encoding": _TEXT, "bytes_written": _COUNT, "created": {"type": "boolean"}}
)
DELETE = _object({"path": _TEXT, "deleted": _COUNT})
