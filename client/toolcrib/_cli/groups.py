"""Groups of commands, such as `toolcrib workers`. Each has `list`, which may be left out."""

from typing import Any

import typer
from typer.core import TyperGroup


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
    return typer.Typer(cls=_ListsByDefault, help=f"{summary}\n\nWith no command, it runs `list`.")
