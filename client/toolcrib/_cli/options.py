"""The options that most commands share, and the client that they lead to."""

import os
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from toolcrib import Client

Url = Annotated[
    str | None,
    typer.Option(
        "--url", metavar="HOST:PORT", help="The gateway. Default: TOOLCRIB_URL, else the local one."
    ),
]
DataDir = Annotated[
    Path | None,
    typer.Option("--data-dir", metavar="DIR", help="The data directory of a local gateway."),
]
TlsCa = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="The authorities to trust. Default: TOOLCRIB_TLS_CA."),
]
TlsCert = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="A client certificate. Default: TOOLCRIB_TLS_CERT."),
]
TlsKey = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Its private key. Default: TOOLCRIB_TLS_KEY.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]


class SavedScope(StrEnum):
    """The scopes that outlive a command."""

    USER = "user"
    OPERATOR = "operator"


Where = Annotated[
    SavedScope,
    typer.Option("--scope", case_sensitive=False, help="For you, or as an admin for everyone."),
]


def connect(url: str | None, data_dir: Path | None, **options: Any) -> "Client":
    """A client in the user's scope."""
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # Its log would repeat our errors, obscurely.
    from toolcrib import Client

    return Client(url, session=False, data_dir=data_dir, **options)
