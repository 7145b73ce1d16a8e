"""A request from the console's page, from its credentials to its action."""

import asyncio
from functools import partial

import orjson
from starlette.requests import ClientDisconnect, Request
from starlette.routing import BaseRoute, Route
from starlette.types import Receive, Scope, Send

from toolcrib import (
    AuthenticationError,
    InvalidRequestError,
    LimitError,
    NotFoundError,
    PermissionDeniedError,
    ToolcribError,
    UnavailableError,
)
from toolcrib._formats import json_text
from toolcrib._formats.suggest import quote
from toolcrib._protocol.limits import MAX_MESSAGE_BYTES
from toolcrib_server.api.api import Api
from toolcrib_server.approvals.questions import UnfitAnswerError
from toolcrib_server.doors.admission import internal_error
from toolcrib_server.doors.console.actions import Actions, Fields, GrpcListener
from toolcrib_server.doors.console.files import file_routes
from toolcrib_server.doors.console.sign_ins import SIGN_IN_SECONDS, Halves, SignIns
from toolcrib_server.doors.http.answer import Answer, farewell
from toolcrib_server.doors.http.body import BodyError, read_body
from toolcrib_server.doors.http.origins import Origins
from toolcrib_server.identity.caller import Caller
from toolcrib_server.sharing.budget import Lease

_TOKEN_HEADER = "toolcrib-console"
_MAX_SIGN_IN_BYTES = 16 * 1024

_STATUSES: list[tuple[type[ToolcribError], int]] = [
    (AuthenticationError, 401),
    (PermissionDeniedError, 403),
    (NotFoundError, 404),
    (InvalidRequestError, 400),
    (LimitError, 429),
    (UnavailableError, 503),
    (ToolcribError, 500),
]


class ConsoleDoor:
    def __init__(self, api: Api, origins: Origins, sign_ins: SignIns, grpc: GrpcListener) -> None:
        self._api = api
        self._origins = origins
        self._sign_ins = sign_ins
        self._actions = Actions(api, grpc)

    def routes(self) -> list[BaseRoute]:
        return [*file_routes(), Route("/console/{action}", self, methods=["POST"])]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, answer = Request(scope, receive), Answer(receive, send, may_stream=True)
        name, headers = request.path_params["action"], request.headers
        caller = None
        try:
            self._origins.check_own_page(headers.get("host", ""), headers.get("origin", ""))
            if name == "SignIn":
                return await self._sign_in(request, answer)
            cookie = request.cookies.get(_cookie_name(request), "")
            halves = Halves(cookie, headers.get(_TOKEN_HEADER, ""))
            caller = await self._sign_ins.authenticate(halves)
            if name == "SignOut":
                await self._sign_ins.end(halves)
                _set_cookie(request, answer, "", 0)
                return await answer.finish(b"{}")
            return await self._act(caller, halves, name, request, answer)
        except ClientDisconnect:
            return await answer.empty(400)
        except asyncio.CancelledError:  # The drain is over. Raising would only log a traceback.
            return await farewell(answer.end())
        except BodyError as error:
            return await _refuse(answer, InvalidRequestError(str(error)), error.status)
        except ToolcribError as error:
            failure = error
            self._api.auth.note_refusal(caller, "console", error)
        except Exception:
            failure = internal_error("A console request")
        status = next(status for kind, status in _STATUSES if isinstance(failure, kind))
        return await _refuse(answer, failure, status)

    async def _act(
        self, caller: Caller, halves: Halves, name: str, request: Request, answer: Answer
    ) -> None:
        if (action := self._actions.by_name.get(name)) is None:
            raise NotFoundError(f"The console has no action {quote(name)}. Reload the page.")
        recheck = partial(self._sign_ins.authenticate, halves, again=True)
        shares = self._api.shares
        with self._api.auth.watch(caller, recheck), Lease(shares.memory, caller.id) as lease:
            answer.lease = lease
            fields = await shares.loop.run(caller.name, _read, request, MAX_MESSAGE_BYTES, lease)
            async with answer.while_wanted():
                await shares.loop.run(caller.name, action, caller, fields, answer)

    async def _sign_in(self, request: Request, answer: Answer) -> None:
        with Lease(self._api.shares.memory, "") as lease:
            fields = await _read(request, _MAX_SIGN_IN_BYTES, lease)
        match fields:
            case {"code": str(code)}:
                means, (caller, halves) = "link", await self._sign_ins.with_link(code)
            case {"key": str(key)} if key.strip():
                means, (caller, halves) = "key", await self._sign_ins.with_key(key.strip())
            case _:
                raise InvalidRequestError("Give a key.")
        self._api.auth.note_sign_in(caller, means)
        _set_cookie(request, answer, halves.cookie, SIGN_IN_SECONDS)
        await answer.finish(orjson.dumps({"token": halves.token}))


async def _read(request: Request, limit: int, lease: Lease) -> Fields:
    body = await read_body(request.receive, request.headers.get("content-length", ""), limit, lease)
    try:
        fields = orjson.loads(json_text.check_count(body.decode()))
    except json_text.JsonError as error:
        raise InvalidRequestError(f"The request is too large: {error}.") from None
    except (orjson.JSONDecodeError, UnicodeError):
        fields = None
    if not isinstance(fields, dict):
        raise InvalidRequestError("The request is not a JSON object of Unicode text.")
    return fields


async def _refuse(answer: Answer, error: ToolcribError, status: int) -> None:
    problems = error.problems if isinstance(error, UnfitAnswerError) else ()
    refusal = {"reason": error.reason, "message": str(error), "problems": problems}
    await answer.finish(orjson.dumps({"refusal": refusal}), status)


def _cookie_name(request: Request) -> str:
    """With the port, or two gateways on one host would sign each other's browsers out."""
    port = request.headers["origin"].rpartition(":")[2]
    return f"toolcrib-{port}" if port.isdecimal() else "toolcrib"


def _set_cookie(request: Request, answer: Answer, value: str, seconds: int) -> None:
    # With no Path, a browser keeps it to this request's folder, wherever a proxy has put that.
    cookie = f"{_cookie_name(request)}={value}; Max-Age={seconds}; HttpOnly; SameSite=Strict"
    if request.headers["origin"].lower().startswith("https:"):
        cookie += "; Secure"
    answer.headers.append((b"set-cookie", cookie.encode()))
