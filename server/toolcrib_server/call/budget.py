"""The bytes that calls hold in the gateway's memory."""

from toolcrib._protocol.limits import MAX_PAYLOAD_BYTES


class Budget:
    def __init__(self, total: int) -> None:
        self._total = total
        self._share = max(total // 4, min(total, 2 * MAX_PAYLOAD_BYTES))
        self._by_user: dict[str, int] = {}
        self.used = 0

    def take(self, user_id: str, size: int) -> bool:
        """Count `size` more bytes if they fit both the whole and the user's share."""
        mine = self._by_user.get(user_id, 0) + size
        if mine > self._share or self.used + size > self._total:
            return False
        self._by_user[user_id] = mine
        self.used += size
        return True

    def give_back(self, user_id: str, size: int) -> None:
        self.used -= size
        if left := self._by_user.pop(user_id, 0) - size:
            self._by_user[user_id] = left
