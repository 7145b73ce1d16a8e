"""The `openapi` toolkit.

At set-up, `_parsing` and `_document` read the document and `_operations` lists what is in it. For
each operation, `_tools` asks `_servers` and `_security` where it goes, and `_parameters` and
`_bodies` what it takes. Their schemas are a graph (`_schemas`) that `_fitting` writes out.

In a call, `_requests` writes the arguments with `_routes`, `_styles` and `_encoding`, and
`_responses` turns the reply into a result.
"""

from collections.abc import AsyncIterator
from pathlib import Path
from typing import Annotated

from pydantic import Field

from toolcrib_worker import ServerPath, SetupContext, Toolkit
from toolcrib_worker.toolkits.sources._settings import FileOrUrl, SourceSettings, Url

_ICON = (
    '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 24 24" fill="none" stroke="#4c8a2b" '
    'stroke-width="1.6" stroke-linecap="round" stroke-linejoin="round">'
    '<path d="M9 4H7v6l-3 2 3 2v6h2M15 4h2v6l3 2-3 2v6h-2"/></svg>'
)


class OpenapiSettings(SourceSettings):
    spec: FileOrUrl = Field(description="The document's file or URL. JSON or YAML.")
    base_url: Url | None = Field(
        None, description="What every path is added to. It replaces the document's servers."
    )
    spec_folder: Annotated[Path | None, ServerPath()] = Field(
        None, description="For a document in several files: the folder that holds them all."
    )


toolkit = Toolkit(
    "openapi",
    description="One tool for each operation of an OpenAPI or Swagger document.",
    config=OpenapiSettings,
    category="source",
    tags=["openapi", "api"],
    icon_svg=_ICON,
)


@toolkit.lifespan
async def connect(setup: SetupContext[OpenapiSettings]) -> AsyncIterator[None]:
    # Every gateway imports this module, and only a worker needs the libraries behind these.
    from toolcrib_worker.toolkits.sources._upstream import open_upstream
    from toolcrib_worker.toolkits.sources.openapi._tools import import_tools

    async with open_upstream(setup) as upstream:
        await import_tools(setup, upstream)
        yield
