"""The settings that every source has."""

import re
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    SecretStr,
    model_validator,
)

from toolcrib_worker import ProviderName, check_binding, check_host

MIB = 1024 * 1024

HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_HEADER_VALUE = re.compile(r"[ -~]*")

_AuthType = Literal["none", "bearer", "api_key", "basic", "client_credentials", "user", "oauth"]
_NEEDS: dict[_AuthType, tuple[str, ...]] = {
    "none": (),
    "bearer": ("token",),
    "api_key": ("key",),
    "basic": ("username",),
    "client_credentials": ("token_url", "client_id", "client_secret"),
    "user": ("provider",),
    "oauth": (),
}
_ALSO_TAKES = {
    "basic": ("password",),
    "client_credentials": ("scopes", "audience"),
    "oauth": ("client_id", "client_secret", "scopes"),
}


def check_url(text: str) -> str:
    """Raises `ValueError`. A URL is listed and logged, so it may hold no password."""
    import httpx2  # Every gateway imports this module, and only a worker has a URL to check.

    text = text.strip()
    try:
        parts = urlsplit(text)
        valid = parts.scheme in ("http", "https") and httpx2.URL(text).host and parts.port != 0
    except (httpx2.InvalidURL, ValueError):
        valid = False
    if not valid or not text.isprintable():
        raise ValueError("must be a URL that starts with http:// or https://")
    if "@" in parts.netloc:
        raise ValueError("must hold no user or password. Give them under `auth`")
    return text


def _file_or_url(text: str) -> str:
    if "://" in text:
        return check_url(text)
    if not text.startswith("/"):
        raise ValueError("must be a URL, or a file's absolute path")
    return text


def _header_name(text: str) -> str:
    if not HEADER_NAME.fullmatch(text):
        raise ValueError("must be a name without spaces, colons or brackets")
    return text


def _header_value(secret: SecretStr) -> SecretStr:
    text = secret.get_secret_value().strip()
    if not _HEADER_VALUE.fullmatch(text):
        raise ValueError("must be printable ASCII on one line")
    return SecretStr(text)


def as_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _folded(value: Any) -> Any:
    return value.strip().lower().replace("-", "_") if isinstance(value, str) else value


Url = Annotated[str, AfterValidator(check_url)]
FileOrUrl = Annotated[
    str, Field(max_length=4096, json_schema_extra={"x-path": "read"}), AfterValidator(_file_or_url)
]
Words = Annotated[list[Annotated[str, Field(max_length=512)]], BeforeValidator(as_list)]
_Hosts = Annotated[
    list[Annotated[str, AfterValidator(check_host)]],
    BeforeValidator(as_list),
    Field(max_length=100),
]
_HeaderName = Annotated[str, AfterValidator(_header_name)]
_HeaderValue = Annotated[SecretStr, AfterValidator(_header_value)]


class Auth(BaseModel):
    """How to sign in. Give the members of one type."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    type: Annotated[_AuthType, BeforeValidator(_folded)] | None = Field(
        None, description="By default, the type whose members are given."
    )
    token: _HeaderValue | None = Field(None, description="bearer: the token.")
    key: _HeaderValue | None = Field(None, description="api_key: the key.")
    name: _HeaderName | None = Field(
        None, description="api_key, user: the header, query parameter or cookie that carries it."
    )
    location: Annotated[Literal["header", "query", "cookie"], BeforeValidator(_folded)] | None = (
        Field(None, description="api_key, user: where `name` is. By default a header.")
    )
    username: str | None = Field(None, pattern="^[^:]*$", description="basic: the user.")
    password: SecretStr | None = Field(None, description="basic: the password.")
    token_url: Url | None = Field(None, description="client_credentials: the token endpoint.")
    client_id: str | None = Field(None, description="client_credentials, oauth: the client's id.")
    client_secret: SecretStr | None = Field(
        None, description="client_credentials, oauth: its secret."
    )
    scopes: Words | None = Field(
        None, description="client_credentials, oauth: the scopes to ask for."
    )
    audience: str | None = Field(None, description="client_credentials: the API to ask for.")
    provider: Annotated[str, ProviderName()] | None = Field(
        None, description="user: the provider whose token each caller has connected."
    )

    @model_validator(mode="after")
    def _is_of_one_type(self) -> Self:
        given = {name for name, value in self if value is not None} - {"type"}
        implied = [kind for kind, needs in _NEEDS.items() if not given.isdisjoint(needs)]
        kind = self.type = self.type or (implied[0] if implied else "none")
        if missing := [name for name in _NEEDS[kind] if name not in given]:
            raise ValueError(f"of the type {kind} needs `{missing[0]}`")
        placed = ("name", "location") if kind in ("api_key", "user") else ()
        if extra := given - {*_NEEDS[kind], *_ALSO_TAKES.get(kind, ()), *placed}:
            raise ValueError(f"of the type {kind} takes no `{min(extra)}`")
        return self

    @property
    def is_per_user(self) -> bool:
        return self.type in ("user", "oauth")

    @property
    def place(self) -> tuple[str, str] | None:
        """The location and the name of a secret that is not sent as `Authorization`."""
        if not (self.type == "api_key" or self.name or self.location):
            return None
        location = self.location or "header"
        return location, self.name or ("x-api-key" if location == "header" else "api_key")


class SourceSettings(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    auth: Auth = Field(
        default_factory=lambda: Auth.model_validate({}), json_schema_extra={"x-prominent": True}
    )
    headers: dict[_HeaderName, _HeaderValue] = Field(
        {},
        max_length=100,
        description="Sent with every request, and kept secret.",
        json_schema_extra={"x-variables": True},
    )
    query: dict[Annotated[str, Field(min_length=1, max_length=256)], SecretStr] = Field(
        {},
        max_length=100,
        description="Parameters that are added to every request's URL, and kept secret.",
        json_schema_extra={"x-variables": True},
    )
    include: Words = Field(
        [], max_length=1000, description="Only the operations that match. `*` is any text."
    )
    exclude: Words = Field([], max_length=1000, description="None of the operations that match.")
    bind: dict[str, Annotated[str, AfterValidator(check_binding)]] = Field(
        {},
        max_length=100,
        description="Parameters that come from the caller's identity, such as user.subject.",
    )
    network: _Hosts | None = Field(
        None,
        description="Hosts that it may reach beside its own, such as after a redirect. For a "
        "command, all that it may reach.",
    )
    read_only: bool = Field(False, description="Only the operations that change nothing.")
    timeout_seconds: float = Field(60, gt=0, le=3600, description="For one call to the upstream.")
    max_response_bytes: int = Field(MIB, ge=1024, le=10 * MIB, description="For one response.")

    @model_validator(mode="after")
    def _can_sign_in(self) -> Self:
        if self.auth.type == "oauth" and not getattr(self, "url", None):
            raise ValueError("`auth.type: oauth` is for an MCP server's `url`. Use `auth.provider`")
        return self

    @property
    def has_credentials(self) -> bool:
        return bool(self.auth.type != "none" or self.headers or self.query)
