"""Turning operations into the methods of `crib.toolkits`, `crib.admin` and their like.

A topic's module lists its operations twice, in a `Group` and in an `AsyncGroup`.
"""

import inspect
from collections.abc import Callable, Coroutine
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar, get_args

from toolcrib._client.link import View
from toolcrib._client.rpc import Operation

if TYPE_CHECKING:
    from toolcrib._client.aio import connection as aio
    from toolcrib._client.blocking import connection as blocking

P = ParamSpec("P")
T = TypeVar("T")


class Group:
    def __init__(self, scope: "blocking.BoundScope") -> None:
        self._scope = scope


class AsyncGroup:
    def __init__(self, scope: "aio.BoundScope") -> None:
        self._scope = scope


def blocks(
    operation: Callable[Concatenate[View, P], Operation[T]],
) -> Callable[Concatenate[Group, P], T]:
    def method(self: Group, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return self._scope.connection.run(operation(self._scope.open(), *args, **kwargs))

    _describe(method, operation)
    return method


def awaits(
    operation: Callable[Concatenate[View, P], Operation[T]],
) -> Callable[Concatenate[AsyncGroup, P], Coroutine[Any, Any, T]]:
    async def method(self: AsyncGroup, /, *args: P.args, **kwargs: P.kwargs) -> T:
        view = await self._scope.open()
        return await self._scope.connection.run(operation(view, *args, **kwargs))

    _describe(method, operation)
    return method


def _describe(method: Any, operation: Callable[..., Any]) -> None:
    """Have `help` show the method as it is called: with no view, and returning no generator."""
    signature = inspect.signature(operation)
    view, *others = signature.parameters.values()
    method.__signature__ = signature.replace(
        parameters=[inspect.Parameter("self", view.kind), *others],
        return_annotation=get_args(signature.return_annotation)[-1],
    )
    method.__name__ = method.__qualname__ = operation.__name__
    method.__doc__ = operation.__doc__
