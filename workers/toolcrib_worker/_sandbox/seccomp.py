"""The filter of system calls: those that are refused, and those that the worker host decides.

Refused are the calls with which a process could harm others of the same user, which Landlock does
not cover. Passed to the host are changes of a file's mode, which copying a file or unpacking a
package needs, and the calls that give a socket a peer.
"""

import ctypes
import errno
import socket
import struct
from collections.abc import Iterator

from toolcrib_worker._sandbox import kernel, landlock

_ARCHITECTURES = {"x86_64": 0xC000003E, "aarch64": 0xC00000B7}
_NUMBERS: dict[str, tuple[int, int | None]] = {
    "add_key": (248, 217),
    "chmod": (90, None),
    "chown": (92, None),
    "connect": (42, 203),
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
    "link": (86, None),
    "linkat": (265, 37),
    "listen": (50, 201),
    "lremovexattr": (198, 15),
    "lsetxattr": (189, 6),
    "prlimit64": (302, 261),
    "read": (0, 63),
    "readv": (19, 65),
    "recvfrom": (45, 207),
    "recvmmsg": (299, 243),
    "recvmsg": (47, 212),
    "removexattr": (197, 14),
    "removexattrat": (466, 466),
    "rename": (82, None),
    "renameat": (264, 38),
    "renameat2": (316, 276),
    "request_key": (249, 218),
    "sched_setaffinity": (203, 122),
    "sched_setattr": (314, 274),
    "sched_setparam": (142, 118),
    "sched_setscheduler": (144, 119),
    "seccomp": (317, 277),
    "sendmmsg": (307, 269),
    "sendmsg": (46, 211),
    "sendto": (44, 206),
    "setpriority": (141, 140),
    "setsockopt": (54, 208),
    "setxattr": (188, 5),
    "setxattrat": (463, 463),
    "socket": (41, 198),
    "socketpair": (53, 199),
    "truncate": (76, 45),
    "write": (1, 64),
    "writev": (20, 66),
}
"""On x86_64, and on aarch64."""

MODE_CALLS = ("chmod", "fchmod", "fchmodat", "fchmodat2")
MOVE_CALLS = ("link", "linkat", "rename", "renameat", "renameat2")
SEND_CALLS = ("write", "writev", "sendto", "sendmsg", "sendmmsg")
RECEIVE_CALLS = ("read", "readv", "recvfrom", "recvmsg", "recvmmsg")
FLAGS_AT = {"sendto": 3, "sendmsg": 2, "sendmmsg": 3, "recvfrom": 3, "recvmsg": 2, "recvmmsg": 3}
"""Which argument holds a call's flags."""

_REFUSED = (
    *("chown", "fchown", "fchownat", "lchown", "truncate"),
    # io_uring would connect, and set extended attributes.
    *("io_uring_setup", "add_key", "keyctl", "request_key", "ioprio_set"),
)
_ONLY_ON_ITSELF = {
    "prlimit64": 1,
    "setpriority": 2,
    **{name: 1 for name in _NUMBERS if name.startswith("sched_")},
}
"""How many leading arguments must be zero for the call to be about the caller."""

_FAST_OPEN = 0x20000000
"""With this flag, sending connects."""

_REFUSED_OPTIONS = {0: (4,), 6: (30,), 41: (6, 57)}
"""By level: source routes, which go by way of another address, and TCP_FASTOPEN_CONNECT."""

_LOAD, _AND, _RETURN = 0x20, 0x54, 0x06
_IF_EQUAL, _IF_AT_LEAST, _IF_ANY_BIT = 0x15, 0x35, 0x45
_NUMBER_AT, _ARCHITECTURE_AT, _ARGUMENTS_AT = 0, 4, 16
_X32_CALLS = 0x40000000
_SET_MODE_FILTER, _NEW_LISTENER, _WAIT_KILLABLE = 1, 8, 32

Step = tuple[int, int, int, int]
"""Classic BPF: an operation, the steps to skip if true and if false, and an operand."""

_ALLOW: Step = (_RETURN, 0, 0, 0x7FFF0000)
_ASK_HOST: Step = (_RETURN, 0, 0, 0x7FC00000)
_REFUSE: Step = (_RETURN, 0, 0, 0x00050000 | errno.EPERM)
_UNSUPPORTED: Step = (_RETURN, 0, 0, 0x00050000 | errno.ENOTSUP)


def available() -> bool:
    try:
        supported = kernel.LINUX and kernel.MACHINE in _ARCHITECTURES
        return supported and kernel.prctl(kernel.Option.GET_SECCOMP) >= 0
    except OSError:
        return False


def number(name: str) -> int | None:
    return _NUMBERS[name][kernel.MACHINE == "aarch64"]


def name_of(call: int) -> str:
    return next(name for name in _NUMBERS if number(name) == call)


def datagram_descriptors(open_files: int) -> range:
    """Where the host puts UDP sockets. Only on these does reading or writing go to the host.

    They stay below 1,024, past which `select` fails.
    """
    end = min(open_files, 1024)
    return range(end - end // 8, end)


def install_supervised(open_files: int) -> int:
    """Filter the calling thread. Returns the descriptor on which calls wait for the host."""
    program = list(_program(_supervised(datagram_descriptors(open_files))))
    try:
        # So that a signal does not make a call begin again after the host has carried it out.
        return _install(program, _NEW_LISTENER | _WAIT_KILLABLE)
    except OSError:  # The flag needs Linux 5.19.
        return _install(program, _NEW_LISTENER)


def install_unsupervised() -> None:
    """Where no host can be asked, modes cannot be changed and the network stays open."""
    _install(list(_program({name: [_REFUSE] for name in MODE_CALLS})), 0)


def _install(program: list[Step], flags: int) -> int:
    code = ctypes.create_string_buffer(b"".join(struct.pack("=HBBI", *step) for step in program))
    header = struct.pack("HP", len(program), ctypes.addressof(code))
    return kernel.syscall(number("seccomp") or 0, _SET_MODE_FILTER, flags, header)


def _program(more: dict[str, list[Step]]) -> Iterator[Step]:
    # Another architecture's calls have other numbers, and would slip past the rest.
    yield from ((_LOAD, 0, 0, _ARCHITECTURE_AT), (_IF_EQUAL, 1, 0, _ARCHITECTURES[kernel.MACHINE]))
    yield from (_REFUSE, (_LOAD, 0, 0, _NUMBER_AT), (_IF_AT_LEAST, 0, 1, _X32_CALLS), _REFUSE)
    bodies = more | {name: [_REFUSE] for name in _REFUSED}
    # An access control list is an extended attribute. At this error, `cp` falls back on the mode.
    bodies |= {name: [_UNSUPPORTED] for name in _NUMBERS if "xattr" in name}
    for name, count in _ONLY_ON_ITSELF.items():
        zeros = ([_argument(at), (_IF_EQUAL, 1, 0, 0), _REFUSE] for at in range(count))
        bodies[name] = [*(step for steps in zeros for step in steps), _ALLOW]
    for name, body in bodies.items():
        if (call := number(name)) is not None:
            yield from _if_equal(call, body)
    yield _ALLOW


def _supervised(datagrams: range) -> dict[str, list[Step]]:
    on_datagrams = [
        *(
            _argument(0),
            (_IF_AT_LEAST, 0, 2, datagrams.start),
            (_IF_AT_LEAST, 1, 0, datagrams.stop),
        ),
        *(_ASK_HOST, _ALLOW),
    ]
    bodies = dict.fromkeys((*SEND_CALLS, *RECEIVE_CALLS), on_datagrams)
    for name in ("sendto", "sendmsg", "sendmmsg"):
        flags = [_argument(FLAGS_AT[name]), (_IF_ANY_BIT, 0, 1, _FAST_OPEN), _REFUSE]
        bodies[name] = flags + on_datagrams
    bodies |= {name: [_ASK_HOST] for name in (*MODE_CALLS, "connect", "listen")}
    if landlock.version() < landlock.MOVES_SINCE:
        bodies |= {name: [_ASK_HOST] for name in MOVE_CALLS}
    # The C library asks the kernel for this machine's addresses by netlink, which reaches no more.
    routing = [_argument(2), *_if_equal(socket.NETLINK_ROUTE, [_ALLOW]), _REFUSE]
    bodies["socket"] = [_argument(0), *_if_equal(socket.AF_NETLINK, routing), _ASK_HOST]
    # A datagram socket can send to any other, even if it is one of a pair.
    pair = [_argument(1), (_AND, 0, 0, 0xF), *_if_equal(socket.SOCK_STREAM, [_ALLOW])]
    pair += [*_if_equal(socket.SOCK_SEQPACKET, [_ALLOW]), _REFUSE]
    bodies["socketpair"] = [_argument(0), *_if_equal(socket.AF_UNIX, pair), _REFUSE]
    bodies["setsockopt"] = [_argument(1)]
    for level, options in _REFUSED_OPTIONS.items():
        refusals = [step for option in options for step in _if_equal(option, [_REFUSE])]
        bodies["setsockopt"] += _if_equal(level, [_argument(2), *refusals, _ALLOW])
    bodies["setsockopt"].append(_ALLOW)
    return bodies


def _argument(index: int) -> Step:
    """Loads its low 32 bits."""
    return _LOAD, 0, 0, _ARGUMENTS_AT + 8 * index


def _if_equal(value: int, body: list[Step]) -> list[Step]:
    return [(_IF_EQUAL, 0, len(body), value), *body]
