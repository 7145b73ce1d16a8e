"""The tools that a model was shown, by the names that it knows them by."""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from toolcrib._client.encoding import to_json
from toolcrib._formats import json_text
from toolcrib._formats.suggest import did_you_mean, quote
from toolcrib._protocol.errors import InvalidRequestError
from toolcrib._protocol.models import ErrorCode, ToolDefinition, ToolResult
from toolcrib._protocol.names import flat_name
from toolcrib._providers import answers
from toolcrib._providers.answers import Answer
from toolcrib._schemas import aliases, dialects
from toolcrib._schemas.keywords import Schema
from toolcrib._schemas.outline import Outline


@dataclass(frozen=True)
class Export:
    """One tool, as the model sees it."""

    name: str
    path: str
    description: str
    schema: Schema
    strict: bool
    outline: Outline
    read_only: bool


@dataclass(frozen=True)
class ModelCall:
    """A call as the model made it."""

    name: str
    arguments: Any
    """JSON text, or what an SDK has parsed."""
    id: str = ""
    cut_short: bool = False
    """The reply was stopped in it, so arguments that look whole may lack the last ones."""
    fault: str = ""
    """Why the provider dropped it. Then it has no name."""


@dataclass(frozen=True)
class Request:
    """A call as the gateway takes it."""

    path: str
    arguments_json: str
    read_only: bool


def checked(tools: Iterable[ToolDefinition]) -> list[ToolDefinition]:
    """The tools, each path once."""
    given = list(tools) if isinstance(tools, Iterable) else [tools]
    if not all(isinstance(tool, ToolDefinition) for tool in given):
        raise InvalidRequestError(
            "The tools must be a list of ToolDefinition, such as `crib.tools.list()` returns"
            " (awaited, for an AsyncClient)."
        )
    return list({tool.path or tool.name: tool for tool in given}.values())


class Table:
    def __init__(
        self,
        tools: Iterable[ToolDefinition],
        dialect: Callable[[Outline], Schema],
        *,
        strict: bool = False,
        max_result_chars: int,
        media: Collection[str],
        refused_media: Collection[str] = (),
    ) -> None:
        if not isinstance(max_result_chars, int) or max_result_chars < 1:
            raise InvalidRequestError(
                f"max_result_chars must be 1 or more, not {max_result_chars!r}."
            )
        kinds = [media] if isinstance(media, str) else media
        if not isinstance(kinds, Collection) or any(kind not in answers.MEDIA for kind in kinds):
            raise InvalidRequestError(f"media must list some of: {', '.join(answers.MEDIA)}.")
        self._max_chars = max_result_chars
        self._mime_types = {m for kind in kinds for m in answers.MEDIA[kind]} - set(refused_media)
        exports = (_export(tool, dialect, strict) for tool in _instructed(checked(tools)))
        self.exports = {export.name: export for export in exports}

    def request(self, call: ModelCall) -> Request | ToolResult:
        """What to send, or why not. A name that the model was not shown goes no further."""
        if call.fault:
            message = (
                f"Your call was not run ({call.fault}). Call again, as the tool's schema says."
            )
            return _refusal("", ErrorCode.INVALID_ARGUMENTS, message)
        if (export := self.exports.get(call.name)) is None:
            hint = did_you_mean(call.name, self.exports) or " Call one of those that you have."
            return _refusal(call.name, ErrorCode.UNKNOWN_TOOL, f"No tool {quote(call.name)}.{hint}")
        if call.cut_short:
            message = "Your reply was cut short in this call, so it was not run."
            return _refusal(export.path, ErrorCode.INVALID_ARGUMENTS, message)
        try:
            text = aliases.restore(to_json(call.arguments), export.outline, strict=export.strict)
        except json_text.JsonError as error:
            message = f"The arguments are not valid JSON: {error}."
            return _refusal(export.path, ErrorCode.INVALID_ARGUMENTS, message)
        return Request(export.path, text, export.read_only)

    def answer(self, call: ModelCall, result: ToolResult) -> Answer:
        export = self.exports.get(call.name)
        if export and result.error and result.error_code == ErrorCode.INVALID_ARGUMENTS:
            result = replace(result, error=aliases.explain(result.error, export.outline.aliases))
        return answers.answer(result, self._max_chars, self._mime_types)


def _instructed(tools: list[ToolDefinition]) -> Iterator[ToolDefinition]:
    """The only place for a configuration's instructions is its first tool's description."""
    said = set()
    for tool in tools:
        name = tool.path.partition(".")[0]
        if tool.instructions and name not in said:
            said.add(name)
            about = f"About all the tools of {name}:\n{tool.instructions}"
            tool = replace(tool, description=f"{tool.description}\n\n{about}")
        yield tool


def _export(tool: ToolDefinition, dialect: Callable[[Outline], Schema], strict: bool) -> Export:
    path = tool.path or tool.name
    outline = Outline(tool.input_schema_json)
    strict_schema = dialects.strict(outline) if strict else None
    return Export(
        name=flat_name(path),
        path=path,
        description=tool.description.strip() or tool.title or path,
        schema=strict_schema or dialect(outline),
        strict=strict_schema is not None,
        outline=outline,
        read_only=tool.read_only,
    )


def _refusal(tool: str, code: ErrorCode, message: str) -> ToolResult:
    return ToolResult(success=False, tool_name=tool, error=message, error_code=code.value)
