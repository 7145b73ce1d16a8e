"""What is installed: the whole of Toolcrib, or the client alone."""

from importlib.util import find_spec

from toolcrib._cli.exits import UsageError

GATEWAY_COMMANDS = ("check", "new", "serve", "stop", "store", "worker")


def has_gateway() -> bool:
    return find_spec("toolcrib_server") is not None


def version() -> str:
    from importlib import metadata  # Slow to import.

    return metadata.version("toolcrib" if has_gateway() else "toolcrib-client")


def gateway_missing(subject: str) -> UsageError:
    return UsageError(
        f"{subject} needs the gateway package, and only the client is installed. Run "
        "`pip uninstall toolcrib-client`, then `pip install git+URL` with the URL of Toolcrib's "
        'repository and no "#subdirectory=client".'
    )


def require_http_client() -> None:
    if find_spec("httpx2") is None:
        raise UsageError(
            "`toolcrib mcp` needs the client's `mcp` extra. Run `pip install httpx2` to add it."
        )
