"""Refusing the system calls with which a process could harm others of the same user.

Landlock does not cover them. A change of a file's mode is not refused but passed to the worker
host, since copying a file or unpacking a package needs it.
"""

import ctypes
import errno
import struct
from collections.abc import Iterator

from toolcrib_worker._sandbox import kernel

_ARCHITECTURES = {"x86_64": 0xC000003E, "aarch64": 0xC00000B7}
_NUMBERS: dict[str, tuple[int, int | None]] = {
    "add_key": (248, 217),
    "chmod": (90, None),
    "chown": (92, None),
    "fchmod": (91, 52),
    "fchmodat": (268, 53),
    "fchmodat2": (452, 452),
    "fchown": (93, 55),
    "fchownat": (260, 54),
    "fremovexattr": (199, 16),
    "fsetxattr": (190, 7),
    "io_uring_setup": (425, 425),
    "ioprio_set": (251, 30),
    "keyctl": (250, 219),
    "lchown": (94, None),
    "lremovexattr": (198, 15),
    "lsetxattr": (189, 6),
    "prlimit64": (302, 261),
    "removexattr": (197, 14),
    "removexattrat": (466, 466),
    "request_key": (249, 218),
    "sched_setaffinity": (203, 122),
    "sched_setattr": (314, 274),
    "sched_setparam": (142, 118),
    "sched_setscheduler": (144, 119),
    "seccomp": (317, 277),
    "setpriority": (141, 140),
    "setxattr": (188, 5),
    "setxattrat": (463, 463),
    "truncate": (76, 45),
}
"""On x86_64, and on aarch64."""

MODE_CALLS = ("chmod", "fchmod", "fchmodat", "fchmodat2")
_REFUSED = (
    *("chown", "fchown", "fchownat", "lchown", "truncate"),
    # An access control list is an extended attribute, and io_uring can set those unfiltered.
    *(name for name in _NUMBERS if "xattr" in name),
    *("io_uring_setup", "add_key", "keyctl", "request_key", "ioprio_set"),
)
_ONLY_ON_ITSELF = {
    "prlimit64": 1,
    "setpriority": 2,
    **{name: 1 for name in _NUMBERS if name.startswith("sched_")},
}
"""How many leading arguments must be zero for the call to be about the caller."""

_LOAD, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x15, 0x35, 0x06
_NUMBER_AT, _ARCHITECTURE_AT, _ARGUMENTS_AT = 0, 4, 16
_X32_CALLS = 0x40000000
_ALLOW, _ASK_LISTENER, _FAIL = 0x7FFF0000, 0x7FC00000, 0x00050000
_SET_MODE_FILTER, _NEW_LISTENER = 1, 8


def available() -> bool:
    try:
        supported = kernel.LINUX and kernel.MACHINE in _ARCHITECTURES
        return supported and kernel.prctl(kernel.Option.GET_SECCOMP) >= 0
    except OSError:
        return False


def number(name: str) -> int | None:
    return _NUMBERS[name][kernel.MACHINE == "aarch64"]


def install() -> int | None:
    """Returns the descriptor on which changes of mode wait, or None if they are refused."""
    try:
        return _install(_ASK_LISTENER, _NEW_LISTENER)
    except OSError:  # Something further out has a listener, and there can be only one.
        _install(_FAIL | errno.EPERM, 0)
        return None


def _install(on_mode_change: int, flags: int) -> int:
    steps = [struct.pack("=HBBI", *step) for step in _program(on_mode_change)]
    code = ctypes.create_string_buffer(b"".join(steps))
    header = struct.pack("HP", len(steps), ctypes.addressof(code))
    return kernel.syscall(number("seccomp") or 0, _SET_MODE_FILTER, flags, header)


def _program(on_mode_change: int) -> Iterator[tuple[int, int, int, int]]:
    """Classic BPF: an operation, the steps to skip if true and if false, and an operand."""
    refuse = (_RETURN, 0, 0, _FAIL | errno.EPERM)
    # Another architecture's calls have other numbers, and would slip past the rest.
    yield from ((_LOAD, 0, 0, _ARCHITECTURE_AT), (_IF_EQUAL, 1, 0, _ARCHITECTURES[kernel.MACHINE]))
    yield from (refuse, (_LOAD, 0, 0, _NUMBER_AT), (_IF_AT_LEAST, 0, 1, _X32_CALLS), refuse)
    for name in (*_REFUSED, *MODE_CALLS, *_ONLY_ON_ITSELF):
        if (call := number(name)) is None:
            continue
        body = [(_RETURN, 0, 0, on_mode_change)] if name in MODE_CALLS else [refuse]
        if name in _ONLY_ON_ITSELF:
            body = []
            for at in range(_ONLY_ON_ITSELF[name]):
                body += [(_LOAD, 0, 0, _ARGUMENTS_AT + 8 * at), (_IF_EQUAL, 1, 0, 0), refuse]
            body.append((_RETURN, 0, 0, _ALLOW))
        yield (_IF_EQUAL, 0, len(body), call)
        yield from body
    yield (_RETURN, 0, 0, _ALLOW)
