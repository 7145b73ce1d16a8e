"""Turning operations into the methods of `crib.toolkits`, `crib.admin` and their like.

A topic's module lists its operations twice, in a `Group` and in an `AsyncGroup`.
"""

import functools
from collections.abc import Callable, Coroutine
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar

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
    @functools.wraps(operation)
    def method(self: Group, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return self._scope.connection.run(operation(self._scope.open(), *args, **kwargs))

    return method


def awaits(
    operation: Callable[Concatenate[View, P], Operation[T]],
) -> Callable[Concatenate[AsyncGroup, P], Coroutine[Any, Any, T]]:
    @functools.wraps(operation)
    async def method(self: AsyncGroup, /, *args: P.args, **kwargs: P.kwargs) -> T:
        view = await self._scope.open()
        return await self._scope.connection.run(operation(view, *args, **kwargs))

    return method
