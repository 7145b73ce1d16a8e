"""Whether the caller's role lets them make this call, and make it now."""

import math
import time

from toolcrib import ErrorCode
from toolcrib_server.catalog.entry import Target
from toolcrib_server.identity.caller import Caller
from toolcrib_server.refusal import Refusal


def check_role(caller: Caller, target: Target) -> None:
    """Raises `Refusal`."""
    if objection := target.objection:
        message = f'You may not call {target.path}: the role "{caller.role.name}" {objection}.'
        raise Refusal(ErrorCode.DENIED, message)


class RateLimits:
    """A user may spend a whole period's calls at once, and earns them back evenly."""

    def __init__(self) -> None:
        self._paid_off_at: dict[str, float] = {}

    def spend(self, caller: Caller) -> None:
        """Raises `Refusal`."""
        if caller.role.rate is None:
            return
        calls, period = caller.role.rate
        now = time.monotonic()
        debt = max(self._paid_off_at.get(caller.id, now) - now, 0) + period / calls
        if debt > period * (1 + 1e-9):
            raise Refusal(
                ErrorCode.RATE_LIMITED,
                f'The role "{caller.role.name}" limits calls to {caller.role.settings.rate_limit}. '
                f"Try again in {math.ceil(debt - period)} s.",
                retryable=True,
            )
        self._paid_off_at[caller.id] = now + debt

    async def sweep(self) -> None:
        now = time.monotonic()
        self._paid_off_at = {user: at for user, at in self._paid_off_at.items() if at > now}
