"""An authenticated user, and what their role allows."""

from dataclasses import dataclass

from toolcrib import PermissionDeniedError, ToolDefinition, ToolkitDefinition
from toolcrib_server.settings.patterns import Patterns
from toolcrib_server.settings.roles import RoleSettings, parse_rate


class Role:
    def __init__(self, name: str, settings: RoleSettings) -> None:
        self.name = name
        self.admin = name == "admin"
        self.settings = settings
        self.rate = parse_rate(settings.rate_limit) if settings.rate_limit else None
        self.preapprove = Patterns(settings.preapprove)
        self.approve = Patterns(settings.approve)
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
        if self.settings.read_only and not tool.read_only:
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

    def may_configure(self, toolkit: ToolkitDefinition) -> bool:
        names = names_of(toolkit)
        return self.may_use(*names) and any(map(self._configure.match, names))


def names_of(toolkit: ToolkitDefinition) -> tuple[str, ...]:
    return (toolkit.name, toolkit.alias) if toolkit.alias else (toolkit.name,)


@dataclass(frozen=True, slots=True)
class Caller:
    id: str
    name: str
    role: Role
    actor: str = ""
    """The backend that acts for them, if one does."""


def require_admin(caller: Caller, doing: str) -> None:
    if not caller.role.admin:
        raise PermissionDeniedError(
            f'Only an admin may {doing}, and your role is "{caller.role.name}".'
        )
