"""What a toolkit can say of a setting with `Annotated`. The gateway reads it from the schema."""

from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, GetCoreSchemaHandler, GetJsonSchemaHandler, Secret, SecretStr
from pydantic.json_schema import JsonSchemaValue
from pydantic_core import core_schema

from toolcrib._formats import bindings, json_text
from toolcrib._formats.shape import Shape

_SECRETS = (Secret, SecretStr)


class OperatorOnly:
    """`Annotated[T, OperatorOnly]` marks a setting that only the operator and admins may set.

    Use it for every setting that reaches the server's files or starts a program.
    """

    @classmethod
    def __get_pydantic_json_schema__(
        cls, schema: core_schema.CoreSchema, handler: GetJsonSchemaHandler
    ) -> JsonSchemaValue:
        return handler(schema) | {"x-operator-only": True}


@dataclass(frozen=True)
class ServerPath:
    """`Annotated[Path, ServerPath()]` marks a setting that names a file or folder on the server.

    Only the operator and admins may set it, and the sandbox then lets this one configuration's
    worker read it, or with `write=True` also change it.
    """

    write: bool = False

    def __get_pydantic_core_schema__(
        self, source: Any, handler: GetCoreSchemaHandler
    ) -> core_schema.CoreSchema:
        return core_schema.no_info_after_validator_function(_absolute, handler(source))

    def __get_pydantic_json_schema__(
        self, schema: core_schema.CoreSchema, handler: GetJsonSchemaHandler
    ) -> JsonSchemaValue:
        access = "write" if self.write else "read"
        return handler(schema) | {"x-operator-only": True, "x-path": access}


@dataclass(frozen=True)
class ProviderName:
    """`Annotated[str, ProviderName()]` marks a setting that names a provider in toolcrib.yaml.

    A configuration that sets it may ask `ctx.auth.get_token` for that provider, and gives each
    caller a worker of their own. It may be nested, or in a branch of a union. A default value
    declares nothing. The other settings say where the token goes, so the gateway accepts this one
    only from the operator and admins, unless the provider's `user_settings` lists the toolkit.
    """

    def __get_pydantic_json_schema__(
        self, schema: core_schema.CoreSchema, handler: GetJsonSchemaHandler
    ) -> JsonSchemaValue:
        return handler(schema) | {"x-provider": True}


@dataclass(frozen=True)
class NetworkHost:
    """`Annotated[str, NetworkHost()]` marks a setting that holds a URL, `HOST` or `HOST:PORT`.

    The worker then reaches only the hosts in such settings and those in the plugin's manifest.
    """

    def __get_pydantic_json_schema__(
        self, schema: core_schema.CoreSchema, handler: GetJsonSchemaHandler
    ) -> JsonSchemaValue:
        return handler(schema) | {"x-host": True}


def marks_hosts(schema_json: str) -> bool:
    return '"x-host"' in schema_json


def hosts_in(schema_json: str, settings: BaseModel) -> list[str]:
    """The values of the settings that are marked as hosts, defaults included."""
    values = Shape(json_text.loads(schema_json)).scalars(settings.model_dump(by_alias=True))
    hosts = (value for shape, value in values if value and shape.get("x-host"))
    return [str(each.get_secret_value() if isinstance(each, _SECRETS) else each) for each in hosts]


def _absolute(path: Any) -> Any:
    if path is not None and not str(path).startswith("/"):
        raise ValueError("must be an absolute path")
    return path


class From:
    """Marks a parameter that the gateway fills from the caller's identity, and no caller can set.

    As in `customer: Annotated[int, From("user.subject")]`.
    """

    def __init__(self, source: str) -> None:
        self._source = source

    def __get_pydantic_json_schema__(self, schema: Any, handler: Any) -> Any:
        return {**handler(schema), bindings.KEYWORD: self._source}
