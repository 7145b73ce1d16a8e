"""The toolkit's settings."""

import re
from typing import Any

from pydantic import Field, field_validator

from toolcrib_worker import ConfigError
from toolcrib_worker.toolkits.postgres._url import parse_url
from toolcrib_worker.toolkits.sql._settings import ServerAddress, SqlConfig

URL_SETTINGS = {
    "host": "host",
    "port": "port",
    "dbname": "database",
    "user": "username",
    "password": "password",
    "sslmode": "ssl_mode",
    "sslrootcert": "ssl_root_cert",
    "timezone": "timezone",
}
"""The keywords of a url that have a setting of their own."""

# PostgreSQL would read `+02` and `UTC+2` as POSIX does: two hours *west* of Greenwich.
_ZONE_NAME = re.compile(r"[A-Za-z_]+(/[A-Za-z0-9_+-]+)*")


class PostgresConfig(SqlConfig, ServerAddress):
    """Give host, database, username and password, or a url in their place."""

    port: int = Field(5432, ge=1, le=65535, description="The server's port.")

    @classmethod
    def from_url(cls, url: str, given: dict[str, Any]) -> dict[str, Any]:
        keywords, implied = parse_url(url), {}
        if user := given.get("username", keywords.get("user")):
            implied["database"] = user
        if "service" in keywords:  # The service file holds the rest.
            implied |= {"host": "", "database": "", "username": ""}
        if "port" in keywords:
            keywords["port"] = _one_port(keywords["port"])
        return implied | {name: keywords[k] for k, name in URL_SETTINGS.items() if keywords.get(k)}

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
