"""The gateway's own HTTP requests."""

import asyncio
import contextlib
from typing import TYPE_CHECKING, Any, NamedTuple

from toolcrib._protocol.limits import MIB

if TYPE_CHECKING:
    import httpx2


class HttpError(Exception):
    """Why no answer came. It never quotes the URL, which may hold a secret."""


class Reply(NamedTuple):
    status: int
    body: bytes
    location: str
    challenge: str
    """`WWW-Authenticate`."""


async def request(method: str, url: str, seconds: float, **options: Any) -> Reply:
    """It follows no redirect, which would take secrets along. Raises `HttpError`."""
    client = await asyncio.to_thread(_new_client, url)  # Importing and loading certificates block.
    from httpx2 import HTTPError, InvalidURL

    body = b""
    try:
        async with (
            client,
            asyncio.timeout(seconds),
            client.stream(method, url, **options) as response,
            contextlib.aclosing(response.aiter_raw()) as chunks,
        ):
            async for chunk in chunks:
                if len(body := body + chunk) > MIB:
                    raise HttpError("its answer was too large")
            about = (response.headers.get(name, "") for name in ("location", "www-authenticate"))
            return Reply(response.status_code, body, *about)
    except TimeoutError:
        raise HttpError(f"it did not answer within {seconds:g} s") from None
    except (HTTPError, InvalidURL) as error:
        raise HttpError(f"it could not be reached ({type(error).__name__})") from None


def _new_client(url: str) -> "httpx2.AsyncClient":
    import httpx2  # Most gateways never need it.

    return httpx2.AsyncClient(
        timeout=None,
        headers={"User-Agent": "toolcrib", "Accept-Encoding": "identity"},
        # Plain HTTP is for this machine alone, and must not leave it through a proxy.
        trust_env=url.lower().startswith("https:"),
    )
