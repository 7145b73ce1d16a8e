"""The toolkit, its settings and its set-up."""

import re
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Annotated, Any, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, SecretStr, model_validator

from toolcrib_worker import OperatorOnly, ServerPath, SetupContext, Toolkit, to_json
from toolcrib_worker.toolkits.sources._settings import MIB, SourceSettings, Url, as_list

_ONLY_FOR_A_COMMAND = ("args", "env", "cwd", "home", "read", "write")


def _as_text(value: Any) -> Any:
    """YAML reads `--port 80` and `DEBUG: true` as a number and a boolean."""
    return to_json(value) if isinstance(value, int | float) else value


def _without_nul(value: str | SecretStr) -> str | SecretStr:
    if "\0" in (value if isinstance(value, str) else value.get_secret_value()):
        raise ValueError("must hold no NUL character")
    return value


def _program(text: str) -> str:
    text = text.strip()
    if not text or ("/" in text and not text.startswith("/") and " " not in text):
        raise ValueError("must be a program's name, or its absolute path")
    if " " in text and not text.startswith("/"):
        raise ValueError("must be the program alone. Put the words after it in `args`")
    return text


def _variable(name: str) -> str:
    if not name or "=" in name or "\0" in name:
        raise ValueError("must be a variable's name, without its value")
    return name


def _one_word(value: Any) -> Any:
    if isinstance(value, str) and len(value.split()) > 1:
        raise ValueError("must be a list, with one item for each word")
    return as_list(value)


def _marked(access: str) -> Any:
    """Has the sandbox grant a path. A list needs it too, since one item may stand for the list."""
    return Field(json_schema_extra={"x-path": access})


_Program = Annotated[
    str, _marked("program"), AfterValidator(_without_nul), AfterValidator(_program)
]
_Argument = Annotated[
    str, _marked("argument"), BeforeValidator(_as_text), AfterValidator(_without_nul)
]
_Arguments = Annotated[list[_Argument], _marked("argument"), BeforeValidator(_one_word)]
_Variable = Annotated[str, AfterValidator(_variable)]
_Value = Annotated[SecretStr, BeforeValidator(_as_text), AfterValidator(_without_nul)]
_Readable = Annotated[Path, ServerPath()]
_Writable = Annotated[Path, ServerPath(write=True)]


class McpSettings(SourceSettings):
    model_config = ConfigDict(
        json_schema_extra={"anyOf": [{"required": ["url"]}, {"required": ["command"]}]}
    )

    url: Url | None = Field(
        None,
        description="The server's Streamable HTTP endpoint. In its path, ${NAME} is NAME of `env`.",
    )
    command: Annotated[_Program | None, OperatorOnly] = Field(
        None,
        description="In place of `url`: the program to start, by its name or its path.",
        json_schema_extra={"x-shorthand-for": ["url"]},
    )
    args: Annotated[_Arguments, OperatorOnly] = Field(
        [],
        max_length=1000,
        description="Its arguments. It may read those that are paths. ${NAME} is NAME of `env`.",
        json_schema_extra={"x-prominent": True},
    )
    env: Annotated[dict[_Variable, _Value], OperatorOnly] = Field(
        {},
        max_length=1000,
        description="Its environment variables, which are kept secret.",
        json_schema_extra={"x-variables": True, "x-prominent": True},
    )
    cwd: _Readable | None = Field(None, description="The folder that it starts in, and may read.")
    home: _Writable | None = Field(
        None, description="A folder that is its HOME, so that what it keeps there lasts."
    )
    read: Annotated[list[_Readable], _marked("read"), BeforeValidator(as_list)] = Field(
        [], max_length=100, description="Further files and folders that it may read and run."
    )
    write: Annotated[list[_Writable], _marked("write"), BeforeValidator(as_list)] = Field(
        [], max_length=100, description="Files and folders that it may change."
    )
    max_response_bytes: int = Field(
        10 * MIB, ge=1024, le=10 * MIB, description="For one tool's result."
    )

    @model_validator(mode="after")
    def _names_one_server(self) -> Self:
        if (self.url is None) == (self.command is None):
            raise ValueError("give either `url`, or `command` for a program to start")
        if self.url and "${" in urlsplit(self.url).netloc:
            raise ValueError("only the path of `url` may have ${NAME}")
        extra = [name for name in _ONLY_FOR_A_COMMAND if getattr(self, name)]
        if self.url and extra and not (extra == ["env"] and "${" in self.url):
            raise ValueError(f"`{extra[0]}` is for a `command`, and not for a `url`")
        if self.command and self.has_credentials:
            raise ValueError(
                "`auth`, `headers` and `query` are for a `url`. Give a program keys in `env`"
            )
        return self

    def filled(self, text: str) -> str:
        """So that a key in an argument or in a URL's path need not be in listings."""
        secrets = {f"${{{name}}}": value.get_secret_value() for name, value in self.env.items()}
        return re.sub(r"\$\{\w+\}", lambda found: secrets.get(found[0], found[0]), text)


_ICON = (
    '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 24 24" fill="none" stroke="#6b5bd2" '
    'stroke-width="1.6" stroke-linecap="round" stroke-linejoin="round">'
    '<path d="M9 3v5M15 3v5M6 8h12v3a6 6 0 0 1-12 0zM12 17v4"/></svg>'
)

mcp = Toolkit(
    "mcp",
    description="The tools of an MCP server, which is a program to start or a URL.",
    config=McpSettings,
    category="source",
    tags=["mcp"],
    icon_svg=_ICON,
)


@mcp.lifespan
async def connect(setup: SetupContext[McpSettings]) -> AsyncIterator[object]:
    # Every gateway imports this module as it starts, and few have such a source.
    from toolcrib_worker.toolkits.sources._mcp._server import open_server

    async with open_server(setup) as server:
        yield server
