"""What most commands share: options, the client that they lead to, and command groups."""

import os
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperGroup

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


class _ListsByDefault(TyperGroup):
    """It has no options of its own: those that come before a command are that command's."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if args and args[0] in ctx.help_option_names:
            return super().parse_args(ctx, args)
        options: list[Any] = self.commands["list"].params
        take_a_value = {name for option in options if not option.is_flag for name in option.opts}
        at = 0
        while at < len(args) and args[at].startswith("-"):
            at += 2 if args[at] in take_a_value else 1
        command = args[at] if at < len(args) else "list"
        return super().parse_args(ctx, [command, *args[:at], *args[at + 1 :]])


def group(summary: str) -> typer.Typer:
    """A group of commands, such as `toolcrib workers`, whose `list` may be left out."""
    return typer.Typer(cls=_ListsByDefault, help=f"{summary}\n\nWith no command, it runs `list`.")
