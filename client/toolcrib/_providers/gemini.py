"""Gemini's `generate_content`."""

from typing import Any

from toolcrib._providers.adapter import Adapter, listed, member
from toolcrib._providers.answers import Answer
from toolcrib._providers.table import Export, ModelCall
from toolcrib._schemas import dialects
from toolcrib._schemas.keywords import Schema
from toolcrib._schemas.outline import Outline

_NOT_GEMINI = ("type", "choices", "output", "tool_calls")
_DROPPED = ("MALFORMED_FUNCTION_CALL", "UNEXPECTED_TOOL_CALL", "TOO_MANY_TOOL_CALLS")


class GeminiTools(Adapter):
    """Tools for `client.models.generate_content`. `run` returns one user content, in a list."""

    _takes = "a Gemini response, a candidate's `content`, its parts, or `function_calls`"
    _max_tools = 512
    _refused_media = ("image/gif",)

    def _schema(self, outline: Outline) -> Schema:
        return dialects.without_references(outline)

    def _definitions(self, exports: list[Export]) -> list[Any]:
        declarations = [
            {
                "name": export.name,
                "description": export.description,
                "parameters_json_schema": export.schema,
            }
            for export in exports
        ]
        return [{"function_declarations": declarations}] if declarations else []

    def _calls(self, reply: object) -> list[ModelCall]:
        candidates = listed(member(reply, "candidates"))
        candidate = candidates[0] if candidates else reply
        content = member(candidate, "content") or candidate
        calls = []
        for part in listed(member(content, "parts") or content):
            is_data = isinstance(part, dict) or hasattr(part, "model_dump")
            if not is_data or member(part, "parts", *_NOT_GEMINI) or member(reply, *_NOT_GEMINI):
                raise self._unreadable(reply)
            call = member(part, "function_call", "functionCall") or part
            if call is not part or member(call, "name") is not None:
                name, arguments = member(call, "name"), member(call, "args")
                calls.append(self._call(reply, member(call, "id") or "", name, arguments, False))
        reason = member(candidate, "finish_reason", "finishReason")
        if (reason := getattr(reason, "value", reason)) in _DROPPED:
            calls.append(ModelCall("", None, fault=reason))
        return calls

    def _messages(self, answered: list[tuple[ModelCall, Answer]]) -> list[Any]:
        parts = [
            {"text": answer.text} if call.fault else {"function_response": _response(call, answer)}
            for call, answer in answered
        ]
        return [{"role": "user", "parts": parts}]


def _response(call: ModelCall, answer: Answer) -> dict[str, Any]:
    # As text: Gemini reads an object's numbers as doubles, and a `$ref` in it as a file's name.
    outcome = {"error" if answer.failed else "output": answer.text}
    response: dict[str, Any] = {"name": call.name, "response": outcome}
    if call.id:
        response["id"] = call.id
    if answer.attachments:
        response["parts"] = [
            {"inline_data": {"mime_type": file.mime_type, "data": file.base64}}
            for file in answer.attachments
        ]
    return response
