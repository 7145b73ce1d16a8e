"""`roles:` in toolcrib.yaml."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from toolcrib._formats.suggest import did_you_mean
from toolcrib._process.local import READER, WRITER
from toolcrib_server.settings.conditions import check_condition
from toolcrib_server.settings.patterns import check_path_pattern, check_pattern
from toolcrib_worker._settings.host import Hosts
from toolcrib_worker._settings.section import Section

_RATE = re.compile(r"([1-9][0-9]{0,8}) *(?:/|per) *(s|sec|second|m|min|minute|h|hour|d|day)")
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400}


def parse_rate(text: str) -> tuple[int, int]:
    """`600/minute` as calls and seconds. Raises `ValueError`."""
    if not (found := _RATE.fullmatch(text.strip().lower())):
        raise ValueError("must be a number of calls and a unit, such as 600/minute")
    return int(found[1]), _SECONDS[found[2][0]]


def _rate(text: str) -> str:
    parse_rate(text)
    return text


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _lower(value: Any) -> Any:
    return value.lower() if isinstance(value, str) else value


_AsList = BeforeValidator(_listed)
PathPatterns = Annotated[list[Annotated[str, AfterValidator(check_path_pattern)]], _AsList]


class RuleSettings(Section):
    tools: Annotated[PathPatterns, Field(min_length=1)]
    """Patterns of the tools that it is about."""
    when: Annotated[str, Field(max_length=4096), AfterValidator(check_condition)] = ""
    """CEL over `args`, `user` and `tool`. Without it, the rule matches every call."""
    then: Annotated[Literal["allow", "ask", "deny"], BeforeValidator(_lower)]
    """Run without approval, need approval even for a read, or refuse."""
    limit: Annotated[str, AfterValidator(_rate)] = ""
    """How often it allows each user, such as `3/day`. Past that, the next rule decides."""
    message: Annotated[str, Field(max_length=1000)] = ""
    """What the caller is told when it denies or asks."""
    name: Annotated[str, Field(max_length=100)] = ""
    """For the audit log. By default the role and the rule's place, as in `customer#2`."""

    @model_validator(mode="after")
    def _limits_an_allow(self) -> Self:
        if self.limit and self.then != "allow":
            raise ValueError("has a `limit`, which only goes with `then: allow`")
        return self


class RoleSettings(Section):
    allow: PathPatterns = []
    """Patterns of the tools that it may call."""
    deny: PathPatterns = []
    """Patterns of tools that it may not call. It wins over `allow`."""
    read_only: bool = False
    """Only tools whose side effects are `none` or `read`."""
    configure: Annotated[list[Annotated[str, AfterValidator(check_pattern)]], _AsList] = ["*"]
    """The toolkits that it may configure, of those whose tools it may call. A user's saved settings
    stop working when this right goes."""
    trusted: Annotated[list[str], _AsList] = []
    """Toolkits that it configures with an admin's rights, such as to name the server's files."""
    permissions: Annotated[list[str], _AsList] = []
    """Plain strings, or `*` for all. A tool with `permissions` needs every one that it names."""
    rate_limit: Annotated[str, AfterValidator(_rate)] = ""
    """Each user's tool calls in a `second`, `minute`, `hour` or `day`, such as `600/minute`."""
    hosts: Hosts = []
    """What its own configurations may reach beside public addresses."""
    public_hosts: bool = True
    """False limits its own configurations to `hosts`."""
    approval: Annotated[Literal["self", "other"], BeforeValidator(_lower)] = "other"
    """Who approves its destructive calls."""
    preapprove: PathPatterns = []
    """Patterns of destructive tools that need no approval."""
    approve: PathPatterns = []
    """Patterns of the tools whose requests by other users it may decide."""
    read_audit: bool = False
    """It may read every user's rows of the audit log."""
    rules: Annotated[list[RuleSettings], Field(max_length=1000)] = []
    """Decide by a call's arguments. The first that matches decides."""
    act_as: str = ""
    """The role of the end users that it may call for."""


_NEARBY = [
    *("127.0.0.0/8", "::1"),
    *("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "fc00::/7"),
]
"""Where a person's own database is: on their machine, their network, or a VPN."""
_EDITOR = RoleSettings(
    allow=["*"], configure=["postgres", "mysql", "sqlite"], trusted=["sqlite"], hosts=_NEARBY
)

BUILT_IN = {
    "admin": RoleSettings(allow=["*"], permissions=["*"], approval="self", approve=["*"]),
    "agent": RoleSettings(allow=["*"]),
    "readonly": RoleSettings(allow=["*"], read_only=True),
    READER: _EDITOR.model_copy(update={"read_only": True}),
    WRITER: _EDITOR.model_copy(update={"approval": "self"}),
}


def _limits_nothing(role: RoleSettings) -> bool:
    """Such an entry was meant for another role, whose users would go on unlimited."""
    has_other_use = bool(role.act_as or role.approve or role.read_audit) and not (
        role.deny or role.read_only or role.rules
    )
    given = role.model_fields_set
    return bool(given) and "allow" not in given and not has_other_use


def with_built_ins(given: dict[str, RoleSettings]) -> dict[str, RoleSettings]:
    """An entry for a built-in role changes only the keys that it has."""
    roles = dict(BUILT_IN)
    for name, role in given.items():
        base = BUILT_IN.get(name.lower())
        changes = {key: getattr(role, key) for key in role.model_fields_set}
        if base is None and _limits_nothing(role):
            hint = did_you_mean(name, BUILT_IN) or " Add `allow`."
            raise ValueError(
                f"{name} is a new role without `allow`, so its other keys do nothing.{hint}"
            )
        roles[name.lower()] = base.model_copy(update=changes) if base else role
    for name, role in roles.items():
        role.act_as = role.act_as.lower()
        if role.act_as and (role.act_as not in roles or role.act_as == "admin"):
            raise ValueError(f"{name}.act_as must name a role other than admin")
    return roles
