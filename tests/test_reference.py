"""docs/reference.md names every setting, variable and error code, with the code's defaults."""

import re
from pathlib import Path

import pytest
from pydantic import BaseModel

import toolcrib
from toolcrib._cli.exits import Exit
from toolcrib_server.settings import model
from toolcrib_server.settings.providers import ProviderSettings
from toolcrib_server.settings.roles import RoleSettings
from toolcrib_worker._sandbox.hints import PLUGIN_VARIABLE
from toolcrib_worker._settings.host import PluginSettings, PluginsFile
from toolcrib_worker.toolkits.files._settings import FilesConfig
from toolcrib_worker.toolkits.postgres._settings import PostgresConfig
from toolcrib_worker.toolkits.sources._graphql._toolkit import GraphqlSettings
from toolcrib_worker.toolkits.sources._mcp._toolkit import McpSettings
from toolcrib_worker.toolkits.sources._openapi._toolkit import OpenapiSettings
from toolcrib_worker.toolkits.sources._settings import Auth, SourceSettings

ROOT = Path(__file__).parents[1]
_PARTS = re.split(r"^#+ (.+)$", (ROOT / "docs/reference.md").read_text("utf-8"), flags=re.MULTILINE)
SECTIONS = dict(zip(_PARTS[1::2], _PARTS[2::2], strict=True))
SETTINGS = {
    "toolcrib.yaml": model.Settings,
    "An entry of `plugins`": PluginSettings,
    "An entry of `toolkits`": model.OperatorToolkit,
    "An entry of `roles`": RoleSettings,
    "`oidc`": model.Oidc,
    "An entry of `providers`": ProviderSettings,
    "`tls` and `worker_tls`": model.TlsFiles,
    "`library`": model.LibraryFolders,
    "`limits`": model.Limits,
    "`postgres`": PostgresConfig,
    "`files`": FilesConfig,
    "Every source": SourceSettings,
    "`openapi`": OpenapiSettings,
    "`graphql`": GraphqlSettings,
    "`mcp`": McpSettings,
}


def rows(heading):
    """Each name in a first column, but for aliases in brackets, with the cell after it."""
    found = re.findall(r"^\| (`.*?) \|(.*?)\|", SECTIONS[heading], re.MULTILINE)
    return {
        name: second.strip()
        for first, second in found
        for name in re.findall(r"`(.+?)`", first.partition("(")[0])
    }


def keys_of(settings):
    names = {field.alias or name for name, field in settings.model_fields.items()}
    if settings is SourceSettings:
        return names - {"auth"} | {f"auth.{name}" for name in Auth.model_fields}
    return names - inherited(settings)


def inherited(settings):
    return set(SourceSettings.model_fields if issubclass(settings, SourceSettings) else ())


def value_of(cell):
    """The number or the boolean that a cell starts with."""
    if found := re.match(r"(\d[\d,]*)( MiB)?", cell):
        return int(found[1].replace(",", "")) * (2**20 if found[2] else 1)
    return {"true": True, "false": False}.get(re.findall(r"\w+", cell)[-1])


@pytest.mark.parametrize(("heading", "settings"), SETTINGS.items())
def test_a_table_has_every_key_and_the_defaults_of_numbers_and_switches(heading, settings):
    documented = rows(heading)
    assert keys_of(settings) <= documented.keys() <= keys_of(settings) | inherited(settings)
    defaults = {
        name: field.default
        for name, field in settings.model_fields.items()
        if name in documented and isinstance(field.default, int | float)
    }
    assert {name: value_of(documented[name]) for name in defaults} == defaults


def test_every_part_of_the_file_has_a_table():
    def parts(base: type[BaseModel]):
        return {each for child in base.__subclasses__() for each in (child, *parts(child))}

    ours = {part for part in parts(model.Section) if part.__module__.startswith("toolcrib_server")}
    assert ours <= set(SETTINGS.values())


def test_a_hosts_file_names_its_keys():
    named = set(re.findall(r"`(\w+)`", SECTIONS["A worker host's file"]))
    assert named == set(PluginsFile.model_fields)


def test_every_variable_is_listed():
    files = [f for tree in ("client", "server", "workers") for f in (ROOT / tree).rglob("*.py")]
    used = {name for f in files for name in re.findall(r"TOOLCRIB_\w+", f.read_text("utf-8"))}
    assert rows("Environment").keys() == used - {PLUGIN_VARIABLE}


def test_every_code_and_reason_is_listed():
    exported = [getattr(toolcrib, name) for name in toolcrib.__all__]
    errors = [e for e in exported if isinstance(e, type) and issubclass(e, toolcrib.ToolcribError)]
    assert rows("Error codes").keys() == {*toolcrib.ErrorCode, *(e.reason for e in errors)}


def test_every_exit_code_is_listed():
    listed = re.findall(r"^\| (\d+) ", SECTIONS["Exit codes"], re.MULTILINE)
    assert set(Exit) <= set(map(int, listed))
