"""A tool's calls to other tools, as the user who called it."""

import math
from dataclasses import fields
from itertools import islice
from typing import Any

from toolcrib import ErrorCode, InvalidRequestError, ToolDefinition, ToolResult
from toolcrib._protocol.worker import CALL_METHOD
from toolcrib_server.call.call import Call, Callback, CallRequest
from toolcrib_server.catalog.listing import list_tools
from toolcrib_server.catalog.view import Views
from toolcrib_server.journal.journals import Journals
from toolcrib_server.pipeline.pipeline import Pipeline
from toolcrib_server.policy.inner_calls import MAX_DEPTH, undeclared_by
from toolcrib_server.refusal import Refusal

_MOST_LISTED = 1000


def _text(params: dict[str, Any], name: str) -> str:
    if not isinstance(text := params.get(name, ""), str):
        raise InvalidRequestError(f"`{name}` must be a string.")
    return text


class InnerCalls:
    def __init__(self, pipeline: Pipeline, views: Views, journals: Journals) -> None:
        self._pipeline = pipeline
        self._views = views
        self._journals = journals
        self.methods: dict[str, Callback] = {
            CALL_METHOD: self._call,
            "tools.list": self._list,
            "tools.once": self._once,
        }

    async def _call(self, parent: Call, params: dict[str, Any]) -> ToolResult:
        if len(parent.lineage) > MAX_DEPTH:
            message = f"Inner calls may be nested {MAX_DEPTH} deep. Check for a loop."
            raise Refusal(ErrorCode.TOO_LARGE, message)
        if not (isinstance(timeout := params.get("timeout") or 0, int | float) and timeout >= 0):
            raise InvalidRequestError("`timeout` must be a number of seconds.")
        request = CallRequest(
            _text(params, "path"),
            _text(params, "arguments_json"),
            parent.request.session_id,
            max(min(parent.time_left, timeout or math.inf), 0.001),
            run_id=parent.request.run_id,
            thread_id=parent.request.thread_id,
            resource_id=parent.request.resource_id,
        )
        if parent.span:
            request.traceparent, request.tracestate = parent.span.headers
        with self._pipeline.new_call(parent.caller, request) as call:
            call.parent, call.row.parent_call_id = parent, parent.id
            call.run_id = call.row.run_id = parent.run_id
            return await self._journals.of(parent).call(call, self._pipeline.run)

    async def _list(self, parent: Call, params: dict[str, Any]) -> list[dict[str, Any]]:
        prefix, limit = _text(params, "prefix"), params.get("limit", _MOST_LISTED)
        if not (isinstance(limit, int) and 1 <= limit <= _MOST_LISTED):
            raise InvalidRequestError(f"`limit` must be from 1 to {_MOST_LISTED:,}.")
        view = await self._views.of(parent.caller, parent.request.session_id)
        found = await list_tools(view, query=_text(params, "query"), include_deferred=True)
        allowed = (t for t in found if t.path.startswith(prefix) and not undeclared_by(parent, t))
        names = [field.name for field in fields(ToolDefinition)]
        definitions = (target.definition for target in islice(allowed, limit))
        return [{name: getattr(tool, name) for name in names} for tool in definitions]

    async def _once(self, call: Call, params: dict[str, Any]) -> str | None:
        value = _text(params, "value_json").encode() or None
        kept = self._journals.of(call).once(call, _text(params, "name"), value)
        return kept.decode() if kept else None
