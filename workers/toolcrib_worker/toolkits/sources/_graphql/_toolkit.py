"""The toolkit, its settings and its set-up."""

from collections.abc import AsyncIterator

from pydantic import Field

from toolcrib_worker import SetupContext, Toolkit
from toolcrib_worker.toolkits.sources._settings import FileOrUrl, SourceSettings, Url


class GraphqlSettings(SourceSettings):
    endpoint: Url = Field(description="The URL that takes queries.")
    # Pydantic's models have a method called `schema`.
    document: FileOrUrl | None = Field(
        None,
        alias="schema",
        title="Schema",
        description="A file or URL with SDL, or with an introspection's JSON. "
        "By default the endpoint is asked.",
    )


_ICON = (
    '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 24 24" fill="none" stroke="#c2358f" '
    'stroke-width="1.6" stroke-linejoin="round"><path d="M12 3l8 4.5v9L12 21l-8-4.5v-9z"/>'
    '<path d="M12 3l8 13.5H4z"/></svg>'
)


graphql = Toolkit(
    "graphql",
    description="One tool for each query and mutation of a GraphQL endpoint.",
    config=GraphqlSettings,
    category="source",
    tags=["graphql", "api"],
    icon_svg=_ICON,
)


@graphql.lifespan
async def connect(setup: SetupContext[GraphqlSettings]) -> AsyncIterator[None]:
    # Every gateway imports this module, and only a worker needs the libraries behind these.
    from toolcrib_worker.toolkits.sources._graphql._tools import import_tools
    from toolcrib_worker.toolkits.sources._upstream import open_upstream

    async with open_upstream(setup) as upstream:
        await import_tools(setup, upstream)
        yield
