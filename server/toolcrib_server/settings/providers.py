"""`providers` in toolcrib.yaml: the services that users connect their accounts at."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from toolcrib._protocol.names import NAME_RULE, SCOPE_RULE, is_name, is_scope
from toolcrib_server.settings.urls import check_endpoint
from toolcrib_worker._settings.section import Section

_FLOW_PARAMETERS = frozenset(
    {"client_id", "client_secret", "code", "code_challenge", "code_challenge_method", "scope"}
    | {"code_verifier", "grant_type", "redirect_uri", "refresh_token", "response_type", "state"}
)
_OF_EVERY_KIND = frozenset({"kind", "toolkits", "configurations", "user_settings"})


def _name(text: str) -> str:
    if not is_name(text):
        raise ValueError(f"is not a name: {NAME_RULE}")
    return text


def _scope(text: str) -> str:
    if not is_scope(text):
        raise ValueError(f"is not a scope: {SCOPE_RULE}")
    return text


def _parameters(given: dict[str, str | bool]) -> dict[str, str]:
    if taken := given.keys() & _FLOW_PARAMETERS:
        raise ValueError(f'cannot set "{min(taken)}", which the gateway sets itself')
    return {name: str(v).lower() if isinstance(v, bool) else v for name, v in given.items()}


Name = Annotated[str, AfterValidator(_name)]
Scope = Annotated[str, AfterValidator(_scope)]
Endpoint = Annotated[str, AfterValidator(check_endpoint)]
Parameters = Annotated[dict[str, str | bool], AfterValidator(_parameters)]


class ProviderSettings(Section):
    kind: Literal["oauth", "api_key"] = "oauth"
    """`api_key` takes only `toolkits`, `configurations` and `user_settings`."""
    toolkits: list[Name] | None = None
    """If this or `configurations` is given, only what they list gets tokens."""
    configurations: list[Name] | None = None
    """The same, for the operator's configurations."""
    user_settings: list[Name] = []
    """Toolkits that get a user's token even with settings that the user chose."""

    client_id: str = ""
    """Required for `oauth`."""
    client_secret: str = Field(default="", repr=False)
    """Leave it out for a public client."""
    client_auth: Literal["basic", "post"] = "basic"
    """`post` sends the secret in the form."""
    authorize_url: Endpoint = ""
    """Required for `oauth`. Each URL is `https://`, or `http://` on loopback."""
    token_url: Endpoint = ""
    """Required for `oauth`. Redirects are not followed."""
    revoke_url: Endpoint = ""
    """An RFC 7009 endpoint. Without it, disconnecting only deletes the tokens."""
    scopes: list[Scope] = []
    """Asked for beside those that toolkits declare."""
    scope_parameter: Literal["scope", "user_scope"] = "scope"
    """What carries the scopes in the link. Slack takes a user's own in `user_scope`."""
    scope_separator: Literal[" ", ","] = " "
    """What joins the scopes in a request."""
    authorize_params: Parameters = {}
    """Further parameters of the link, such as `access_type: offline`."""
    token_params: Parameters = Field(default={}, repr=False)
    """Further parameters of a request for a token."""

    @model_validator(mode="after")
    def _fits_its_kind(self) -> Self:
        if self.kind == "oauth":
            for name in ("client_id", "authorize_url", "token_url"):
                if not getattr(self, name):
                    raise ValueError(f"needs `{name}`, or `kind: api_key`")
        elif unused := self.model_fields_set - _OF_EVERY_KIND:
            raise ValueError(f"is of the kind api_key, which takes no `{min(unused)}`")
        return self

    def admits(self, toolkit: str, operators_name: str = "") -> bool:
        """Whether a configuration may have tokens. Only a name that the operator gave counts."""
        if self.toolkits is None and self.configurations is None:
            return True
        toolkits = [*(self.toolkits or ()), *self.user_settings]
        return toolkit in toolkits or operators_name in (self.configurations or ())
