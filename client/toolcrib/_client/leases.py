"""When to keep sessions alive."""

import time
from weakref import WeakKeyDictionary

from toolcrib._client.link import View


class Leases:
    """When each open session is next due to be kept alive.

    Views are held weakly, so a session that is dropped without being closed expires.
    """

    def __init__(self) -> None:
        self._due: WeakKeyDictionary[View, float] = WeakKeyDictionary()
        self._next_round = 0.0

    def add(self, view: View) -> bool:
        """Start keeping a session. True if it is due before the round that is being waited for."""
        # A third, so that one lost renewal does not lose the session.
        self._due[view] = time.monotonic() + view.idle_timeout / 3
        return self._due[view] < self._next_round

    def open_views(self) -> list[View]:
        return [view for view in self._due if view.ready]

    def remove(self, view: View) -> None:
        self._due.pop(view, None)

    def take_due(self) -> list[View]:
        now = time.monotonic()
        due = [view for view, at in self._due.items() if at <= now]
        for view in due:
            self.add(view)
        return due

    def seconds_to_next_round(self) -> float | None:
        """None if there is nothing left to keep."""
        self._next_round = min(self._due.values(), default=0.0)
        return max(0.0, self._next_round - time.monotonic()) if self._next_round else None
