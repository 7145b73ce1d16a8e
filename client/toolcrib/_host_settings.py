"""What a worker host is told, whether by the gateway that starts it or by its own command."""

from typing import Self

from pydantic import BaseModel, Field, model_validator

from toolcrib._section import Section


class PluginSettings(Section):
    """One entry under `plugins:`."""

    path: str = ""
    """A one-file plugin to load."""
    name: str = ""
    """An installed plugin that the entry is about. Conflicts with `path`."""
    enabled: bool = True
    max_calls: int = Field(default=64, ge=1, le=1024)
    """Calls that one worker runs at once. Further calls queue in the gateway."""
    workers: int = Field(default=1, ge=1, le=64)
    """Workers that one configuration may have. More than one helps a CPU-bound toolkit."""

    @model_validator(mode="after")
    def _names_one_plugin(self) -> Self:
        if bool(self.path) == bool(self.name):
            raise ValueError("give either `path`, for a file, or `name`, for an installed plugin")
        return self


class HostSettings(BaseModel):
    gateway: str
    token: str = Field(repr=False)
    name: str = "local"
    plugins: list[PluginSettings] = []
    load_timeout: float = 30.0
    """Seconds that importing one plugin may take."""
