"""The settings that the SQL toolkits share."""

import re
from abc import abstractmethod
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AliasChoices,
    BaseModel,
    ConfigDict,
    Field,
    SecretStr,
    field_validator,
    model_validator,
)

from toolcrib_worker import OperatorOnly, check_binding, did_you_mean
from toolcrib_worker.toolkits.sql._placeholders import NAME

MIB = 1024 * 1024

MAX_RESULT_BYTES = 15 * MIB
"""Leaves room for the columns within the 16 MiB that one result may hold."""
MAX_STATEMENTS = 1000

_KEYWORDS = (
    *("from", "type", "default", "description", "title", "enum", "const", "format", "pattern"),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
    *("minLength", "maxLength", "items", "prefixItems", "minItems", "maxItems", "uniqueItems"),
    *("properties", "patternProperties", "additionalProperties", "minProperties", "maxProperties"),
)
"""JSON Schema ignores a keyword that it does not know, so a mistyped one would check nothing."""


class DeclaredTool(BaseModel):
    """Fixed SQL, offered as a tool."""

    model_config = ConfigDict(frozen=True)

    description: str = Field(description="What the model is told of the tool.")
    sql: str | Annotated[list[str], Field(min_length=1, max_length=MAX_STATEMENTS)] = Field(
        description="A statement with :name placeholders, or several to run as one transaction."
    )
    params: dict[str, dict[str, Any]] = Field(
        {}, max_length=100, description="Each parameter's JSON Schema. `from` binds it to the user."
    )
    side_effects: Literal["read", "write"] = "read"
    max_affected: int | None = Field(None, ge=0, description="Roll back if more rows change.")

    @property
    def writes(self) -> bool:
        return self.side_effects == "write"

    @field_validator("params")
    @classmethod
    def _check_params(cls, params: dict[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
        for name, schema in params.items():
            if not re.fullmatch(NAME, name):
                raise ValueError(f'cannot hold "{name}": use letters, digits and underscores')
            for key in schema:
                if key not in _KEYWORDS and (advice := did_you_mean(key, _KEYWORDS, cutoff=0.75)):
                    raise ValueError(f'gives "{name}" the unknown keyword "{key}".{advice}')
            if "from" in schema:
                check_binding(str(schema["from"]))
                if "default" in schema:
                    raise ValueError(f'gives "{name}" both from and a default; keep one')
        return params

    @model_validator(mode="after")
    def _check_limit(self) -> Self:
        if self.max_affected is not None and not self.writes:
            raise ValueError("has max_affected, which needs side_effects: write")
        return self


class SqlConfig(BaseModel):
    """List it first among a model's bases, so that its fields come after those that connect."""

    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True)

    read_only: bool = Field(False, description="Leave out the tools that write.")
    free_sql: bool = Field(True, description="Offer the db_ tools. Without them, only `tools`.")
    # A role's patterns go by a tool's name, so users may not choose one.
    tools: Annotated[dict[str, DeclaredTool], OperatorOnly] = Field(
        {}, max_length=1000, description="Tools made of fixed SQL, by name."
    )
    max_rows: int = Field(1000, ge=1, le=1_000_000, description="Rows in one result.")
    max_bytes: int = Field(
        8 * MIB, ge=1024, le=MAX_RESULT_BYTES, description="Bytes of rows in one result."
    )
    statement_timeout: float | None = Field(
        None,
        gt=0,
        le=86_400,
        description="Seconds that a statement may run, however long the caller would wait.",
    )
    pool_size: int = Field(10, ge=1, le=64, description="The most connections to hold.")
    idle_timeout: float = Field(
        60, gt=0, le=86_400, description="Seconds after which an unused connection closes."
    )

    @model_validator(mode="after")
    def _check_tools(self) -> Self:
        if not (self.free_sql or self.tools):
            raise ValueError("free_sql is off and tools is empty, which leaves no tool to call")
        return self


class ServerAddress(BaseModel):
    """Where a database server is, and who logs in to it."""

    host: str = Field(
        max_length=1024,
        validation_alias=AliasChoices("host", "hostname"),
        description="The server's name or address.",
    )
    port: int = Field(ge=1, le=65535, description="The server's port.")
    database: str = Field(
        max_length=1024,
        validation_alias=AliasChoices("database", "dbname"),
        description="The database's name.",
    )
    username: str = Field(
        max_length=1024,
        validation_alias=AliasChoices("username", "user"),
        description="The user to log in as.",
    )
    password: SecretStr = Field(description="The user's password.")
    ssl_mode: Literal["disable", "prefer", "require", "verify-ca", "verify-full"] = Field(
        "verify-full",
        validation_alias=AliasChoices("ssl_mode", "sslmode"),
        description="How to use TLS. Left unset, it is prefer for a server on this machine.",
    )
    ssl_root_cert: str | None = Field(
        None,
        max_length=MIB,
        validation_alias=AliasChoices("ssl_root_cert", "sslrootcert", "ca_cert"),
        description="The certificate, as PEM text, of the authority that signed the server's.",
        json_schema_extra={"x-path": "read"},
    )
    url: SecretStr | None = Field(
        None,
        validation_alias=AliasChoices("url", "dsn"),
        description="A connection string. A setting that is sent beside it wins.",
        json_schema_extra={"x-shorthand-for": ["host", "port", "database", "username", "password"]},
    )
    allow_functions: list[str] = Field(
        [],
        max_length=1000,
        description="Functions that a read may call although they cannot be shown only to read.",
    )
    timezone: str | None = Field(
        None,
        max_length=100,
        description="The zone that times are read and given in. Left unset, the database's own.",
    )

    @classmethod
    @abstractmethod
    def from_url(cls, url: str, given: dict[str, Any]) -> dict[str, Any]:
        """The settings that a url states or implies."""

    @model_validator(mode="before")
    @classmethod
    def _expand_url(cls, given: dict[str, Any]) -> dict[str, Any]:
        # A form sends null, or nothing but an empty string, for what was left blank.
        blank = {k for k, v in given.items() if v is None or (v == "" and k != "password")}
        given = {key: value for key, value in given.items() if key not in blank}
        if not isinstance(given.get("url"), str):
            return given
        if given.get("password") == "":
            del given["password"]
        return {"password": ""} | cls.from_url(given["url"], given) | given

    @field_validator("host", "database", "username", "password", "ssl_root_cert")
    @classmethod
    def _refuse_nul(cls, value: str | SecretStr) -> str | SecretStr:
        # A driver would take it for the end of the value.
        if "\0" in (value if isinstance(value, str) else value.get_secret_value()):
            raise ValueError("holds a NUL character")
        return value

    @field_validator("host")
    @classmethod
    def _tidy_hosts(cls, value: str) -> str:
        hosts = [host.strip().removeprefix("[").removesuffix("]") for host in value.split(",")]
        for host in hosts:
            if "://" in host or "=" in host or "@" in host[1:]:
                raise ValueError("looks like a connection string; give that as url")
            if host.count(":") == 1 and not host.startswith("/"):
                raise ValueError("holds a port; give that as port, as in host=localhost port=5433")
        return ",".join(hosts)

    @field_validator("ssl_mode", mode="before")
    @classmethod
    def _tidy_ssl_mode(cls, value: Any) -> Any:
        return value.strip().lower().replace("_", "-") if isinstance(value, str) else value
