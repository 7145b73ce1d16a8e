"""Passing what a server says during a call on to whoever made that call."""

import asyncio
import contextlib
import logging
import math
import secrets
from typing import Any

from toolcrib_worker import Context, ToolError, to_json
from toolcrib_worker._formats import member, text_at

_LEVELS = {
    "debug": logging.DEBUG,
    **dict.fromkeys(("info", "notice"), logging.INFO),
    "warning": logging.WARNING,
}
_MAX_TEXT_CHARS = 4000


def write_log(logger: logging.Logger, params: Any) -> None:
    level, data = _LEVELS.get(text_at(params, "level"), logging.ERROR), member(params, "data")
    if logger.isEnabledFor(level):
        with contextlib.suppress(ValueError):  # It is nested too deeply to be written.
            text = data if isinstance(data, str) else to_json(data)
            logger.log(level, "%s", text[:_MAX_TEXT_CHARS])


class Caller:
    """One call. Its `idle_timeout` is paused while the caller is being asked a question."""

    def __init__(self, ctx: Context, seconds: float) -> None:
        self.ctx = ctx
        self.token = secrets.token_hex(8)
        """What the server's progress for this call is known by."""
        self.declined = ""
        """Why a question was declined without being asked."""
        self.idle_timeout: asyncio.Timeout | None = None
        self._seconds = seconds
        self._open_questions = 0

    def progress(self, params: Any) -> None:
        self.restart_timeout()
        done, total = (_number(member(params, key)) for key in ("progress", "total"))
        if done is not None:
            self.ctx.progress(done, total, text_at(params, "message")[:_MAX_TEXT_CHARS])

    async def ask(self, params: Any) -> dict[str, Any]:
        """The result of an `elicitation/create`."""
        if member(params, "mode") not in (None, "form"):
            self.declined = "Only a form can be passed on."
            return {"action": "decline"}
        form = member(params, "requestedSchema")
        self._open_questions += 1
        self.restart_timeout()
        try:
            answer = await self.ctx.elicit(
                text_at(params, "message"), form if member(form, "properties") else None
            )
        except ToolError as error:
            self.declined = str(error)
            return {"action": "decline"}
        finally:
            self._open_questions -= 1
            self.restart_timeout()
        return {"action": answer.action} | ({"content": answer.content or {}} if answer else {})

    def restart_timeout(self) -> None:
        if self.idle_timeout and not self.idle_timeout.expired():
            deadline = asyncio.get_running_loop().time() + self._seconds
            self.idle_timeout.reschedule(None if self._open_questions else deadline)


def _number(value: Any) -> float | None:
    is_number = type(value) is int or (isinstance(value, float) and math.isfinite(value))
    return value if is_number else None
