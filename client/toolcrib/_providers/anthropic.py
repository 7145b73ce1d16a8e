"""Anthropic's Messages API."""

from typing import Any

from toolcrib._providers.adapter import Adapter, listed, member
from toolcrib._providers.answers import PDF, SOUNDS, Answer, Attachment
from toolcrib._providers.table import Export, ModelCall

_CUT_SHORT = ("max_tokens", "model_context_window_exceeded", "refusal")


class AnthropicTools(Adapter):
    """Tools for `anthropic.messages.create`. `run` returns one user message, in a list."""

    _takes = "an Anthropic message, its `content`, or some of those blocks"
    _refused_media = SOUNDS

    def _definitions(self, exports: list[Export]) -> list[Any]:
        return [
            {"name": export.name, "description": export.description, "input_schema": export.schema}
            for export in exports
        ]

    def _calls(self, reply: object) -> list[ModelCall]:
        if member(reply, "tool_calls"):
            raise self._unreadable(reply)
        content = member(reply, "content") if member(reply, "role") else reply
        if content is not reply and isinstance(content, str):
            return []
        blocks = listed(content)
        stopped = member(reply, "stop_reason") in _CUT_SHORT
        calls = []
        for block in blocks:
            kind = member(block, "type")
            if kind == "tool_use":
                name, arguments = member(block, "name"), member(block, "input")
                cut = stopped and block is blocks[-1]
                calls.append(self._call(reply, member(block, "id"), name, arguments, cut))
            elif kind in (None, "function", "function_call"):
                raise self._unreadable(reply)  # It is another API's.
        return calls

    def _messages(self, answered: list[tuple[ModelCall, Answer]]) -> list[Any]:
        results = [
            {
                "type": "tool_result",
                "tool_use_id": call.id,
                "content": _content(answer),
                # The API refuses an error that holds more than text. The text says it failed.
                "is_error": answer.failed and not answer.attachments,
            }
            for call, answer in answered
        ]
        return [{"role": "user", "content": results}]


def _content(answer: Answer) -> str | list[dict[str, Any]]:
    if not answer.attachments:
        return answer.text
    return [{"type": "text", "text": answer.text}, *map(_block, answer.attachments)]


def _block(file: Attachment) -> dict[str, Any]:
    source = {"type": "base64", "media_type": file.mime_type, "data": file.base64}
    return {"type": "document" if file.mime_type == PDF else "image", "source": source}
