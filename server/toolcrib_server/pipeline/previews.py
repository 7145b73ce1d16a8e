"""Asking a tool what a call would do, for the call's approver."""

import asyncio

from toolcrib import Approval, InvalidRequestError
from toolcrib._protocol.limits import utf8_size
from toolcrib_server.access.identities import Identities
from toolcrib_server.approvals.gate import tool_digest
from toolcrib_server.approvals.inbox import Inbox
from toolcrib_server.approvals.rows import Preview
from toolcrib_server.call.call import Call, CallRequest, Responder
from toolcrib_server.catalog.entry import Target
from toolcrib_server.catalog.view import Views
from toolcrib_server.identity.caller import Caller
from toolcrib_server.pipeline.dispatch import dispatch
from toolcrib_server.policy.roles import check_role
from toolcrib_server.pool.pool import Pool
from toolcrib_server.refusal import Refusal
from toolcrib_server.sharing.budget import Budget
from toolcrib_server.store.sealing import Sealer

_SECONDS = 5
_MAX_BYTES = 64 * 1024


class Previews:
    def __init__(
        self,
        pool: Pool,
        views: Views,
        identities: Identities,
        inbox: Inbox,
        sealer: Sealer,
        budget: Budget,
        callbacks: Responder,
    ) -> None:
        self._pool = pool
        self._views = views
        self._identities = identities
        self._inbox = inbox
        self._sealer = sealer
        self._budget = budget
        self._callbacks = callbacks

    async def run(self, caller: Caller, target: Target, request: CallRequest) -> Preview:
        with Call(caller, request, _SECONDS, self._budget, self._callbacks) as call:
            call.set_target(target)
            call.is_preview = True
            try:
                async with asyncio.timeout(_SECONDS):
                    result = await dispatch(self._pool, call, target)
            except TimeoutError:
                return Preview(error=f"The preview took more than {_SECONDS} s.")
            except Refusal as refusal:
                result = refusal.result
            finally:
                if call.callback_tasks:
                    await call.callback_tasks.close()
        if not result.success:
            return Preview(error=(result.error or "")[:4000])
        if utf8_size(result.data_json) > _MAX_BYTES:
            return Preview(error="The preview is larger than 64 KiB.")
        return Preview(result.data_json)

    async def request(self, approver: Caller, approval_id: str) -> Approval:
        """Preview a pending call now, as the user who made it."""
        row, arguments_json = await self._inbox.for_preview(approver, approval_id)
        caller = Caller(row.user_id, row.user, self._identities.role(row.role))
        try:
            view = await self._views.of(caller, row.session_id)
            with view:
                check_role(caller, target := view.resolve(row.tool))
                if tool_digest(self._sealer, caller, target) != row.tool_digest:
                    raise InvalidRequestError(f"{row.tool} has changed since the call was made.")
                request = CallRequest(row.tool, arguments_json, row.session_id, run_id=row.run_id)
                preview = await self.run(caller, target, request)
        except Refusal as refusal:
            raise InvalidRequestError(f"The call cannot be previewed. {refusal}") from None
        return await self._inbox.set_preview(approver, approval_id, preview)
