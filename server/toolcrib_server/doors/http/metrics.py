"""`/metrics`, for an admin or the holder of the metrics token."""

import hmac
import os

from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from toolcrib import AuthenticationError, PermissionDeniedError, ToolcribError
from toolcrib._protocol.errors import StartupError
from toolcrib_server.api.api import Api
from toolcrib_server.identity.caller import require_admin

TOKEN_VARIABLE = "TOOLCRIB_METRICS_TOKEN"
_MIN_TOKEN_CHARS = 16


def metrics_token() -> bytes:
    """It is checked without the store, so that an outage can be watched. Raises `StartupError`."""
    token = os.environ.get(TOKEN_VARIABLE, "").strip()
    if 0 < len(token) < _MIN_TOKEN_CHARS:
        raise StartupError(
            f"{TOKEN_VARIABLE} needs at least {_MIN_TOKEN_CHARS} characters. "
            "`openssl rand -hex 32` makes one."
        )
    return os.fsencode(token)


def metrics_route(api: Api) -> Route:
    token = metrics_token()

    async def refusal(authorization: str) -> Response | None:
        scheme, _, secret = authorization.strip().partition(" ")
        given = secret.strip().encode("latin-1")
        if token and scheme.lower() == "bearer" and hmac.compare_digest(given, token):
            return None
        caller = None
        try:
            caller, _ = await api.auth.authenticate({"authorization": authorization}, "/metrics")
            require_admin(caller, "read metrics")
        except (AuthenticationError, PermissionDeniedError) as error:
            if caller:
                api.auth.note_refusal(caller, "/metrics", error)
            text = f"{error} Metrics take an admin's key, or the gateway's {TOKEN_VARIABLE}.\n"
            if isinstance(error, PermissionDeniedError):
                return PlainTextResponse(text, 403)
            return PlainTextResponse(text, 401, {"WWW-Authenticate": "Bearer"})
        except ToolcribError as error:
            return PlainTextResponse(f"{error}\n", 503)
        return None

    async def metrics(request: Request) -> Response:
        if refused := await refusal(request.headers.get("authorization", "")):
            return refused
        body, content_type = await api.render_metrics(request.headers.get("accept", ""))
        return Response(body, headers={"Content-Type": content_type})

    return Route("/metrics", metrics)
