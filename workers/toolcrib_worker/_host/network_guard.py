"""Where one confined process may connect, and what becomes of a refusal."""

import asyncio
import contextlib
import errno
import json
import os
import socket
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NoReturn

from toolcrib.v1 import worker_pb2
from toolcrib_worker._host.discovery import Candidate
from toolcrib_worker._host.names import Names
from toolcrib_worker._runtime.orders import Notices
from toolcrib_worker._sandbox.reach import ENTRY, HostList, describe, entry_for, plain

REPORTS_A_MINUTE = 10

_MAX_LISTS = 16
_MAX_ENTRY_CHARS = 300
_TRIED_BY_THE_C_LIBRARY = ("/run/nscd", "/run/systemd/resolve", "/run/systemd/userdb")
"""Names that were looked up through these would go unseen. Refused, it sends a query instead."""


def lists_for(
    plugin: Candidate, role: worker_pb2.Reach | None, *, marks_hosts: bool = False
) -> list[HostList]:
    """What a plugin's process starts with. `role` is None for the operator's or an admin's.

    A toolkit that `marks_hosts` narrows itself, to those and its manifest's, before its set-up.
    """
    listed = plugin.settings.network
    lists = []
    # A built-in toolkit connects wherever a user says, so the operator's list adds to no role.
    if role and (listed is None or plugin.is_built_in):
        otherwise = "" if plugin.is_built_in else f", or list it there: {_line(plugin, [])}"
        lists.append(HostList.of_role(list(role.hosts), public=role.public, otherwise=otherwise))
    if listed is None and not marks_hosts:
        listed = plugin.network
    if listed is not None:
        remedy = f"To allow it, the operator writes in toolcrib.yaml {_line(plugin, listed)}."
        lists.append(HostList(listed, remedy))
    return lists


def _line(plugin: Candidate, listed: Sequence[str]) -> str:
    entries = ", ".join([*map(json.dumps, listed), ENTRY] if len(listed) <= 10 else ["...", ENTRY])
    return f"`plugins: [{{{plugin.label}, network: [{entries}]}}]`"


class NetworkGuard:
    """The `check` methods raise `PermissionError`. They run in threads, and may block."""

    def __init__(
        self,
        lists: Sequence[HostList],
        *,
        label: str,
        gateway: str,
        sockets: Sequence[str],
        may_name_sockets: bool,
        on_refusal: Callable[[str, str], None],
        names: Names | None = None,
    ) -> None:
        """
        Args:
            sockets: The Unix sockets that are granted, and folders of them.
            may_name_sockets: The first list that the worker sends may add to `sockets`.
            on_refusal: Takes an address and the message. It runs on the event loop, and at most
                `REPORTS_A_MINUTE` times a minute.
        """
        self.names = names or Names()
        self._lists = list(lists)
        self._label = label
        self._gateway = HostList([] if gateway.startswith("unix") else [gateway], "")
        self._sockets = list(sockets)
        self._may_name_sockets = may_name_sockets
        self._on_refusal = on_refusal
        self._loop = asyncio.get_running_loop()
        self._notices: Notices | None = None
        self._sending = threading.Lock()
        self._reported: dict[str, float] = {}

    @property
    def reach(self) -> list[str]:
        self.read_notices()
        return describe(self._lists)

    def attach(self, channel: socket.socket) -> None:
        """Exchange notices with a worker."""
        self._notices = Notices(channel)
        self._loop.add_reader(channel, self.read_notices)

    def close(self) -> None:
        with self._sending:
            if notices := self._notices:
                self._notices = None
                self._loop.remove_reader(notices.channel)
                notices.channel.close()

    def read_notices(self) -> None:
        try:
            for notice in self._notices.receive() if self._notices else ():
                if "restrict" in notice:
                    self._restrict(notice["restrict"])
                else:
                    self._report(str(notice["refused"])[:_MAX_ENTRY_CHARS], "")
        except (KeyError, RecursionError, TypeError, ValueError):
            self._lists.append(HostList([], "The worker sent its host a malformed limit."))
            self.close()
        if self._notices and self._notices.ended:
            self.close()

    def check(self, address: str, port: int) -> None:
        if self._gateway.allows([], address, port):
            return
        number = plain(address)
        for limit in self._lists:
            if limit.allows(self.names.of(address), address, port):
                continue
            self.names.look_up(limit.names_for(port))
            if not limit.allows(names := self.names.of(address), address, port):
                named = names and "localhost" not in names  # That address has many.
                by_name = entry_for(names[-1], port) if named else ""
                self._refuse(limit, entry_for(str(number), port), by_name)

    def check_listening(self, address: str, port: int) -> None:
        """Whoever connects to a listener can be sent data, so its address must be listed."""
        self.names.look_up([])
        for limit in self._lists:
            if not limit.lists(self.names.of(address), address, port):
                self._refuse(limit, str(plain(address)))

    def check_query(self, query: bytes, server: tuple[Any, ...]) -> None:
        if not (names := self.names.asked_in(query)):
            return self.check(server[0], server[1])
        for limit in self._lists:
            if not limit.allows_look_up(names):
                self._refuse(limit, names[0], quietly=names[0].endswith(".arpa"))
        return None

    def check_socket(self, path: str) -> None:
        """`path` is a real one, or an abstract name after an @."""
        real = Path(path)
        quietly = any(map(real.is_relative_to, _TRIED_BY_THE_C_LIBRARY))
        granted = (os.path.realpath(each) if each[0] == "/" else each for each in self._sockets)
        if quietly or not any(map(real.is_relative_to, granted)):
            line = f"`plugins: [{{{self._label}, write: [{ENTRY}]}}]`"
            remedy = f"To allow it, the operator adds to toolcrib.yaml {line}."
            limit = HostList([], "No plugin may use an abstract one." if path[0] == "@" else remedy)
            self._refuse(limit, path, quietly=quietly)

    def _restrict(self, fields: dict[str, Any]) -> None:
        if len(self._lists) >= _MAX_LISTS:
            raise ValueError("too many lists")
        hosts = [str(host)[:_MAX_ENTRY_CHARS] for host in fields["hosts"]]
        if self._may_name_sockets:
            self._sockets += [host for host in hosts if host.startswith(("/", "@"))]
        self._may_name_sockets = False
        self._lists.append(HostList(hosts, str(fields["remedy"])[:1000]))

    def _refuse(
        self, limit: HostList, entry: str, by_name: str = "", *, quietly: bool = False
    ) -> NoReturn:
        if not quietly:
            entry = entry[:_MAX_ENTRY_CHARS].encode(errors="replace").decode()
            message = limit.refusal(entry, by_name)
            with self._sending, contextlib.suppress(OSError):  # It may have stopped reading.
                if self._notices:
                    self._notices.send(entry=by_name or entry, message=message, at=time.monotonic())
            self._loop.call_soon_threadsafe(self._report, entry, message)
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))

    def _report(self, entry: str, message: str) -> None:
        now = time.monotonic()
        self._reported = {each: at for each, at in self._reported.items() if now - at < 60}
        if entry not in self._reported and len(self._reported) < REPORTS_A_MINUTE:
            self._reported[entry] = now
            self._on_refusal(entry.encode(errors="replace").decode(), message)
