"""A packaged plugin's manifest: what is known of it before any of its code runs."""

import tomllib
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, ValidationError

from toolcrib._formats.schema import summarise
from toolcrib._protocol.names import NAME_RULE, is_name
from toolcrib_worker._sdk.errors import PluginError
from toolcrib_worker._settings.host import Hosts
from toolcrib_worker._settings.problems import problems_of
from toolcrib_worker._settings.section import Section

MANIFEST_FILE = "toolcrib-plugin.toml"
API_VERSION = 1
DEFAULT_ORDER = 5000

_MAX_BYTES = 64 * 1024


def _name(text: str) -> str:
    if not is_name(text):
        raise ValueError(NAME_RULE)
    return text


class Manifest(Section):
    name: Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$")]
    version: str = ""
    """By default the distribution's."""
    api_version: int
    namespaces: list[Annotated[str, AfterValidator(_name)]] = Field(min_length=1, max_length=100)
    """The names and aliases that its toolkits may have."""
    provides: list[Literal["tools"]] = ["tools"]
    order: int = Field(DEFAULT_ORDER, ge=0, le=10_000)
    network: Hosts | None = None
    """The hosts that it needs. It reaches no others, and these only if its owner's role may."""


def read_manifest(path: Path) -> Manifest:
    """Raises `PluginError`."""
    try:
        with path.open("rb") as file:
            raw = file.read(_MAX_BYTES + 1)
        if len(raw) > _MAX_BYTES:
            raise PluginError(f"{path} is larger than 64 KiB. A manifest needs a few lines.")
        fields = tomllib.loads(raw.decode("utf-8-sig"))
    except (OSError, ValueError, RecursionError) as error:
        raise PluginError(f"{path} cannot be read: {error}. Save it as TOML in UTF-8.") from None
    # First, since a manifest for another version may well have other fields.
    if str(fields.get("api_version", API_VERSION)) != str(API_VERSION):
        raise PluginError(
            f"It is written for api_version {fields['api_version']}, and this Toolcrib speaks "
            f"{API_VERSION}. Install a matching release of the plugin or of Toolcrib."
        )
    try:
        return Manifest.model_validate(fields)
    except ValidationError as error:
        raise PluginError(f"Fix its manifest, {path}: {summarise(problems_of(error))}") from None
