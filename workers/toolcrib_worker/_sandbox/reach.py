"""Lists of hosts, and whether they allow an address. The worker host and the SDK decide alike."""

import ipaddress
import json
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

Address = ipaddress.IPv4Address | ipaddress.IPv6Address
Range = ipaddress.IPv4Network | ipaddress.IPv6Network

REFUSED = "The sandbox refused a connection to"
ENTRY = "<entry>"
"""In a remedy, stands for the entry that would allow what was refused."""

_NAME = re.compile(r"[a-z0-9_.-]+")
"""A resolver may stop reading at a NUL or a space, so no other name counts as a listed one."""

_ENTRY = re.compile(
    r"(\*|(\*\.)?[a-z0-9_]([a-z0-9_.-]*[a-z0-9])?|\[[0-9a-f:.]+\])(:(?P<port>[0-9]{1,5}))?"
)
_TRANSLATED = ipaddress.ip_network("64:ff9b::/96")
_GLOBAL_UNICAST = ipaddress.ip_network("2000::/3")
_TUNNELS = tuple(map(ipaddress.ip_network, ("2001::/23", "2002::/16")))
_SPECIAL = tuple(map(ipaddress.ip_network, ("192.0.0.0/24", "168.63.129.16/32")))
"""Some Python releases take the first for public. The second is a cloud's own service address."""


def check_host(text: str) -> str:
    """An entry of a list of hosts, in lower case. Raises `ValueError`."""
    entry = text.strip().lower()
    if found := _ENTRY.fullmatch(entry):
        if found["port"] and not 0 < int(found["port"]) < 65_536:
            raise ValueError("must have a port from 1 to 65535")
    else:
        try:
            ipaddress.ip_network(entry, strict=False)
        except ValueError:
            raise ValueError(
                "must be a name, *.domain or an address, with or without :PORT, or a range like "
                "10.0.0.0/8"
            ) from None
    return entry


@dataclass(frozen=True)
class HostList:
    """One limit on where a process connects. An address must pass every list that applies."""

    hosts: Sequence[str]
    remedy: str
    """Why the list applies, and how to add `ENTRY` to it."""
    public: bool = False
    """It also allows every public address."""
    any_name: bool = False
    """Names that it does not list may be looked up, since their addresses may be listed."""

    @classmethod
    def of_role(cls, hosts: Sequence[str], *, public: bool, otherwise: str = "") -> "HostList":
        why = (
            "loopback, private or link-local addresses" if public else "hosts that it does not list"
        )
        remedy = (
            f"Your role may not connect to {why}. The operator can add {ENTRY} to the role's "
            f"`hosts` in toolcrib.yaml{otherwise}."
        )
        has_addresses = any(not isinstance(_parse(entry)[0], str) for entry in hosts)
        return cls(hosts, remedy, public, has_addresses)

    @property
    def is_open(self) -> bool:
        return ("*", None) in self._rules

    def allows(self, names: Collection[str], address: str, port: int) -> bool:
        """Whether an address may be connected to. `names` are those that resolve to it."""
        return self.lists(names, address, port) or (self.public and _is_public(plain(address)))

    def lists(self, names: Collection[str], address: str, port: int) -> bool:
        number = plain(address)
        return any(
            _covers(host, names) if isinstance(host, str) else number in host
            for host, only in self._rules
            if only in (None, port)
        )

    def is_within(self, other: "HostList") -> bool:
        def is_covered(host: str | Range, port: int | None) -> bool:
            outer = [each for each, only in other._rules if only in (None, port)]
            if isinstance(host, str):
                return any(
                    _covers(each, [host]) or each == host for each in outer if isinstance(each, str)
                )
            return any(
                host[0] in each and host[-1] in each for each in outer if not isinstance(each, str)
            )

        return not self.public and all(is_covered(*rule) for rule in self._rules)

    def allows_look_up(self, names: Collection[str]) -> bool:
        """A query carries its name to whoever runs that domain, so it is a way to send data."""
        listed = (_covers(host, names) for host, _ in self._rules if isinstance(host, str))
        return self.public or self.any_name or any(listed)

    def names_for(self, port: int) -> list[str]:
        """The names without a wildcard that it allows on a port."""
        hosts = (host for host, only in self._rules if only in (None, port))
        return [host for host in hosts if isinstance(host, str) and "*" not in host]

    def refusal(self, entry: str, by_name: str = "") -> str:
        remedy = self.remedy.replace(ENTRY, json.dumps(by_name or entry))
        return f"{REFUSED} {f'{by_name} ({entry})' if by_name else entry}. {remedy}"

    @cached_property
    def _rules(self) -> list[tuple[str | Range, int | None]]:
        return list(map(_parse, self.hosts))


def entry_for(host: str, port: int | str | None) -> str:
    """A name or an address, and a port, as a list has them."""
    if not port:
        return host
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def describe(lists: Sequence[HostList]) -> list[str]:
    """The most that a process may reach, for people: the latest list, or one that is within it."""
    if not (closed := [each for each in lists if not each.is_open]):
        return ["*"]
    shown = next(each for each in closed if each is closed[-1] or each.is_within(closed[-1]))
    return [*(["public"] if shown.public else []), *shown.hosts]


def plain(text: str) -> Address:
    """An IPv6 address that only carries an IPv4 one is judged as that."""
    address = ipaddress.ip_address(text.partition("%")[0])
    if isinstance(address, ipaddress.IPv6Address) and (
        address.ipv4_mapped or address in _TRANSLATED
    ):
        return ipaddress.IPv4Address(int(address) & 0xFFFFFFFF)
    return address


def _parse(entry: str) -> tuple[str | Range, int | None]:
    host, colon, port = entry.lower().rpartition(":")
    has_port = colon and port.isdecimal() and (":" not in host or host.startswith("["))
    host, only = (host.strip("[]"), int(port)) if has_port else (entry.lower().strip("[]"), None)
    try:
        return ipaddress.ip_network(host if "/" in host else plain(host), strict=False), only
    except ValueError:
        return host.rstrip("."), only


def _covers(rule: str, names: Iterable[str]) -> bool:
    tidy = filter(_NAME.fullmatch, (name.lower().rstrip(".") for name in names))
    below = rule[1:] if rule.startswith("*.") else ()
    return rule == "*" or any(name == rule or name.endswith(below) for name in tidy)


def _is_public(address: Address) -> bool:
    if address.version == 6 and address not in _GLOBAL_UNICAST:
        return False
    special = any(address in network for network in (*_TUNNELS, *_SPECIAL))
    return address.is_global and not address.is_multicast and not special
