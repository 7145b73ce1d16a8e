"""Deciding on the system calls of one confined process and its descendants."""

import errno
import logging
import threading
from collections.abc import Sequence

from toolcrib_worker._host.file_calls import change_mode, move
from toolcrib_worker._host.network_guard import NetworkGuard
from toolcrib_worker._host.sockets import Sockets
from toolcrib_worker._host.system_calls import SystemCall
from toolcrib_worker._sandbox import seccomp

log = logging.getLogger(__name__)

MAX_CALLS = 256
"""That wait at once, such as for a connection."""


class Supervisor:
    def __init__(self, guard: NetworkGuard, writable: Sequence[str], open_files: int) -> None:
        self._guard = guard
        self._writable = writable
        self._sockets = Sockets(guard, seccomp.datagram_descriptors(open_files))
        self._room = threading.Semaphore(MAX_CALLS)

    def take(self, call: SystemCall) -> None:
        """Each call gets a thread, since its caller decides whether it blocks."""
        self._guard.read_notices()  # A limit that was sent before the call applies to it.
        if not self._room.acquire(blocking=False):
            call.fail(errno.ENOBUFS)
            return
        try:
            threading.Thread(target=self._answer, args=[call], daemon=True).start()
        except RuntimeError:
            self._room.release()
            call.fail(errno.ENOBUFS)

    def close(self) -> None:
        self._sockets.close()
        self._guard.read_notices()
        self._guard.close()

    def _answer(self, call: SystemCall) -> None:
        try:
            if call.name in seccomp.MODE_CALLS:
                change_mode(call, self._writable)
            elif call.name in seccomp.MOVE_CALLS:
                move(call, self._writable)
            else:
                self._sockets.carry_out(call)
        except OSError as error:
            call.fail(error.errno)
        except (OverflowError, ValueError):
            call.fail(errno.EINVAL)
        except Exception:
            log.exception("A worker's %s could not be decided", call.name)
            call.fail(errno.EPERM)
        finally:
            self._room.release()
