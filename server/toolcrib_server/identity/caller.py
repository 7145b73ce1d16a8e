"""An authenticated user, and what their role allows."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from toolcrib import PermissionDeniedError, ToolDefinition, ToolkitDefinition
from toolcrib_server.settings.patterns import Patterns
from toolcrib_server.settings.roles import RoleSettings, RuleSettings, parse_rate


class Rule:
    def __init__(self, name: str, settings: RuleSettings) -> None:
        self.name = settings.name or name
        self.settings = settings
        self.limit = parse_rate(settings.limit) if settings.limit else None
        self.counter = settings.name or f"{' '.join(settings.tools)} {settings.when}"
        """What its uses are counted under. Moving the rule, or changing its limit, keeps them."""
        self._tools = Patterns(settings.tools)

    def is_about(self, tool: str, granted_as: str, *other_names: str) -> bool:
        """As with a role's patterns, a name that the caller picked can restrict but never allow."""
        if self.settings.then == "allow":
            return self._tools.match(f"{granted_as}.{tool}")
        return any(self._tools.cover(f"{name}.{tool}") for name in (granted_as, *other_names))


class Role:
    def __init__(self, name: str, settings: RoleSettings) -> None:
        self.name = name
        self.admin = name == "admin"
        self.apply(settings)

    def apply(self, settings: RoleSettings) -> None:
        """In place, so that open streams go on, under the new settings."""
        name = self.name
        self.settings = settings
        self.rate = parse_rate(settings.rate_limit) if settings.rate_limit else None
        self.reads_audit = self.admin or settings.read_audit
        self.preapprove = Patterns(settings.preapprove)
        self.approve = Patterns(settings.approve)
        self.rules = [Rule(f"{name}#{n}", rule) for n, rule in enumerate(settings.rules, 1)]
        self._allow = Patterns(settings.allow)
        self._deny = Patterns(settings.deny)
        self._configure = Patterns(settings.configure)
        self._permissions = frozenset(settings.permissions)

    def objection(self, tool: ToolDefinition, granted_as: str, *other_names: str) -> str:
        """Why the role may not call a tool, if it may not.

        `granted_as` is the first segment that `allow` sees: one that the caller could not pick.
        `deny` also sees the others.
        """
        if not (self._allow.everything or self._allow.match(f"{granted_as}.{tool.name}")):
            return "does not allow it"
        if self._deny and any(
            self._deny.cover(f"{n}.{tool.name}") for n in (granted_as, *other_names)
        ):
            return "denies it"
        if self.settings.read_only and not (tool.read_only or tool.composite):
            return "may only read"
        if tool.permissions and "*" not in self._permissions:
            for needed in tool.permissions:
                if needed not in self._permissions:
                    return f'lacks the permission "{needed}"'
        return ""

    def may_use(self, granted_as: str, *other_names: str) -> bool:
        """Whether it could have tools under this name, for when they are not known."""
        denied = any(map(self._deny.cover_all_of, (granted_as, *other_names)))
        return self._allow.reach_into(granted_as) and not denied

    def is_trusted_with(self, toolkit: str) -> bool:
        return self.admin or toolkit in self.settings.trusted

    def may_configure(self, toolkit: ToolkitDefinition) -> bool:
        if is_operator_only(toolkit) and not self.is_trusted_with(toolkit.name):
            return False
        names = names_of(toolkit)
        return self.may_use(*names) and any(map(self._configure.match, names))


NO_ROLE = Role("", RoleSettings())
"""For a row of the audit log about a user who made no request."""


def is_operator_only(toolkit: ToolkitDefinition) -> bool:
    return bool(toolkit.schema.get("x-operator-only"))


def names_of(toolkit: ToolkitDefinition) -> tuple[str, ...]:
    return (toolkit.name, toolkit.alias) if toolkit.alias else (toolkit.name,)


@dataclass(frozen=True, slots=True)
class Caller:
    id: str
    name: str
    role: Role
    actor: str = ""
    """The backend that acts for them, if one does."""
    subject: str = ""
    """Their id at that backend, or at the identity provider."""
    claims: Mapping[str, Any] = field(default_factory=dict, compare=False, repr=False)

    @property
    def facts(self) -> dict[str, Any]:
        """What rules and bound parameters know as `user`."""
        known = {"name": self.name, "role": self.role.name, "claims": self.claims}
        return known | {"subject": self.subject} if self.subject else known


def require_admin(caller: Caller, doing: str) -> None:
    if not caller.role.admin:
        raise PermissionDeniedError(
            f'Only an admin may {doing}, and your role is "{caller.role.name}".'
        )


def claim(claims: Mapping[str, Any], name: str) -> Any:
    """A token's claim, by its name or its dotted path. A name may have dots, as a URL does."""
    if (value := claims.get(name)) is None:
        value = claims
        for step in name.split("."):
            value = value.get(step) if isinstance(value, Mapping) else None
    return value
