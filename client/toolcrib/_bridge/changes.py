"""The streams on which lists change. To the editor they stay open while the gateway restarts.

An editor whose stream ended would open another at once, and so undo every `toolcrib stop`.
"""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from http import HTTPStatus

from toolcrib._bridge.upstream import Upstream
from toolcrib._bridge.wire import Deliver, Refused
from toolcrib._formats.jsonrpc import Message, member
from toolcrib._protocol.errors import ToolcribError

_LISTS = ("tools", "prompts", "resources")
_ACKNOWLEDGED = "notifications/subscriptions/acknowledged"
_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 5.0


async def follow_conversation(upstream: Upstream, deliver: Deliver) -> None:
    """Under the 2025 revisions."""
    missed_some = False

    async def catch_up() -> None:
        for kind in _LISTS:
            if missed_some and member(upstream.handshake.capabilities, kind, "listChanged"):
                await deliver(Message.of(method=f"notifications/{kind}/list_changed"))

    async def pass_on(message: Message) -> None:
        if message.method:  # An error here answers nothing that the editor asked.
            await deliver(message)

    async def listen() -> None:
        await upstream.listen(pass_on, catch_up)

    try:
        await listen()
    except ToolcribError as error:
        if isinstance(error, Refused) and error.status == HTTPStatus.METHOD_NOT_ALLOWED:
            return
    missed_some = True
    await _reopen_forever(upstream, listen)


async def follow_subscription(upstream: Upstream, request: Message, deliver: Deliver) -> None:
    """Serve `subscriptions/listen`. Raises `ToolcribError` if it cannot begin."""
    begun = False

    async def pass_on(message: Message) -> None:
        nonlocal begun
        if message.method == _ACKNOWLEDGED and begun:
            for change in _all_changes(message):
                await deliver(change)
        elif message.method or not begun:
            begun = begun or message.method == _ACKNOWLEDGED
            await deliver(message)

    try:
        await upstream.ask(request, pass_on)
    except ToolcribError:
        if not begun:
            raise
    if begun:
        await _reopen_forever(upstream, lambda: upstream.ask(request, pass_on))


def _all_changes(acknowledgement: Message) -> list[Message]:
    """Whatever a subscriber may have missed."""
    params = {"_meta": acknowledgement.param("_meta")}
    changes = [
        Message.of(method=f"notifications/{kind}/list_changed", params=params)
        for kind in _LISTS
        if acknowledgement.param("notifications", f"{kind}ListChanged")
    ]
    for uri in acknowledgement.param("notifications", "resourceSubscriptions") or ():
        updated = params | {"uri": uri}
        changes.append(Message.of(method="notifications/resources/updated", params=updated))
    return changes


async def _reopen_forever(upstream: Upstream, stream: Callable[[], Awaitable[None]]) -> None:
    clock, pause = asyncio.get_running_loop().time, _FIRST_PAUSE
    while True:
        await asyncio.sleep(pause)
        if upstream.gateway.is_up():
            began = clock()
            with contextlib.suppress(ToolcribError):
                await stream()
            pause = _FIRST_PAUSE if clock() - began > _LONGEST_PAUSE else pause * 2
        pause = min(max(pause, 0.5), _LONGEST_PAUSE)
