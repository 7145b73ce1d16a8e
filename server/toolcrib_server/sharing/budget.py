"""The bytes that requests and answers hold in the gateway's memory."""

from types import TracebackType
from typing import Self

from toolcrib._protocol.limits import MAX_PAYLOAD_BYTES


class Budget:
    def __init__(self, total: int) -> None:
        self._total = total
        self._share = max(total // 4, min(total, 2 * MAX_PAYLOAD_BYTES))
        self._by_user: dict[str, int] = {}
        self.used = 0

    def take(self, user_id: str, size: int) -> bool:
        """Count `size` more bytes if they fit both the whole and the user's share."""
        held = self._by_user.get(user_id, 0) + size
        if fits := held <= self._share and self.used + size <= self._total:
            self._by_user[user_id] = held
            self.used += size
        return fits

    def charge(self, user_id: str, size: int) -> None:
        """Count bytes that it is too late to refuse. What the user asks for next may not fit."""
        self._by_user[user_id] = self._by_user.get(user_id, 0) + size
        self.used += size

    def give_back(self, user_id: str, size: int) -> None:
        self.used -= size
        if left := self._by_user.pop(user_id, 0) - size:
            self._by_user[user_id] = left


class Lease:
    """One request's part of the budget. Leaving it as a context gives all of it back."""

    def __init__(self, budget: Budget, user_id: str) -> None:
        self._budget = budget
        self._user_id = user_id
        self._held = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: object, trace: TracebackType | None
    ) -> None:
        self.give_back()

    def take(self, size: int) -> bool:
        if fits := self._budget.take(self._user_id, size):
            self._held += size
        return fits

    def charge(self, size: int) -> None:
        self._budget.charge(self._user_id, size)
        self._held += size

    def give_back(self, size: int | None = None) -> None:
        """So many bytes, or all."""
        size = self._held if size is None else min(size, self._held)
        self._budget.give_back(self._user_id, size)
        self._held -= size
