"""The `toolcrib` command. Each group of commands has a module; `app` puts them together."""

import sys


def main() -> None:
    try:
        from toolcrib._cli.app import run  # In here, so that an early Ctrl-C is quiet too.

        run(sys.argv[1:])
    except KeyboardInterrupt:
        sys.exit(130)
