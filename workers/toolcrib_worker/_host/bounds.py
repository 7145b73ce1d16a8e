"""Holding each plugin's process, with all that it starts, to its memory, processes and disk.

Control groups would need privileges, and a limit on processes counts all of a user's. So the host
measures, and kills a worker that is past a bound. A worker can overshoot for as long as that takes.
"""

import asyncio
import contextlib
import itertools
import os
import resource
import stat
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from toolcrib._protocol.limits import MIB, describe_size
from toolcrib_worker._host.children import Child, Children
from toolcrib_worker._settings.host import PluginSettings

MAX_THREADS = 4096
NICENESS = 5

_TICK_SECONDS = 0.1
_BLOCK_BYTES = 4096
"""What a file counts as at least, so that empty ones cannot use up a disk's inodes."""

_GROWTH_BYTES = MIB
"""Folders are measured only once their disks have grown by this much."""


@dataclass(eq=False)
class _Family:
    child: Child
    settings: PluginSettings
    scratch: str
    home: str
    members: dict[int, psutil.Process] = field(default_factory=dict)
    home_bytes: int | None = None
    """The least that its home has held, since only what it adds is counted."""
    overfull_by: int = 0
    """What its home held past the bound when it started. Until that is gone, no file may grow."""


class Bounds:
    def __init__(self, children: Children, folders: list[str]) -> None:
        """`folders` are on the disks that hold the scratch folders and the homes."""
        self._children = children
        self._folders = folders
        self._families: dict[Child, _Family] = {}
        self._overfull: dict[str, tuple[int, int]] = {}
        """For a home whose worker was killed for filling it: `home_bytes`, and the excess."""
        self._seen: set[int] = set()
        self._full_priority: set[int] = set()

    def watch(self, child: Child, settings: PluginSettings, scratch: str, home: str) -> None:
        family = self._families[child] = _Family(child, settings, scratch, home)
        child.exited.add_done_callback(lambda _: self._families.pop(child))
        child.memory_limit = settings.memory_mib * MIB
        with contextlib.suppress(OSError):
            os.setpriority(
                os.PRIO_PROCESS, child.pid, os.getpriority(os.PRIO_PROCESS, 0) + NICENESS
            )
            if not home or not any(Path(home).iterdir()):
                family.home_bytes = 0
        self._add(family, child.pid)
        if home in self._overfull:
            family.home_bytes, family.overfull_by = self._overfull[home]
            _let_files_grow(family, False)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._watch_disks())
            for tick in itertools.count():
                await asyncio.sleep(_TICK_SECONDS)
                self._find_new_processes()
                self._lower_priorities()
                for family in list(self._families.values()) if tick % 2 else ():
                    await self._check_memory(family)
                    if tick % 10 == 1:
                        _check_threads(family)

    def _find_new_processes(self) -> None:
        present = set(psutil.pids())
        new, gone, self._seen = present - self._seen, self._seen - present, present
        for each in self._families.values() if gone else ():
            for pid in gone.intersection(each.members):
                del each.members[pid]
        for pid in new:
            owner = self._children.ancestor_of(pid)
            if owner and not owner.kill_reason and (family := self._families.get(owner)):
                self._add(family, pid)
                _check_processes(family)

    def _add(self, family: _Family, pid: int) -> None:
        with contextlib.suppress(psutil.Error):
            family.members[pid] = psutil.Process(pid)
            self._full_priority.add(pid)

    def _lower_priorities(self) -> None:
        """Linux may share out the CPU by session, and then each session has a niceness too."""
        while self._full_priority:
            pid = self._full_priority.pop()
            try:
                if os.getsid(pid) == pid:
                    Path(f"/proc/{pid}/autogroup").write_text(str(NICENESS))
            except BlockingIOError:  # It takes ten changes a second.
                self._full_priority.add(pid)
                return
            except OSError:
                continue

    async def _check_memory(self, family: _Family) -> None:
        members, limit = list(family.members.values()), family.child.memory_limit
        used = sum(_resident(member) for member in members)
        if used > limit and len(members) > 1:  # Pages that they share were counted for each.
            used = await asyncio.to_thread(lambda: sum(map(proportional_memory, members)))
        if used > limit:
            family.child.kill(family.child.out_of_memory())

    async def _watch_disks(self) -> None:
        before, grown = self._disk_use(), 0
        while True:
            await asyncio.sleep(_TICK_SECONDS)
            now = self._disk_use()
            before, grown = now, grown + max(now - before, 0)
            families = list(self._families.values())
            due = [
                each
                for each in families
                if grown >= _GROWTH_BYTES or each.home_bytes is None or each.overfull_by
            ]
            if not due:
                continue
            began, grown = time.monotonic(), grown % _GROWTH_BYTES
            for family, excess in zip(
                due, await asyncio.to_thread(list, map(_excess, due)), strict=True
            ):
                self._hold_to_scratch(family, excess)
            await asyncio.sleep(4 * (time.monotonic() - began))  # A fifth of a core.

    def _hold_to_scratch(self, family: _Family, excess: int) -> None:
        bound = family.settings.scratch_mib * MIB
        if excess > (family.overfull_by and family.overfull_by + bound):
            if family.home:
                self._overfull[family.home] = family.home_bytes or 0, excess
            allowed = describe_size(bound)
            family.child.kill(f"filled its folders (the plugin's scratch_mib allows {allowed})")
        elif family.overfull_by and excess <= 0:
            family.overfull_by = 0
            self._overfull.pop(family.home, None)
            _let_files_grow(family, True)

    def _disk_use(self) -> int:
        total = 0
        for folder in self._folders:
            with contextlib.suppress(OSError):
                disk = os.statvfs(folder)
                total += (disk.f_blocks - disk.f_bfree) * disk.f_frsize
                total += (disk.f_files - disk.f_ffree) * _BLOCK_BYTES
        return total


def proportional_memory(process: psutil.Process) -> int:
    """With shared pages divided among their users, where the system reports that."""
    with contextlib.suppress(psutil.Error):
        return int(getattr(process.memory_full_info(), "pss", 0) or process.memory_info().rss)
    return _resident(process)


def _resident(process: psutil.Process) -> int:
    try:
        return int(process.memory_info().rss)
    except psutil.Error:
        return 0


def _check_processes(family: _Family) -> None:
    most = family.settings.processes
    if (
        len(family.members) > most
        and sum(map(bool, map(_resident, family.members.values()))) > most
    ):
        family.child.kill(f"started too many processes (the plugin's processes allows {most})")


def _check_threads(family: _Family) -> None:
    """A process that has ended and was not reaped counts as one."""
    threads = 0
    for member in family.members.values():
        with contextlib.suppress(psutil.Error):
            threads += member.num_threads()
    if threads > MAX_THREADS:
        family.child.kill(f"started too many threads (a worker may have {MAX_THREADS:,})")


def _let_files_grow(family: _Family, allowed: bool) -> None:
    for pid in family.members if sys.platform == "linux" else ():
        with contextlib.suppress(OSError):
            _, ceiling = resource.prlimit(pid, resource.RLIMIT_FSIZE)
            resource.prlimit(pid, resource.RLIMIT_FSIZE, (ceiling if allowed else 0, ceiling))


def _excess(family: _Family) -> int:
    """How far its folders are past `scratch_mib`."""
    home = sum(map(_size, _files_in(family.home))) if family.home else 0
    family.home_bytes = home if family.home_bytes is None else min(home, family.home_bytes)
    unnamed = {each.st_ino: each for pid in list(family.members) for each in _unnamed_files(pid)}
    used = sum(map(_size, itertools.chain(_files_in(family.scratch), unnamed.values())))
    return used + home - family.home_bytes - family.settings.scratch_mib * MIB


def _size(file: os.stat_result) -> int:
    """A file with several names counts once in all."""
    names = file.st_nlink if stat.S_ISREG(file.st_mode) else 1
    return max(file.st_blocks * 512 // max(names, 1), _BLOCK_BYTES)


def _files_in(folder: str) -> Iterator[os.stat_result]:
    pending = [folder]
    while pending:
        with contextlib.suppress(OSError), os.scandir(pending.pop()) as entries:
            for entry in entries:
                with contextlib.suppress(OSError):
                    yield entry.stat(follow_symlinks=False)
                    if entry.is_dir(follow_symlinks=False):
                        pending.append(entry.path)


def _unnamed_files(pid: int) -> Iterator[os.stat_result]:
    """Those that are open and deleted, as temporary files are."""
    with contextlib.suppress(OSError), os.scandir(f"/proc/{pid}/fd") as entries:
        for entry in entries:
            with contextlib.suppress(OSError):
                if stat.S_ISREG((file := entry.stat()).st_mode) and not file.st_nlink:
                    yield file
