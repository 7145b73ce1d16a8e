"""Checking settings for the toolkits that come with Toolcrib, without starting a worker."""

from collections.abc import Sequence
from importlib.metadata import entry_points
from typing import Any

from toolcrib import Problem, ToolkitDefinition
from toolcrib_worker._sdk.errors import ConfigError
from toolcrib_worker._sdk.settings import read_settings
from toolcrib_worker._sdk.toolkit import Toolkit


class BuiltInToolkits:
    """Other plugins are never imported, since their code runs only in a sandbox."""

    def __init__(self) -> None:
        plugins = list(entry_points(group="toolcrib.plugins"))
        ours = [each for each in plugins if each.module.startswith("toolcrib_worker.toolkits.")]
        self.are_all_installed = len(ours) == len(plugins)
        found = (value for each in ours for value in vars(each.load()).values())
        self._toolkits = {each.name: each for each in found if isinstance(each, Toolkit)}

    @property
    def definitions(self) -> list[ToolkitDefinition]:
        return [toolkit.spec for toolkit in self._toolkits.values()]

    def problems(self, toolkit: str, settings: dict[str, Any]) -> Sequence[Problem]:
        try:
            read_settings(self._toolkits[toolkit]._config, settings, trusted=True)
        except ConfigError as error:
            return error.problems
        return ()
