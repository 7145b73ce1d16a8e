"""The page that a provider sends a user back to. The link's `state` is its only credential."""

from html import escape
from urllib.parse import quote

from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.routing import Route

from toolcrib import NotFoundError, ToolcribError, UnavailableError
from toolcrib_server.vault.discovery import client_metadata
from toolcrib_server.vault.vault import CALLBACK_PATH, CLIENT_PATH, Vault

_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'none'; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",  # The page's address holds the code.
    "X-Content-Type-Options": "nosniff",
}

_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<title>{title} - Toolcrib</title>
<h1>{title}</h1>
<p>{text}</p>
</html>
"""


def oauth_routes(vault: Vault) -> list[Route]:
    async def callback(request: Request) -> Response:
        if request.method == "HEAD":  # A link checker must not use the link up.
            return Response(status_code=405, headers={"Allow": "GET"})
        provider = request.path_params["provider"]
        try:
            user = await vault.finish(provider, request.query_params)
        except ToolcribError as error:
            return _page(_status(error), "Not connected", str(error))
        return _page(
            200,
            "Connected",
            f'Tools may now use your account at "{provider}" for the Toolcrib user "{user}". '
            f"You can close this page. If that user is not you, remove the app at {provider}.",
        )

    async def client(request: Request) -> Response:
        """For a server that knows clients by a URL of theirs."""
        url, callback_url = (
            vault.public_url + path.format(provider=quote(request.path_params["provider"]))
            for path in (CLIENT_PATH, CALLBACK_PATH)
        )
        return JSONResponse({"client_id": url} | client_metadata(callback_url))

    return [Route(CALLBACK_PATH, callback), Route(CLIENT_PATH, client)]


def _status(error: ToolcribError) -> int:
    if isinstance(error, UnavailableError):
        return 503
    return 404 if isinstance(error, NotFoundError) else 400


def _page(status: int, title: str, text: str) -> Response:
    return HTMLResponse(_PAGE.format(title=title, text=escape(text)), status, _HEADERS)
