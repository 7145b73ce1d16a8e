"""An HTTP request to `/mcp`, from its credentials to its method."""

import asyncio
from collections import Counter
from dataclasses import replace
from urllib.parse import parse_qsl

from mcp.shared.inbound import MCP_PROTOCOL_VERSION_HEADER, unsupported_protocol_version_rejection
from mcp_types import (
    DEFAULT_NEGOTIATED_VERSION,
    HEADER_MISMATCH,
    INTERNAL_ERROR,
    INVALID_REQUEST,
    PROTOCOL_VERSION_META_KEY,
)
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS
from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope, Send

from toolcrib import AuthenticationError, ToolcribError
from toolcrib._formats.jsonrpc import Message
from toolcrib._protocol.limits import MAX_MESSAGE_BYTES
from toolcrib_server.api.api import Api
from toolcrib_server.doors.admission import internal_error
from toolcrib_server.doors.http.answer import farewell
from toolcrib_server.doors.http.body import NO_ROOM, BodyError, read_body
from toolcrib_server.doors.http.origins import Origins
from toolcrib_server.doors.mcp import messages
from toolcrib_server.doors.mcp.errors import RpcError
from toolcrib_server.doors.mcp.exchange import Exchange
from toolcrib_server.doors.mcp.listening import Listeners
from toolcrib_server.doors.mcp.loader import METADATA_PATH, PATH
from toolcrib_server.doors.mcp.methods import Methods
from toolcrib_server.doors.mcp.reply import BatchedReply, Reply
from toolcrib_server.doors.mcp.sessions import McpSessions
from toolcrib_server.doors.mcp.stateless import Rounds
from toolcrib_server.sharing.budget import Lease
from toolcrib_server.tasks import Tasks

_REQUEST_BYTES = 32 * 1024
"""Counted for each request, so that the budget also bounds how many one user keeps open."""

_INLINE_BYTES = 128 * 1024
_DECODE_SECONDS = 60

_WITH_BATCHES = "2025-03-26"
_SESSION_HEADER = "toolcrib-session"
_STOPPED = "The gateway stopped. A write may have run: check before you repeat it."


class McpDoor:
    def __init__(self, api: Api, origins: Origins) -> None:
        self._api = api
        self._origins = origins
        self._sessions = McpSessions(api.sealer)
        self._listeners = Listeners(api)
        self._rounds = Rounds(api)
        self._methods = Methods(api, self._sessions, self._listeners, self._rounds)
        self._chores = Tasks()
        self._chores.repeat(600, self._sessions.sweep)

    def drain(self) -> None:
        """End what would otherwise keep the server from stopping."""
        self._listeners.drain()
        self._sessions.stop_asking()

    async def close(self, grace: float) -> None:
        await self._chores.close()
        await self._rounds.close(grace)

    async def serve(self, scope: Scope, receive: Receive, send: Send) -> None:
        lines = scope["headers"]
        headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in lines}
        accept = headers.get("accept", "*/*").lower()
        reply = Reply(receive, send, may_stream="text/event-stream" in accept or "*/*" in accept)
        caller = None
        try:
            if len(headers) < len(lines):
                _refuse_repeats(lines)
            self._origins.check(headers.get("host", ""), headers.get("origin"))
            caller, recheck = await self._api.auth.authenticate(headers, "MCP")
            version = headers.get(MCP_PROTOCOL_VERSION_HEADER, DEFAULT_NEGOTIATED_VERSION)
            exchange = Exchange(
                caller,
                recheck,
                headers,
                reply,
                headers.get(_SESSION_HEADER, ""),
                _mode(scope["query_string"]),
                version,
                stateless=version not in HANDSHAKE_PROTOCOL_VERSIONS,
            )
            shares = self._api.shares
            with (
                self._api.auth.watch(caller, recheck),
                Lease(shares.memory, caller.id) as lease,
            ):
                if not lease.take(_REQUEST_BYTES):
                    raise RpcError(INVALID_REQUEST, NO_ROOM, status=429)
                reply.lease = lease
                verb = scope["method"]
                return await shares.loop.run(caller.name, self._route, exchange, verb, receive)
        except ClientDisconnect:
            return await reply.empty(400)
        except asyncio.CancelledError:  # The drain is over. Raising would only log a traceback.
            return await farewell(reply.error(RpcError(INTERNAL_ERROR, _STOPPED)))
        except BodyError as error:
            failure = RpcError(INVALID_REQUEST, str(error), status=error.status)
        except RpcError as error:
            failure = error
        except ToolcribError as error:
            failure = RpcError.of(error)
            if caller:
                self._api.auth.note_refusal(caller, "MCP", error)
            if isinstance(error, AuthenticationError):
                reply.headers.append((b"www-authenticate", self._challenge(headers).encode()))
        except Exception:
            failure = RpcError.of(internal_error("An MCP request"))
        return await reply.error(failure)

    def _challenge(self, headers: dict[str, str]) -> str:
        challenge = 'Bearer realm="toolcrib"'
        if "authorization" in headers:
            challenge += ', error="invalid_token"'
        if oidc := self._api.settings.oidc:
            base_url = self._origins.base_url(headers.get("host", ""))
            challenge += f', resource_metadata="{base_url}{METADATA_PATH}{PATH}"'
            challenge += f', scope="{" ".join(oidc.scopes)}"'
        return challenge

    async def _route(self, exchange: Exchange, verb: str, receive: Receive) -> None:
        headers, reply = exchange.headers, exchange.reply
        if headers.get(_SESSION_HEADER) == "":  # A lost id must not mean all that the user has.
            raise RpcError(INVALID_REQUEST, "Toolcrib-Session is empty. Name one, or leave it out.")
        if verb == "POST":
            if headers.get("content-type", "").split(";")[0].strip().lower() != "application/json":
                text = "Send `Content-Type: application/json`."
                raise RpcError(INVALID_REQUEST, text, status=415)
            message = await self._read(exchange, receive)
            if isinstance(message, list):
                return await self._take_batch(exchange, message)
            return await self._take(exchange, message)
        self._join_session(exchange)
        if exchange.mcp_session and verb == "GET":
            async with reply.while_wanted():
                await self._listeners.stream(exchange, exchange.mcp_session)
        elif exchange.mcp_session and verb == "DELETE":
            exchange.mcp_session.end()
            await reply.empty(200)
        else:
            reply.headers.append((b"allow", b"POST"))
            text = "Use POST. Only a session of the 2025 revisions takes GET and DELETE."
            raise RpcError(INVALID_REQUEST, text, status=405)
        return None

    async def _read(self, exchange: Exchange, receive: Receive) -> Message | list[Message]:
        shares, size = self._api.shares, exchange.headers.get("content-length", "")
        with Lease(shares.memory, exchange.caller.id) as lease:
            body = await read_body(receive, size, MAX_MESSAGE_BYTES, lease)
            if len(body) <= _INLINE_BYTES:
                return messages.decode(body)
            return await shares.processes.run(_DECODE_SECONDS, messages.decode, body)

    def _join_session(self, exchange: Exchange) -> None:
        if not exchange.stateless and (session_id := exchange.headers.get("mcp-session-id")):
            exchange.mcp_session = self._sessions.find(exchange.caller, session_id)
            exchange.version = exchange.mcp_session.version

    async def _take(self, exchange: Exchange, message: Message) -> None:
        reply, meta = exchange.reply, message.params.get("_meta")
        if message.id is None or not message.method:
            return await self._note(exchange, message)
        reply.id = message.id
        # Then a missing header is named as such, rather than read as an older revision.
        exchange.stateless |= isinstance(meta, dict) and PROTOCOL_VERSION_META_KEY in meta
        if message.method != "initialize":
            self._join_session(exchange)
        running = exchange.mcp_session.running if exchange.mcp_session else {}
        if message.id in running:
            raise RpcError(INVALID_REQUEST, "A request with this id is under way. Use a new id.")
        running[message.id] = reply
        try:
            async with reply.while_wanted():
                await self._methods.serve(exchange, message)
        finally:
            del running[message.id]
        return None

    async def _take_batch(self, exchange: Exchange, batch: list[Message]) -> None:
        """One at a time, so that writes keep their order and results can be held to the budget."""
        self._join_session(exchange)
        if exchange.version != _WITH_BATCHES or any(m.method == "initialize" for m in batch):
            text = (
                f"Batches are for MCP {_WITH_BATCHES}, after `initialize`. Send one message a POST."
            )
            raise RpcError(INVALID_REQUEST, text)
        whole, answers = exchange.reply, []
        async with whole.while_wanted():
            for message in batch:
                reply = BatchedReply(whole)
                reply.id = message.id
                try:
                    if whole.lease and not whole.lease.take(_REQUEST_BYTES):
                        raise RpcError(INVALID_REQUEST, NO_ROOM)
                    await self._take(replace(exchange, reply=reply), message)
                except RpcError as error:
                    await reply.error(error)
                except ToolcribError as error:
                    await reply.error(RpcError.of(error))
                if reply.body and message.is_request:
                    answers.append(reply.body)
            await (whole.finish(b"[%b]" % b",".join(answers)) if answers else whole.empty(202))

    async def _note(self, exchange: Exchange, message: Message) -> None:
        """Take a notification, or the answer to a question. Both reach their own session alone."""
        unsupported = unsupported_protocol_version_rejection
        if exchange.stateless and (rejection := unsupported(exchange.version)):
            raise RpcError.rejecting(rejection)
        self._join_session(exchange)
        if exchange.mcp_session and message.id is not None:
            exchange.mcp_session.answer(message.id, message.result)
        elif exchange.mcp_session and message.method == "notifications/cancelled":
            exchange.mcp_session.cancel(message.params.get("requestId"))
        await exchange.reply.empty(202)


def _refuse_repeats(lines: list[tuple[bytes, bytes]]) -> None:
    """A proxy that read the other copy would have judged another request."""
    for name, count in Counter(name for name, _ in lines).items():
        if count > 1 and name.startswith((b"authorization", b"origin", b"toolcrib-", b"mcp-")):
            code = HEADER_MISMATCH if name.startswith(b"mcp-") else INVALID_REQUEST
            raise RpcError(code, f"The header {name.decode()} was sent twice. Send one.")


def _mode(query: bytes) -> str:
    mode = dict(parse_qsl(query.decode("latin-1"))).get("mode", "").lower() if query else ""
    if mode not in ("", "search", "code"):
        raise RpcError(INVALID_REQUEST, "Use `?mode=search`, `?mode=code`, or no mode.")
    return mode
