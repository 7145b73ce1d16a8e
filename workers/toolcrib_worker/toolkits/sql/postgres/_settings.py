"""The toolkit's settings."""

import re
from typing import Any, Literal

from pydantic import (
    AliasChoices,
    BaseModel,
    ConfigDict,
    Field,
    SecretStr,
    field_validator,
    model_validator,
)

from toolcrib_worker import ConfigError
from toolcrib_worker.toolkits.sql.postgres._url import parse_url

MIB = 1024 * 1024

MAX_RESULT_BYTES = 15 * MIB
"""Leaves room for the columns within the 16 MiB that one result may hold."""

URL_SETTINGS = {
    "host": "host",
    "port": "port",
    "dbname": "database",
    "user": "username",
    "password": "password",
    "sslmode": "ssl_mode",
    "sslrootcert": "ssl_root_cert",
}
"""The libpq keywords that have a setting of their own."""

# PostgreSQL would read `+02` and `UTC+2` as POSIX does: two hours *west* of Greenwich.
_ZONE_NAME = re.compile(r"[A-Za-z_]+(/[A-Za-z0-9_+-]+)*")


class PostgresConfig(BaseModel):
    """Give host, database, username and password, or a url in their place."""

    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True)

    host: str = Field(
        max_length=1024,
        validation_alias=AliasChoices("host", "hostname"),
        description="The server's name or address.",
    )
    port: int = Field(5432, ge=1, le=65535, description="The server's port.")
    database: str = Field(
        max_length=1024,
        validation_alias=AliasChoices("database", "dbname"),
        description="The database's name.",
    )
    username: str = Field(
        max_length=1024,
        validation_alias=AliasChoices("username", "user"),
        description="The role to log in as.",
    )
    password: SecretStr = Field(description="The role's password.")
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
        description="A connection string, in URI or keyword form. Separate settings override it.",
        json_schema_extra={"x-shorthand-for": ["host", "database", "username", "password"]},
    )
    read_only: bool = Field(False, description="Leave out the tools that write.")
    allow_functions: list[str] = Field(
        [],
        max_length=1000,
        description="Functions that a read may call although they cannot be shown only to read.",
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
    timezone: str | None = Field(
        None,
        max_length=100,
        description="The zone that times are read and given in. Left unset, the database's own.",
    )
    pool_size: int = Field(10, ge=1, le=64, description="The most connections to hold.")
    idle_timeout: float = Field(
        60, gt=0, le=86_400, description="Seconds after which an unused connection closes."
    )

    @model_validator(mode="before")
    @classmethod
    def _expand_url(cls, given: dict[str, Any]) -> dict[str, Any]:
        # A form sends null, or nothing but an empty string, for what was left blank.
        blank = {k for k, v in given.items() if v is None or (v == "" and k != "password")}
        given = {key: value for key, value in given.items() if key not in blank}
        if not isinstance(given.get("url"), str):
            return given
        keywords = parse_url(given["url"])
        implied = {"password": ""}
        if user := given.get("username", keywords.get("user")):
            implied["database"] = user
        if "service" in keywords:  # The service file holds the rest.
            implied |= {"host": "", "database": "", "username": ""}
        if "port" in keywords:
            keywords["port"] = _one_port(keywords["port"])
        if given.get("password") == "":
            del given["password"]
        stated = {name: keywords[key] for key, name in URL_SETTINGS.items() if keywords.get(key)}
        return implied | stated | given

    @field_validator("host", "database", "username", "password", "ssl_root_cert")
    @classmethod
    def _refuse_nul(cls, value: str | SecretStr) -> str | SecretStr:
        # libpq would take it for the end of the connection string.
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

    @field_validator("timezone")
    @classmethod
    def _check_zone(cls, value: str) -> str:
        if not _ZONE_NAME.fullmatch(value := value.strip()):
            raise ValueError("should be a zone's name, such as UTC or Europe/Paris")
        return value


def _one_port(ports: str) -> str:
    first, *others = set(ports.split(","))
    if others:
        raise ConfigError("The url's hosts have different ports. Give them one.", field="url")
    return first
