"""The toolkit's settings."""

from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, field_validator

from toolcrib_worker import ServerPath, TextEncoding, ToolError
from toolcrib_worker.toolkits.files._glob import Glob


class FilesConfig(BaseModel):
    model_config = ConfigDict(frozen=True)

    root: Annotated[Path, ServerPath(write=True)] = Field(
        description="The folder on the server that the tools work in, as an absolute path."
    )
    read_only: bool = Field(False, description="Leave out the tools that write and delete.")
    # JSON spends up to six bytes on a character, and a result holds 16 MiB.
    max_chars: int = Field(
        100_000, ge=100, le=2_000_000, description="Characters in one read, listing or search."
    )
    legacy_encoding: str | None = Field(
        None, description="The encoding of text that is not Unicode. Left unset, it is guessed."
    )
    skip_folders: list[str] = Field(
        [".git", ".hg", ".svn", ".venv", "__pycache__", "node_modules"],
        max_length=1000,
        description="Folders that listing and searching enter only when the path names them.",
    )
    unhide: list[Annotated[str, Field(min_length=1, max_length=500)]] = Field(
        [],
        max_length=100,
        description="Globs of secret files, such as .env.test, that the tools may use.",
    )

    @field_validator("unhide")
    @classmethod
    def _check_globs(cls, patterns: list[str]) -> list[str]:
        try:
            for pattern in patterns:
                Glob(pattern, recursive=True)
        except ToolError:
            raise ValueError(
                "must hold globs that are relative to the root, each with up to 64 alternatives"
            ) from None
        return patterns

    @field_validator("legacy_encoding")
    @classmethod
    def _check_encoding(cls, value: str | None) -> str | None:
        return TextEncoding.named(value).name if value else None
