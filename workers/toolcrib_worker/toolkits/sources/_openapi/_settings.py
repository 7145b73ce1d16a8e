"""The toolkit's settings."""

from pathlib import Path
from typing import Annotated

from pydantic import Field

from toolcrib_worker import ServerPath
from toolcrib_worker.toolkits.sources._settings import FileOrUrl, SourceSettings, Url, Words


class OpenapiSettings(SourceSettings):
    spec: FileOrUrl = Field(description="The document's file or URL. JSON or YAML.")
    base_url: Url | None = Field(
        None, description="What every path is added to. It replaces the document's servers."
    )
    reads: Words = Field(
        [], max_length=1000, description="GET operations that only read, whatever their names say."
    )
    spec_folder: Annotated[Path | None, ServerPath()] = Field(
        None, description="For a document in several files: the folder that holds them all."
    )
