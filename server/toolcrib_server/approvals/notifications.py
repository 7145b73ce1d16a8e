"""Posting new, decided and expired approvals to webhooks.

A message is queued in the transaction that changes its approval, so none is lost. A replica claims
one before it sends it. If the replica dies meanwhile, the message is sent again with the same id.
"""

import asyncio
import base64
import contextlib
import hashlib
import hmac
import html
import logging
import secrets
import time
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import Any
from urllib.parse import urlsplit

import orjson
import sqlalchemy as sa

from toolcrib import UnavailableError
from toolcrib_server import outbound
from toolcrib_server.approvals.rows import FACTS, TOPIC
from toolcrib_server.settings.model import Webhook
from toolcrib_server.store.database import Store, Transaction
from toolcrib_server.store.tables import notifications
from toolcrib_server.tasks import Tasks

log = logging.getLogger(__name__)

_SEND_SECONDS = 10
_CLAIM_SECONDS = _SEND_SECONDS + 5
_LONGEST_DELAY = 600
_GIVE_UP_SECONDS = 3 * 86_400
_MAX_QUEUED = 10_000
"""For each URL. Past it, the oldest is dropped."""

_SHARED = ("id", "status", "user", "tool", "run_id", "expires_at", "decided_by", "reason")


class Notifier:
    def __init__(self, store: Store, hooks: Sequence[Webhook], base_url: Callable[[], str]) -> None:
        self._store = store
        self._base_url = base_url
        self._senders: dict[str, asyncio.Task[None]] = {}
        self._tasks = Tasks()
        self._changed = asyncio.Event()
        self.configure(hooks)
        store.changes.listen(TOPIC, lambda _: self._changed.set())

    def configure(self, hooks: Sequence[Webhook]) -> None:
        # A URL can be a secret, as Slack's are, so the store has only a digest of it.
        self._hooks = {hashlib.sha256(hook.url.encode()).hexdigest(): hook for hook in hooks}

    def enqueue(self, transaction: Transaction, approval_id: str) -> None:
        """Tell every webhook what the approval's status is now."""
        if not (hooks := self._hooks):
            return
        row = transaction.execute(sa.select(*FACTS).filter_by(id=approval_id)).one()
        body, now = self._body(row), time.time()
        for hook in hooks:
            queued = sa.select(notifications.c.id).filter_by(hook=hook)
            past = queued.order_by(notifications.c.created_at.desc()).offset(_MAX_QUEUED - 1)
            transaction.execute(notifications.delete().where(notifications.c.id.in_(past)))
            values = {"id": "msg_" + secrets.token_hex(12), "hook": hook, "body": body}
            values_now = {"attempts": 0, "created_at": now, "due_at": now}
            transaction.execute(notifications.insert(), values | values_now)

    async def run(self) -> None:
        """Each URL has its own sender, so one that is down delays no other."""
        try:
            while True:
                self._changed.clear()
                for key, hook in self._hooks.items():
                    if key not in self._senders or self._senders[key].done():
                        self._senders[key] = self._tasks.start(self._send_due(key, hook))
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self._changed.wait(), 1)
        finally:
            await self._tasks.close()

    async def purge(self) -> None:
        old = notifications.c.created_at < time.time() - _GIVE_UP_SECONDS
        if await self._store.delete(notifications.delete().where(old), durable=False):
            log.warning("Notifications that could not be delivered for three days were dropped")

    async def _send_due(self, key: str, hook: Webhook) -> None:
        with contextlib.suppress(UnavailableError):  # The store has logged why.
            while message := await self._claim(key):
                this = notifications.c.id == message.id
                if not (failure := await _post(hook, message.id, message.body.encode())):
                    await self._store.delete(notifications.delete().where(this), durable=False)
                    continue
                delay = min(2 ** min(message.attempts, 10), _LONGEST_DELAY)
                host = urlsplit(hook.url).hostname
                log.warning("The webhook at %s failed: %s. Next try in %d s", host, failure, delay)
                await self._postpone(this, delay)

    async def _postpone(self, which: sa.ColumnElement[bool], seconds: float) -> None:
        later = notifications.update().where(which).values(due_at=time.time() + seconds)
        await self._store.write(lambda transaction: transaction.execute(later), durable=False)

    async def _claim(self, key: str) -> Any:
        due = sa.select(notifications).filter_by(hook=key)
        due = due.where(notifications.c.due_at <= time.time()).order_by("created_at").limit(1)

        def claim(transaction: Transaction) -> Any:
            if message := transaction.execute(due).first():
                taken = {"attempts": message.attempts + 1, "due_at": time.time() + _CLAIM_SECONDS}
                transaction.execute(notifications.update().filter_by(id=message.id).values(taken))
            return message

        if not await self._store.read(lambda connection: connection.execute(due).first()):
            return None
        return await self._store.write(claim, durable=False)

    def _body(self, row: Any) -> str:
        link = f"{base}/#/approvals/{row.id}" if (base := self._base_url()) else ""
        call = f"{row.user}'s call to {row.tool}"
        headline = {
            "pending": f"{call} waits for approval: {row.masked}",
            "expired": f"{call} expired without a decision.",
        }.get(row.status, f"{row.decided_by} {row.status} {call}.")
        data = {name: getattr(row, name) for name in _SHARED}
        message = {
            "type": "approval." + ("requested" if row.status == "pending" else row.status),
            "timestamp": datetime.now(UTC).isoformat(timespec="seconds"),
            "data": data | {"arguments": row.masked, "url": link},
            # What Slack shows. Unescaped, an argument could mention a channel or forge a link.
            "text": html.escape(f"{headline}\n{link or row.id}", quote=False),
            "mrkdwn": False,
            "unfurl_links": False,
        }
        return orjson.dumps(message).decode()


async def _post(hook: Webhook, message_id: str, body: bytes) -> str:
    """Why it was not delivered, if it was not."""
    now = str(int(time.time()))
    headers = {"content-type": "application/json", "webhook-id": message_id}
    headers["webhook-timestamp"] = now
    if key := hook.signing_key:
        signature = hmac.digest(key, f"{message_id}.{now}.".encode() + body, "sha256")
        headers["webhook-signature"] = "v1," + base64.b64encode(signature).decode()
    try:
        reply = await outbound.request(
            "POST", hook.url, _SEND_SECONDS, headers=headers, content=body
        )
    except outbound.HttpError as error:
        return str(error)
    return "" if 200 <= reply.status < 300 else f"it answered {reply.status}"
