"""What a schema says, as far as tools need it.

graphql-core's own schema is all or nothing: one undefined type or bad default refuses the whole.
Here types refer to each other by name, so a fault costs only the fields that touch it.
"""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

Kind = Literal["SCALAR", "ENUM", "OBJECT", "INTERFACE", "UNION", "INPUT_OBJECT"]

_BUILT_IN = ("Boolean", "Float", "ID", "Int", "String")
_APPSYNC = (
    *("AWSDate", "AWSDateTime", "AWSEmail", "AWSIPAddress", "AWSJSON", "AWSPhone", "AWSTime"),
    *("AWSTimestamp", "AWSURL"),
)
"""Scalars that AppSync's schemas use and never declare."""

_NAME = re.compile(r"(?!__)[A-Za-z_]\w*", re.ASCII)


def is_name(text: str) -> bool:
    return _NAME.fullmatch(text) is not None


@dataclass
class Member:
    """A field, an argument, a field of an input type, or an enum's value."""

    name: str
    type: str = ""
    """As GraphQL writes it: `[User!]!`."""
    description: str = ""
    deprecation: str | None = None
    default: str | None = None
    """A GraphQL literal."""
    arguments: dict[str, "Member"] = field(default_factory=dict)

    @property
    def type_name(self) -> str:
        return self.type.strip("[]!")

    @property
    def required(self) -> bool:
        return self.type.endswith("!") and self.default is None

    @property
    def needs_arguments(self) -> bool:
        return any(argument.required for argument in self.arguments.values())


@dataclass
class Type:
    name: str
    kind: Kind
    description: str = ""
    members: dict[str, Member] = field(default_factory=dict)
    interfaces: list[str] = field(default_factory=list)
    options: list[str] = field(default_factory=list)
    """The types that a value of a union or an interface may have."""
    one_of: bool = False

    @property
    def is_leaf(self) -> bool:
        return self.kind in ("SCALAR", "ENUM")

    @property
    def is_composite(self) -> bool:
        return self.kind in ("OBJECT", "INTERFACE", "UNION")


class Schema:
    def __init__(self, types: Iterable[Type], query: str, mutation: str) -> None:
        self.types = {name: Type(name, "SCALAR") for name in (*_BUILT_IN, *_APPSYNC)}
        self.types |= {each.name: each for each in types if is_name(each.name)}
        # A server that has one type for both would run its mutations in a query too.
        roots = {"query": "" if query == mutation else query, "mutation": mutation}
        self.roots = {verb: self.types[name] for verb, name in roots.items() if name in self.types}
        implementers = defaultdict(list)
        for each in self.types.values():
            for interface in each.interfaces if each.kind == "OBJECT" else ():
                implementers[interface].append(each.name)
        for each in self.types.values():
            named = dict.fromkeys([*each.options, *implementers[each.name]])
            each.options = [name for name in named if name in self.types]
        self._root_types = {root.name for root in self.roots.values()}
        self._root_interfaces = {name for root in self.roots.values() for name in root.interfaces}

    def result_of(self, member: Member) -> Type | None:
        """None if the field's type is undefined, or is no type for a result."""
        found = self.types.get(member.type_name)
        return found if found and found.kind != "INPUT_OBJECT" else None

    def is_root_field(self, owner: Type, member: Member) -> bool:
        """Whether selecting it could run what is a tool of its own, and so evade that tool's rules.

        Many schemas lead back to their root, by a field or as one case of the interface `Node`.
        """
        if owner.name in self._root_interfaces:
            return member.type_name != "ID" or bool(member.arguments)
        return owner.name in self._root_types

    def selectable(self, owner: Type) -> list[Member]:
        return [
            member
            for member in owner.members.values()
            if is_name(member.name)
            and self.result_of(member)
            and not self.is_root_field(owner, member)
        ]
