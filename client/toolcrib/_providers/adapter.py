"""What the four providers' adapters share."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Collection, Coroutine, Iterable, Mapping
from typing import Any, ClassVar, Literal, overload

from toolcrib._client.blocking.client import Session
from toolcrib._client.encoding import milliseconds
from toolcrib._formats.excerpts import MAX_RESULT_CHARS
from toolcrib._protocol.errors import InvalidRequestError, LimitError
from toolcrib._protocol.models import ToolDefinition, ToolResult
from toolcrib._providers.answers import Answer
from toolcrib._providers.batch import AsyncCaller, Batch, check_session
from toolcrib._providers.table import Export, ModelCall, Table, checked
from toolcrib._schemas import dialects
from toolcrib._schemas.keywords import Schema
from toolcrib._schemas.outline import Outline

Media = Collection[Literal["image", "pdf", "audio"]]
DEFAULT_MEDIA: Media = ("image", "pdf")
"""Not audio: most models fail a request that has any."""

_CONCURRENCY = 16


def member(value: Any, *names: str) -> Any:
    """The first of these that an SDK's object, or a dict, has. Otherwise None."""
    for name in names:
        found = value.get(name) if isinstance(value, Mapping) else getattr(value, name, None)
        if found is not None:
            return found
    return None


class Adapter(ABC):
    """Tools in one provider's format, and the way back from its model's calls.

    Args:
        tools: What the model may call, such as `crib.tools.list()`. It can call nothing else.
        max_result_chars: A longer result is cut, with a note that says so.
        media: What the model can be given beside text. Anything else becomes a note.
    """

    _takes: ClassVar[str]
    """What `run` takes, for its error message."""
    _max_tools: ClassVar[int | None] = None
    _refused_media: ClassVar[Collection[str]] = ()
    _strict = False

    def __init__(
        self,
        tools: Iterable[ToolDefinition],
        *,
        max_result_chars: int = MAX_RESULT_CHARS,
        media: Media = DEFAULT_MEDIA,
    ) -> None:
        tools = checked(tools)
        if self._max_tools is not None and len(tools) > self._max_tools:
            raise LimitError(
                f"The provider takes {self._max_tools} tools in a request, and these are"
                f" {len(tools)}. Pick fewer, as with `crib.tools.list(query=...)`."
            )
        self._table = Table(
            tools,
            self._schema,
            strict=self._strict,
            max_result_chars=max_result_chars,
            media=media,
            refused_media=self._refused_media,
        )
        exports = list(self._table.exports.values())
        # Plain dicts, typed so that a checker lets them stand for each SDK's own TypedDicts.
        self.definitions: list[Any] = self._definitions(exports)
        """The request's `tools`."""
        self.paths: Mapping[str, str] = {export.name: export.path for export in exports}
        """Each tool's path, by the name that the model knows."""

    @overload
    def run(
        self,
        crib: Session,
        reply: object,
        *,
        timeout: float | None = ...,
        concurrency: int = ...,
        on_result: Callable[[ToolResult], object] | None = ...,
    ) -> list[Any]: ...

    @overload
    def run(
        self,
        crib: AsyncCaller,
        reply: object,
        *,
        timeout: float | None = ...,
        concurrency: int = ...,
        on_result: Callable[[ToolResult], object] | None = ...,
    ) -> Coroutine[Any, Any, list[Any]]: ...

    def run(
        self,
        crib: Session | AsyncCaller,
        reply: object,
        *,
        timeout: float | None = None,
        concurrency: int = _CONCURRENCY,
        on_result: Callable[[ToolResult], object] | None = None,
    ) -> list[Any] | Coroutine[Any, Any, list[Any]]:
        """Make the calls in a model's reply, and return the messages that answer them.

        The list is empty if the model called nothing. With an `AsyncClient` or a tool's `ctx`,
        await it.

        Args:
            crib: The client or session to call through.
            reply: The provider's response, its message or its calls, as SDK objects or dicts.
            timeout: Seconds for each call.
            concurrency: How many calls run at once. With 1 they run in the model's order.
            on_result: Called with each whole `ToolResult`, in order, once all have ended.
        """
        check_session(crib)
        milliseconds(timeout, "timeout")
        if not isinstance(concurrency, int) or concurrency < 1:
            raise InvalidRequestError(f"concurrency must be 1 or more, not {concurrency!r}.")
        calls = self._calls(reply)
        batch = Batch([self._table.request(call) for call in calls], timeout, concurrency)
        notice = on_result or (lambda result: None)

        def messages(results: list[ToolResult]) -> list[Any]:
            pairs = zip(calls, results, strict=True)
            answered = [(call, self._table.answer(call, result)) for call, result in pairs]
            return self._messages(answered) if answered else []

        async def run_async(session: AsyncCaller) -> list[Any]:
            results = await batch.run_async(session)
            for result in results:
                if isinstance(outcome := notice(result), Awaitable):
                    await outcome
            return messages(results)

        if not isinstance(crib, Session):
            return run_async(crib)
        results = batch.run(crib)
        for result in results:
            notice(result)
        return messages(results)

    def _unreadable(self, reply: object) -> InvalidRequestError:
        """Taking it for a reply with no calls would end an agent's loop without a word."""
        return InvalidRequestError(
            f"{type(self).__name__} cannot read this {type(reply).__name__}. Pass {self._takes}."
            " A stream must first be read to its end."
        )

    def _call(self, reply: object, call_id: Any, name: Any, arguments: Any, cut: bool) -> ModelCall:
        if not (isinstance(call_id, str) and isinstance(name, str)):
            raise self._unreadable(reply)
        return ModelCall(name, arguments, call_id, cut)

    def _schema(self, outline: Outline) -> Schema:
        return dialects.with_references(outline)

    @abstractmethod
    def _definitions(self, exports: list[Export]) -> list[Any]: ...

    @abstractmethod
    def _calls(self, reply: object) -> list[ModelCall]: ...

    @abstractmethod
    def _messages(self, answered: list[tuple[ModelCall, Answer]]) -> list[Any]: ...


def listed(value: object) -> list[Any]:
    """A list or a tuple as it is, None as nothing, and anything else as one item."""
    if isinstance(value, list | tuple):
        return list(value)
    return [] if value is None else [value]
