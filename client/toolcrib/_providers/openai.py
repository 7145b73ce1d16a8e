"""OpenAI's two APIs."""

from collections.abc import Iterable
from typing import Any

from toolcrib._formats.excerpts import MAX_RESULT_CHARS
from toolcrib._protocol.models import ToolDefinition
from toolcrib._providers.adapter import DEFAULT_MEDIA, Adapter, Media, listed, member
from toolcrib._providers.answers import IMAGES, PDF, Answer, Attachment
from toolcrib._providers.table import Export, ModelCall
from toolcrib._schemas import dialects

_LONGEST_CHAT_DESCRIPTION = 1024


class _OpenAI(Adapter):
    def __init__(
        self,
        tools: Iterable[ToolDefinition],
        *,
        strict: bool = False,
        max_result_chars: int = MAX_RESULT_CHARS,
        media: Media = DEFAULT_MEDIA,
    ) -> None:
        """With `strict`, each tool whose schema strict mode can express is exported strict."""
        self._strict = strict
        super().__init__(tools, max_result_chars=max_result_chars, media=media)


def _function(export: Export) -> dict[str, Any]:
    return {
        "name": export.name,
        "description": export.description,
        "parameters": export.schema,
        "strict": export.strict,  # Said even when false: the Responses API defaults to strict.
    }


class OpenAIResponsesTools(_OpenAI):
    """Tools for `openai.responses.create`. `run` returns items for the next `input`."""

    _takes = "a response of OpenAI's Responses API, its `output`, or some of those items"

    def _definitions(self, exports: list[Export]) -> list[Any]:
        return [{"type": "function", **_function(export)} for export in exports]

    def _calls(self, reply: object) -> list[ModelCall]:
        output = member(reply, "output")
        calls = []
        for item in listed(output if isinstance(output, list) else reply):
            kind = member(item, "type")
            if kind == "function_call":
                name, arguments = member(item, "name"), member(item, "arguments")
                cut = member(item, "status") == "incomplete"
                calls.append(self._call(reply, member(item, "call_id"), name, arguments, cut))
            elif kind in (None, "function", "tool_use") or member(item, "stop_reason"):
                raise self._unreadable(reply)  # It is another API's.
        return calls

    def _messages(self, answered: list[tuple[ModelCall, Answer]]) -> list[Any]:
        return [
            {"type": "function_call_output", "call_id": call.id, "output": _output(answer)}
            for call, answer in answered
        ]


def _output(answer: Answer) -> str | list[dict[str, Any]]:
    if not answer.attachments:
        return answer.text
    return [{"type": "input_text", "text": answer.text}, *map(_input_item, answer.attachments)]


def _input_item(file: Attachment) -> dict[str, Any]:
    if file.mime_type in IMAGES:
        return {"type": "input_image", "image_url": file.url}
    if file.mime_type == PDF:
        return {"type": "input_file", **_pdf(file)}
    return {"type": "input_audio", "audio_url": file.url}


def _pdf(file: Attachment) -> dict[str, str]:
    name = file.name if file.name.lower().endswith(".pdf") else f"{file.name}.pdf"
    return {"filename": name, "file_data": file.url}


class OpenAIChatTools(_OpenAI):
    """Tools for `openai.chat.completions.create`. `run` returns messages."""

    _takes = "a chat completion, its message, or the message's `tool_calls`"
    _max_tools = 128

    def _definitions(self, exports: list[Export]) -> list[Any]:
        functions = list(map(_function, exports))
        for function in functions:
            if len(text := function["description"]) > _LONGEST_CHAT_DESCRIPTION:
                # Some deployments refuse a longer one. The schema's own description has no limit.
                start = text[: _LONGEST_CHAT_DESCRIPTION - 3].rsplit(maxsplit=1)[0]
                function["description"] = f"{start}..."
                dialects.describe(function["parameters"], f"...{text[len(start) :].lstrip()}")
        return [{"type": "function", "function": function} for function in functions]

    def _calls(self, reply: object) -> list[ModelCall]:
        choices = member(reply, "choices")
        if choices == []:
            return []
        choice = listed(choices)[0] if choices else reply
        message = member(choice, "message") or choice
        is_message = member(message, "role") and not member(message, "type", "parts")
        items = listed(member(message, "tool_calls") if is_message else message)
        stopped = member(choice, "finish_reason") in ("length", "content_filter")
        calls = []
        for item in items:
            if member(item, "type") != "custom":
                function = member(item, "function")
                name, arguments = member(function, "name"), member(function, "arguments")
                cut = stopped and item is items[-1]
                calls.append(self._call(reply, member(item, "id"), name, arguments, cut))
        return calls

    def _messages(self, answered: list[tuple[ModelCall, Answer]]) -> list[Any]:
        messages: list[Any] = [
            {"role": "tool", "tool_call_id": call.id, "content": answer.text}
            for call, answer in answered
        ]
        # A tool message holds only text, and nothing may come between those of one reply.
        parts: list[dict[str, Any]] = []
        for call, answer in answered:
            if answer.attachments:
                label = f"Tool call {call.id} returned the following. It is not from the user."
                parts += [{"type": "text", "text": label}, *map(_chat_part, answer.attachments)]
        return [*messages, {"role": "user", "content": parts}] if parts else messages


def _chat_part(file: Attachment) -> dict[str, Any]:
    if file.mime_type in IMAGES:
        return {"type": "image_url", "image_url": {"url": file.url}}
    if file.mime_type == PDF:
        return {"type": "file", "file": _pdf(file)}
    kind = "wav" if file.mime_type == "audio/wav" else "mp3"
    return {"type": "input_audio", "input_audio": {"data": file.base64, "format": kind}}
