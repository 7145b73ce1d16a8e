"""Putting toolcrib.yaml and the command line together."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from pydantic import ValidationError

from toolcrib._host_settings import PluginSettings
from toolcrib._problems import problems_of
from toolcrib._schema import summarise
from toolcrib_server.errors import StartupError
from toolcrib_server.settings.document import Document, read_document
from toolcrib_server.settings.model import Settings

DEFAULT_FILE = Path("toolcrib.yaml")


def load_settings(
    file: Path | None, flags: Mapping[str, object], plugin_files: Sequence[Path] = ()
) -> tuple[Settings, Document]:
    """The settings, and the file that they came from. Flags that are not None win over it."""
    path = (file or DEFAULT_FILE).absolute()
    document = read_document(path) if file or path.exists() else Document(path)
    if not isinstance(document.value, dict | None):
        raise StartupError(f"{document.place('')}: it must hold `key: value` lines.")
    try:
        settings = Settings.model_validate(document.value or {})
    except ValidationError as error:
        lines = [f"{document.place(p.field)}: {summarise([p])}" for p in problems_of(error)]
        raise StartupError("\n".join(lines)) from None
    for name, value in flags.items():
        if value is not None:
            try:
                setattr(settings, name, getattr(Settings.model_validate({name: value}), name))
            except ValidationError as error:
                raise StartupError(f"--{summarise(problems_of(error))}") from None
    for plugin in settings.plugins:
        if plugin.path:
            plugin.path = str(path.parent / Path(plugin.path).expanduser())
    for plugin_file in plugin_files:
        if not plugin_file.is_file():
            raise StartupError(f"--plugin {plugin_file}: there is no such file.")
        settings.plugins.insert(0, PluginSettings(path=str(plugin_file.absolute())))
    return settings, document
