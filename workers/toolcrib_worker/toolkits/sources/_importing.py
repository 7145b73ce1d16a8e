"""Gathering a source's tools, so that one bad operation costs only itself."""

import contextlib
from collections.abc import Iterator
from typing import Any

from toolcrib_worker import (
    ConfigError,
    PluginError,
    SetupContext,
    Tool,
    did_you_mean,
    follow_ref,
    from_json,
    to_json,
)
from toolcrib_worker._formats import BINDING_KEYWORD, subschemas
from toolcrib_worker.toolkits.sources._names import Filter

MAX_REPORTED = 20


class Unimportable(Exception):
    """Why an operation cannot become a tool."""


class Import:
    def __init__(self, setup: SetupContext[Any]) -> None:
        self.filter = Filter(setup.config)
        self.tools: list[Tool] = []
        self._setup = setup
        self._skipped: list[str] = []
        self._parameters: set[str] = set()

    @contextlib.contextmanager
    def operation(self, label: str) -> Iterator[None]:
        """If the block fails, the operation is skipped and reported."""
        try:
            yield
        except (Unimportable, PluginError) as error:
            self._skip(label, str(error))
        except (AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
            # A document can be malformed in more ways than any importer can name.
            self._skip(label, f"its description is malformed ({type(error).__name__}: {error})")

    def bound(self, schema: Any) -> Any:
        """An input schema, marked with what the setting `bind` says. Raises `Unimportable`."""
        bind = self._setup.config.bind
        if not isinstance(schema, dict) or not (bind or BINDING_KEYWORD in to_json(schema)):
            return schema
        schema = from_json(to_json(schema))
        for node in subschemas(schema):
            # An upstream may not help itself to what is known of a user.
            node.pop(BINDING_KEYWORD, None)
            names = node.get("properties", ())
            self._parameters.update(names)
            if node is not schema and (inner := bind.keys() & set(names)):
                raise Unimportable(f'"{min(inner)}" cannot be bound, inside an argument')
        properties = schema.get("properties", {})
        for name in bind.keys() & set(properties):
            own = properties[name] if isinstance(properties[name], dict) else {}
            # The gateway reads the type here, to make a number of an id.
            referred = follow_ref(schema, own.get("$ref"))
            kind = {"type": referred["type"]} if "type" in (referred or ()) else {}
            properties[name] = kind | own | {BINDING_KEYWORD: bind[name]}
        return schema

    def finish(self, *, completed_by: str = "", fixed: bool = True) -> None:
        """Offer the tools, and tell whoever configures what was left out. Raises `ConfigError`."""
        setup, unmatched = self._setup, self.filter.unmatched(fixed=fixed)
        if self._parameters and (unknown := setup.config.bind.keys() - self._parameters):
            name = min(unknown)
            advice = did_you_mean(name, sorted(self._parameters)) or " Correct it, or remove it."
            raise ConfigError(f'No tool has the parameter "{name}".{advice}', field="bind")
        setup.set_tools(self.tools, completed_by=completed_by)
        for line in self._skipped[:MAX_REPORTED]:
            setup.warn(line)
        for line in self._skipped[MAX_REPORTED:]:
            setup.logger.warning("%s", line)
        if (more := len(self._skipped) - MAX_REPORTED) > 0:
            setup.warn(f"Skipped {more:,} more. The gateway's log names them.")
        for pattern in unmatched[:MAX_REPORTED]:
            setup.warn(f'The pattern "{pattern}" matches no operation.')

    def _skip(self, label: str, reason: str) -> None:
        self._skipped.append(f"Skipped {label[:200]}: {reason[:500].removesuffix('.')}.")
