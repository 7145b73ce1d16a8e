"""What a worker host is told, whether by the gateway that starts it or by its own command."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from toolcrib._process.tls import Tls
from toolcrib._protocol.errors import StartupError
from toolcrib_worker._sandbox.reach import check_host
from toolcrib_worker._settings.section import Section

HOST_TOKEN_VARIABLE = "TOOLCRIB_HOST_TOKEN"

_VARIABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_]*(=[^\0]*)?")


def _as_list(value: Any) -> Any:
    if isinstance(value, dict):
        return [f"{name}={item}" for name, item in value.items()]
    return [value] if isinstance(value, str) else value


def _variable(text: str) -> str:
    if not _VARIABLE.fullmatch(text):
        raise ValueError("must be NAME, or NAME=value")
    if text.upper().startswith("TOOLCRIB_"):
        raise ValueError("is Toolcrib's own, and cannot be granted")
    return text


Paths = Annotated[list[str], BeforeValidator(_as_list)]
Hosts = Annotated[
    list[Annotated[str, AfterValidator(check_host)]],
    BeforeValidator(_as_list),
    Field(max_length=1000),
]
Variables = Annotated[list[Annotated[str, AfterValidator(_variable)]], BeforeValidator(_as_list)]


class PluginSettings(Section):
    """One entry under `plugins:`."""

    path: str = ""
    """A one-file plugin to load."""
    name: str = ""
    """An installed plugin that the entry is about. Conflicts with `path`."""
    enabled: bool = True
    """False switches the plugin off."""
    max_calls: int | None = Field(default=None, ge=1, le=1024)
    """Calls that one worker runs at once; more queue. Left unset, 64 and a reserve of 16."""
    workers: int = Field(default=1, ge=1, le=64)
    """Workers that one configuration may have. More than one helps a CPU-bound toolkit."""
    memory_mib: int = Field(default=1024, ge=64)
    """Resident memory of a worker and all that it starts. Past it, the worker is killed."""
    processes: int = Field(default=128, ge=1)
    """Processes of a worker, counting itself. Past it, the worker is killed."""
    scratch_mib: int = Field(default=1024, ge=1)
    """What a worker may add to its scratch folder and its home. Past it, the worker is killed."""
    open_files: int = Field(default=1024, ge=64)
    """Descriptors that a worker may have open."""
    read: Paths = []
    """Files and folders that it may read, and run."""
    write: Paths = []
    """Files and folders that it may also change, and sockets that it may connect to."""
    network: Hosts | None = None
    """All the hosts that it may reach, and with `[]` none. Left unset, those that it declares."""
    env: Variables = Field(default=[], repr=False)
    """Variables to pass on, as NAME, or to set, as NAME=value."""
    python: str = ""
    """The interpreter of the virtual environment to run it from, or that environment's folder."""
    fork: bool = True
    """False starts a new interpreter for each worker."""

    @model_validator(mode="after")
    def _names_one_plugin(self) -> Self:
        if bool(self.path) == bool(self.name):
            raise ValueError("give either `path`, for a file, or `name`, for an installed plugin")
        return self

    def variables(self) -> dict[str, str]:
        """The granted variables that have a value."""
        entries = [entry.partition("=") for entry in self.env]
        return {
            name: value if given else os.environ[name]
            for name, given, value in entries
            if given or name in os.environ
        }


class PluginsFile(Section):
    """The keys of toolcrib.yaml that a worker host acts on."""

    plugins: list[PluginSettings] = []
    """Plugin files to load, and settings for installed plugins."""
    sandbox: Annotated[
        Literal["auto", "required", "off"], BeforeValidator(lambda v: str(v).lower())
    ] = "auto"
    """`required` refuses to start unless the system has the whole sandbox."""
    log_format: Annotated[Literal["text", "json"], BeforeValidator(lambda v: str(v).lower())] = (
        "text"
    )
    """`json` writes one object a line."""

    def anchor(self, folder: Path, plugin_files: Sequence[Path]) -> None:
        """Read relative paths from the file's folder, and add the plugins of the command line."""

        def absolute(path: str) -> str:
            return os.path.normpath(folder / Path(path).expanduser()) if path else ""

        for plugin in self.plugins:
            plugin.path = absolute(plugin.path)
            plugin.python = absolute(plugin.python)
            plugin.read = list(map(absolute, plugin.read))
            plugin.write = list(map(absolute, plugin.write))
        for file in plugin_files:
            if not file.is_file():
                raise StartupError(f"--plugin {file}: there is no such file.")
            self.plugins.insert(0, PluginSettings(path=str(file.absolute())))


class HostSettings(PluginsFile):
    gateways: list[str]
    """NAME:PORT or unix:PATH."""
    tls: Tls | None = None
    token: str = Field(repr=False)
    name: str = "local"
    homes: str
    """The folder for configurations' homes."""
    load_timeout: float = 30.0
    """Seconds that importing one plugin may take."""
    drain_seconds: float = 30.0
    """How long running calls may take after SIGTERM."""
    ready_file: str = ""
    """A file that exists while a gateway has the host attached."""
    watch: bool = False
    """Load a plugin again when its code changes."""
    private: list[str] = []
    """Paths that no plugin may ever be granted, such as the data directory."""
    owned_folder: str = ""
    """A folder to remove at the end, in case the gateway is killed before it can."""
