"""A script that runs one command, and then kills all that the command left behind.

Its argument is the descriptor of a socket. The command comes on that, since argv would show it to
every process, and the exit status goes back. Closing the socket ends the command early. The script
starts for each call, so it imports little, and nothing of Toolcrib.
"""

import contextlib
import ctypes
import os
import select
import signal
import struct
import sys

_SET_CHILD_SUBREAPER = 36
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_REFER, _SCOPE_SIGNALS, _PATH_BENEATH = 1 << 13, 2, 1
_RUN = 'eval "unset _COMMAND; $_COMMAND"'
_DEFAULTS = {b"GIT_CONFIG_NOSYSTEM": b"1", b"TAR_OPTIONS": b"--no-same-owner"}
"""Or git would fail on a file in /etc that is closed to it, and root's tar on changing an owner."""

_libc = ctypes.CDLL(None, use_errno=True)


def main(control: int) -> None:
    os.set_inheritable(control, False)
    command = b""
    while not command.endswith(b"\0") and (more := os.read(control, 65_536)):
        command += more
    if not command.endswith(b"\0"):
        return
    _libc.prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    woken, wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    if not (shell := os.fork()):
        _become_shell(command[:-1])
    status = None
    while status is None and control not in select.select([control, woken], [], [])[0]:
        os.read(woken, 4096)
        while status is None and (ended := os.waitpid(-1, os.WNOHANG))[0]:
            status = os.waitstatus_to_exitcode(ended[1]) if ended[0] == shell else None
    _kill_descendants(shell)
    if status is not None:
        os.write(control, b"%d" % (status if status >= 0 else 128 - status))


def _become_shell(command: bytes) -> None:
    try:
        os.setpgid(0, 0)
        for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these.
            signal.signal(number, signal.SIG_DFL)
        _enter_own_domain()
        shell = "/bin/bash" if os.access("/bin/bash", os.X_OK) else "/bin/sh"
        os.execve(shell, [shell, "-c", _RUN], {**_DEFAULTS, **os.environb, b"_COMMAND": command})
    except OSError as error:
        print(f"The shell could not be started: {error.strerror}.", file=sys.stderr)
    finally:
        os._exit(126)


def _enter_own_domain() -> None:
    """So that it can neither signal nor trace this script, the worker or another command."""
    attributes = struct.pack("=QQQ", _REFER, 0, _SCOPE_SIGNALS)
    ruleset = _system_call(_CREATE_RULESET, attributes, len(attributes), 0)
    # Any domain forbids moving a file to another folder, unless it has a rule for that.
    everywhere = struct.pack("=Qi", _REFER, os.open("/", os.O_PATH))
    _system_call(_ADD_RULE, ruleset, _PATH_BENEATH, everywhere, 0)
    _system_call(_RESTRICT_SELF, ruleset, 0)


def _system_call(*arguments: int | bytes) -> int:
    wide = [ctypes.c_long(each) if isinstance(each, int) else each for each in arguments]
    if (result := int(_libc.syscall(*wide))) < 0:
        raise OSError(number := ctypes.get_errno(), os.strerror(number))
    return result


def _kill_descendants(shell: int) -> None:
    """Each generation becomes this process's children as the one before it dies."""
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(shell, signal.SIGKILL)
    with contextlib.suppress(ChildProcessError):
        while True:
            if os.waitpid(-1, os.WNOHANG)[0]:
                continue
            children = _children()
            for child in children:
                os.kill(child, signal.SIGKILL)
            for child in children:
                os.waitpid(child, 0)


def _children() -> list[int]:
    found = []
    for entry in os.scandir("/proc"):
        with contextlib.suppress(OSError, ValueError, IndexError):
            descriptor = os.open(f"/proc/{int(entry.name)}/stat", os.O_RDONLY)
            with os.fdopen(descriptor, "rb") as stat:
                if int(stat.read().rpartition(b")")[2].split()[1]) == os.getpid():
                    found.append(int(entry.name))
    return found


if __name__ == "__main__":
    main(int(sys.argv[1]))
