"""The object that a plugin declares its tools on."""

import dataclasses
import inspect
import sys
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Never, ParamSpec, Protocol, TypeVar, Unpack, cast

import pydantic

from toolcrib import ToolDefinition, ToolkitDefinition
from toolcrib._formats import json_text
from toolcrib._protocol.models import SideEffects
from toolcrib._protocol.names import NAME_RULE, SCOPE_RULE, is_name, is_scope
from toolcrib_worker._sdk.errors import PluginError
from toolcrib_worker._sdk.settings import NoSettings, settings_schema
from toolcrib_worker._sdk.tool import Tool, ToolOptions, words

P = ParamSpec("P")
R = TypeVar("R")
R_co = TypeVar("R_co", covariant=True)
Lifespan = TypeVar("Lifespan", bound=Callable[..., Any])


class ToolFunction(Protocol[P, R_co]):
    """A function that was declared as a tool. It is still the same function."""

    spec: ToolDefinition
    preview: Callable[[Callable[..., Any]], Callable[..., Any]]
    """Declares a function that takes the same arguments, and says what the tool would do."""

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R_co: ...


class Toolkit:
    """Tools that share a configuration schema.

    Args:
        name: Starts its tools' paths, unless a configuration is given another name.
        config: A pydantic model of its settings. Make secrets `SecretStr`.
        alias: A second name that works wherever `name` does.
        version: By default the plugin's.
        operator_only: Nobody has it until the operator or an admin configures it.
        per_user: Give each caller of an operator's configuration a worker of their own.
        oauth: The providers that `ctx.auth.get_token` may be asked for, each with the scopes that
            the tools need. It implies `per_user`.
        calls: Patterns for the tools that `ctx.tools` may call, such as `postgres.db_query` or
            `crm.**`. The first segment is a configuration's name or its toolkit's.
    """

    def __init__(
        self,
        name: str,
        *,
        description: str = "",
        config: type[pydantic.BaseModel] | None = None,
        alias: str = "",
        category: str = "",
        tags: Iterable[str] = (),
        icon_svg: str = "",
        version: str = "",
        operator_only: bool = False,
        per_user: bool = False,
        oauth: Mapping[str, Iterable[str]] | None = None,
        calls: Iterable[str] = (),
    ) -> None:
        for word in (name, alias or name):
            if not is_name(word):
                raise PluginError(f'A toolkit cannot be called "{word}": {NAME_RULE}.')
        if config and not (isinstance(config, type) and issubclass(config, pydantic.BaseModel)):
            raise PluginError(f'Toolkit "{name}": `config` must be a pydantic model class.')
        self.name = name
        self._config = config or NoSettings
        self._operator_only = operator_only
        self._per_user = per_user
        self._oauth = _providers(name, oauth or {})
        self._tools: dict[str, Tool] = {}
        self._lifespan: Callable[..., Any] | None = None
        schema = settings_schema(self._config) | (
            {"x-operator-only": True} if operator_only else {}
        )
        self._definition = ToolkitDefinition(
            name=name,
            alias=alias,
            description=description,
            category=category,
            tags=words(tags),
            icon_svg=icon_svg,
            schema_json=json_text.dumps(schema),
            version=version,
            calls=words(calls),
        )

    @property
    def spec(self) -> ToolkitDefinition:
        """The toolkit's definition, with the tools that were declared so far."""
        return dataclasses.replace(self._definition, tools=[t.spec for t in self._tools.values()])

    def tool(
        self, *_unnamed: Never, side_effects: SideEffects, **options: Unpack[ToolOptions]
    ) -> Callable[[Callable[P, R]], ToolFunction[P, R]]:
        """Declare a function, a generator, or a class with `__call__`, as a tool.

        Args:
            side_effects: `none` computes from its arguments, `read` changes nothing, `write`
                changes stored data, `external` acts outside. Only the first two are ever retried.
        """
        # Taking `_unnamed` also makes a bare `@toolkit.tool` fail for its missing `side_effects`.
        if _unnamed:
            raise PluginError('Name each option: `@toolkit.tool(name="...", side_effects="...")`.')

        def declare(function: Callable[P, R]) -> ToolFunction[P, R]:
            # A hint may name a class that is local to the function that declares the tool.
            local_names = sys._getframe(1).f_locals
            tool = Tool(function, side_effects=side_effects, _local_names=local_names, **options)
            name = tool.spec.name
            if name in self._tools:
                raise PluginError(f'Toolkit "{self.name}" has two tools called "{name}".')
            tool.spec = dataclasses.replace(
                tool.spec, path=f"{self.name}.{name}", toolkit=self.name
            )
            self._tools[name] = tool
            declared = cast(ToolFunction[P, R], function)

            def preview(previewer: Callable[..., Any]) -> Callable[..., Any]:
                tool._set_preview(previewer, sys._getframe(1).f_locals)
                declared.spec = tool.spec
                return previewer

            if not inspect.ismethod(function):
                declared.spec, declared.preview = tool.spec, preview
            return declared

        return declare

    def lifespan(self, function: Lifespan) -> Lifespan:
        """Declare a generator that sets a configuration up, yields once, and tears it down.

        It may take a `SetupContext`. What it yields is `ctx.state` in every tool. If it raises
        before it yields, the settings are refused.
        """
        inner = inspect.unwrap(function)  # It may already be under `@asynccontextmanager`.
        if not (inspect.isasyncgenfunction(inner) or inspect.isgeneratorfunction(inner)):
            raise PluginError(f'Toolkit "{self.name}": a lifespan must `yield`, once.')
        if self._lifespan is not None:
            raise PluginError(f'Toolkit "{self.name}" has two lifespans. Merge them.')
        self._lifespan = function
        return function


def _providers(toolkit: str, oauth: Mapping[str, Iterable[str]]) -> dict[str, list[str]]:
    if not isinstance(oauth, Mapping) or not all(
        isinstance(scopes, Iterable) and not isinstance(scopes, str) for scopes in oauth.values()
    ):
        raise PluginError(f'Toolkit "{toolkit}": write `oauth={{"provider": ["scope"]}}`.')
    providers = {name: list(scopes) for name, scopes in oauth.items()}
    for name, scopes in providers.items():
        if not (isinstance(name, str) and is_name(name)):
            raise PluginError(f'A provider cannot be called "{name}": {NAME_RULE}.')
        for scope in scopes:
            if not (isinstance(scope, str) and is_scope(scope)):
                raise PluginError(f'Toolkit "{toolkit}": "{scope}" is not a scope: {SCOPE_RULE}.')
    return providers
