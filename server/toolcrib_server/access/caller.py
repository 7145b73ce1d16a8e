"""An authenticated user."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Role:
    name: str
    admin: bool = False


BUILT_IN_ROLES = {
    role.name: role for role in (Role("admin", admin=True), Role("agent"), Role("readonly"))
}


@dataclass(frozen=True, slots=True)
class Caller:
    id: str
    name: str
    role: Role
