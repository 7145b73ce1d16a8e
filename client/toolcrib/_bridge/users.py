"""The user as which the bridge calls a local gateway. It is never an admin."""

import contextlib
import os
from pathlib import Path

import grpc

from toolcrib import AsyncClient, AuthenticationError, NotFoundError, PermissionDeniedError
from toolcrib._bridge.launcher import ADMIN_KEY_VARIABLE, read_line, startup_lock
from toolcrib._client.rpc import path_of
from toolcrib._process.local import KEY_FILE
from toolcrib._protocol.channel import channel_options
from toolcrib._protocol.worker import bearer
from toolcrib.v1.gateway_pb2 import CloseSessionRequest

_CLOSE_SECONDS = 5


async def own_key(folder: Path, address: str, user: str) -> str:
    """The key that a user's bridges share. Only making it takes the admin's."""
    path = folder / f"{user}.key"
    if await _works(address, key := read_line(path)):
        return key
    async with startup_lock(folder):
        if not await _works(address, key := read_line(path)):
            key = await _new_key(folder, address, user)
            path.touch(0o600)
            path.write_text(f"{key}\n")
    return key


async def refuse_admin(address: str, key: str) -> None:
    async with AsyncClient(address, key, session=False) as crib:
        try:
            await crib.admin.host_tokens()
        except PermissionDeniedError:
            return
    raise PermissionDeniedError(
        "The key is an admin's, and a model must not have an admin's rights. Unset TOOLCRIB_KEY, "
        "or give its user another role with `toolcrib users set-role`."
    )


async def close_session(address: str, key: str, session_id: str) -> None:
    """A session outlives a restart, but the client that opened it knows only the old address."""
    request = CloseSessionRequest(session_id=session_id)
    async with grpc.aio.insecure_channel(address, channel_options(address)) as channel:
        close: grpc.aio.UnaryUnaryMultiCallable[bytes, bytes]
        close = channel.unary_unary(path_of(request.DESCRIPTOR))
        with contextlib.suppress(grpc.RpcError):  # Then it expires.
            await close(request.SerializeToString(), metadata=bearer(key), timeout=_CLOSE_SECONDS)


async def _works(address: str, key: str) -> bool:
    with contextlib.suppress(AuthenticationError):
        async with AsyncClient(address, key, session=False) as crib:
            await crib.toolkits.configurations()
            return True
    return False


async def _new_key(folder: Path, address: str, user: str) -> str:
    admin_key = os.environ.get(ADMIN_KEY_VARIABLE, "").strip() or read_line(folder / KEY_FILE)
    try:
        async with AsyncClient(address, admin_key, session=False) as crib:
            try:
                return await crib.admin.add_key(user)
            except NotFoundError:
                return await crib.admin.add_user(user, role=user)
    except AuthenticationError:
        raise AuthenticationError(
            f'Cannot make a key for "{user}" without the admin\'s from {folder / KEY_FILE} or '
            f"{ADMIN_KEY_VARIABLE}. Set TOOLCRIB_KEY to the key of a user who is no admin."
        ) from None
