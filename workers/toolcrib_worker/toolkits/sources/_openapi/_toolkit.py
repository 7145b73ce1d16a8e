"""The toolkit, its settings and its set-up."""

from collections.abc import AsyncIterator
from pathlib import Path
from typing import Annotated

from pydantic import Field

from toolcrib_worker import ServerPath, SetupContext, Toolkit
from toolcrib_worker.toolkits.sources._settings import FileOrUrl, SourceSettings, Url, Words


class OpenapiSettings(SourceSettings):
    spec: FileOrUrl = Field(description="The document's file or URL. JSON or YAML.")
    base_url: Url | None = Field(
        None,
        description="What every path is added to. It replaces the document's servers.",
        json_schema_extra={"x-prominent": True},
    )
    reads: Words = Field(
        [], max_length=1000, description="GET operations that only read, whatever their names say."
    )
    spec_folder: Annotated[Path | None, ServerPath()] = Field(
        None, description="For a document in several files: the folder that holds them all."
    )


_ICON = (
    '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 24 24" fill="none" stroke="#4c8a2b" '
    'stroke-width="1.6" stroke-linecap="round" stroke-linejoin="round">'
    '<path d="M9 4H7v6l-3 2 3 2v6h2M15 4h2v6l3 2-3 2v6h-2"/></svg>'
)


openapi = Toolkit(
    "openapi",
    description="One tool for each operation of an OpenAPI or Swagger document.",
    config=OpenapiSettings,
    category="source",
    tags=["openapi", "api"],
    icon_svg=_ICON,
)


@openapi.lifespan
async def connect(setup: SetupContext[OpenapiSettings]) -> AsyncIterator[None]:
    # Every gateway imports this module, and only a worker needs the libraries behind these.
    from toolcrib_worker.toolkits.sources._openapi._tools import import_tools
    from toolcrib_worker.toolkits.sources._upstream import open_upstream

    async with open_upstream(setup) as upstream:
        await import_tools(setup, upstream)
        yield
