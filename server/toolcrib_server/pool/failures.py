"""The ways that a worker can fail its callers."""

from collections.abc import Sequence

from toolcrib import ErrorCode, Problem


class WorkerFailure(Exception):
    """Why a call got no answer from a worker, in words that hold no secret.

    Args:
        tail: The last of what the worker printed.
        mixed: The tail may hold what other users sent, so it is for admins alone.
        problems: What set-up said about the settings.
        external: The call had no part in it, so a read may be sent to another worker.
    """

    def __init__(
        self,
        code: ErrorCode,
        message: str,
        *,
        tail: str = "",
        mixed: bool = False,
        problems: Sequence[Problem] = (),
        external: bool = False,
    ) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.tail = tail
        self.mixed = mixed
        self.problems = problems
        self.external = external

    def again(self, remark: str = "", *, code: ErrorCode | None = None) -> "WorkerFailure":
        """A copy for one more caller. One exception raised many times would grow its traceback."""
        return WorkerFailure(
            code or self.code,
            f"{self.message} {remark}".strip(),
            tail=self.tail,
            mixed=self.mixed,
            problems=self.problems,
        )

    def output(self, *, admin: bool) -> str:
        """The tail, ready to append to a message."""
        return f"\nIts last output:\n{self.tail}" if self.tail and (admin or not self.mixed) else ""


class ProtocolError(Exception):
    """A worker or a host broke a rule of worker.proto."""
