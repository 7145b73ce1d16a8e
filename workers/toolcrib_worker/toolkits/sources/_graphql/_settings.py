"""The toolkit's settings."""

from pydantic import Field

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
