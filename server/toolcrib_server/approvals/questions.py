"""`ctx.elicit`. A question is kept in the store, so that its answer may reach any replica."""

import asyncio
import contextlib
import secrets
import time
from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from toolcrib import Elicitation, ErrorCode, InvalidRequestError, NotFoundError, Problem, ToolEvent
from toolcrib._formats import json_text
from toolcrib._formats.schema import SchemaError, summarise, validator_for
from toolcrib._formats.suggest import quote
from toolcrib._protocol.limits import MIB, describe_size, utf8_size
from toolcrib_server.call.arguments import problems_in
from toolcrib_server.call.call import Call, Callback
from toolcrib_server.identity.caller import Caller
from toolcrib_server.refusal import Refusal
from toolcrib_server.sharing.processes import INLINE_CHARS, ProcessPool
from toolcrib_server.store.database import Store, Transaction
from toolcrib_server.store.tables import questions, users
from toolcrib_server.store.text import storable
from toolcrib_server.store.waiting import Waiting

TOPIC = "question"
ACTIONS = ("accept", "decline", "cancel")

_MAX_QUESTION_BYTES = 64 * 1024
_MAX_ANSWER_BYTES = MIB
_CHECK_SECONDS = 5


class UnfitAnswerError(InvalidRequestError):
    def __init__(self, problems: Sequence[Problem]) -> None:
        super().__init__(f"The answer does not fit the form. {summarise(problems)}")
        self.problems = problems


class Questions:
    """A row's `sealed` holds the question, and once it is answered the answer."""

    def __init__(self, store: Store, processes: ProcessPool) -> None:
        self._processes = processes
        self._store = store
        self._waiting = Waiting(store.changes, TOPIC)
        self.methods: dict[str, Callback] = {"elicit": self._elicit}

    async def pending(self, caller: Caller) -> list[Elicitation]:
        query = sa.select(questions).where(_open_for(caller)).order_by(questions.c.id)
        rows = await self._store.read(lambda connection: connection.execute(query).all())
        return [self._question(row) for row in rows]

    async def find(self, caller: Caller, question_id: str) -> Elicitation | None:
        """If it still waits for this caller's answer."""
        this = _open_for(caller) & (questions.c.id == storable(question_id))
        query = sa.select(questions).where(this)
        row = await self._store.read(lambda connection: connection.execute(query).first())
        return self._question(row) if row else None

    async def answer(
        self, caller: Caller, question_id: str, action: str, content_json: str
    ) -> None:
        if action not in ACTIONS:
            raise InvalidRequestError(f"The action must be one of: {', '.join(ACTIONS)}.")
        gone = NotFoundError(f"No call of yours waits on {quote(question_id)}.")
        if (question := await self.find(caller, question_id)) is None:
            raise gone
        content = None
        if action == "accept":
            content = await self.check(question.schema_json, content_json)
        sealed = self._seal(question.id, {"action": action, "content": content})

        def update(transaction: Transaction) -> None:
            this = questions.update().where(_open_for(caller), questions.c.id == question.id)
            if not transaction.execute(this.values(answered=True, sealed=sealed)).rowcount:
                raise gone
            transaction.changed(TOPIC, question.id)

        await self._store.write(update, durable=False)

    async def check(self, schema_json: str, content_json: str) -> dict[str, Any] | None:
        """An answer's values. Raises `InvalidRequestError`."""
        if not schema_json:
            return None
        if utf8_size(content_json) > _MAX_ANSWER_BYTES:
            raise InvalidRequestError(f"An answer may take {describe_size(_MAX_ANSWER_BYTES)}.")
        try:
            given = json_text.parse_object(json_text.check_count(content_json), decimals=True)
        except json_text.JsonError as error:
            raise InvalidRequestError(f"The answer is not valid JSON: {error}.") from None
        if len(content_json) <= INLINE_CHARS and not validator_for(schema_json).backtracks:
            problems = problems_in(given, schema_json)
        else:
            try:
                problems = await self._processes.run(
                    _CHECK_SECONDS, problems_in, given, schema_json
                )
            except TimeoutError:
                message = f"The answer could not be checked in {_CHECK_SECONDS} s. Send less."
                raise InvalidRequestError(message) from None
        if problems:
            raise UnfitAnswerError(problems)
        return json_text.parse_object(content_json)

    async def leave_sequel(
        self, caller: Caller, question_id: str, sequel: bytes, seconds: float
    ) -> None:
        """Keep what a call came to after a question, for the replica that got the answer."""
        row_id = _sequel_of(question_id)
        values = {"id": row_id, "user_id": caller.id, "answered": True}
        values |= {"expires_at": time.time() + seconds}
        values |= {"sealed": self._store.sealer.seal(sequel, f"questions/{row_id}")}

        def insert(transaction: Transaction) -> None:
            if transaction.execute(sa.select(users.c.id).where(users.c.id == caller.id)).first():
                transaction.execute(questions.insert(), values)
                transaction.changed(TOPIC, row_id)

        await self._store.write(insert, durable=False)

    async def take_sequel(self, caller: Caller, question_id: str, wait: float) -> bytes | None:
        """Wait up to `wait` seconds for what `leave_sequel` keeps. It is given once."""
        row_id = _sequel_of(question_id)
        this = (questions.c.id == row_id) & (questions.c.user_id == caller.id)

        async def left() -> Any:
            query = sa.select(questions.c.sealed).where(this)
            return await self._store.read(lambda connection: connection.scalar(query))

        if (sealed := await left()) is None and wait:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(wait):
                    sealed = await self._waiting.until(row_id, left)
        if sealed is None:
            return None
        await self._delete(this)
        return self._store.sealer.open(sealed, f"questions/{row_id}")

    async def purge(self) -> None:
        """Those that a gateway left behind when it died."""
        await self._delete(questions.c.expires_at < time.time())

    async def _elicit(self, call: Call, params: dict[str, Any]) -> Any:
        outermost = call.lineage[-1]
        if outermost.events is None or not outermost.request.answers_questions:
            raise Refusal(
                ErrorCode.TOOL_ERROR,
                "The tool has a question, and this caller cannot be asked. Call it as a stream, "
                "or from a client that supports elicitation.",
            )
        question = _read_question(call, params)
        this = questions.c.id == question["id"]

        async def answered() -> Any:
            query = sa.select(questions).where(this, questions.c.answered)
            row = await self._store.read(lambda connection: connection.execute(query).first())
            return self._open(row) if row else None

        def insert(transaction: Transaction) -> None:
            values = {"id": question["id"], "user_id": call.caller.id, "answered": False}
            values |= {"expires_at": time.time() + call.time_left}
            transaction.execute(
                questions.insert(), values | {"sealed": self._seal(question["id"], question)}
            )

        try:
            await self._store.write(insert, durable=False)
            outermost.on_event(ToolEvent("elicit", json_text.dumps(question)), 0)
            return await self._waiting.until(question["id"], answered)
        finally:
            await self._delete(this)

    async def _delete(self, which: sa.ColumnElement[bool]) -> None:
        await self._store.delete(questions.delete().where(which), durable=False)

    def _seal(self, question_id: str, value: dict[str, Any]) -> bytes:
        return self._store.sealer.seal(json_text.dumps(value).encode(), f"questions/{question_id}")

    def _open(self, row: Any) -> Any:
        return json_text.loads(self._store.sealer.open(row.sealed, f"questions/{row.id}").decode())

    def _question(self, row: Any) -> Elicitation:
        fields = self._open(row)
        schema = fields.pop("schema")
        return Elicitation(**fields, schema_json=json_text.dumps(schema) if schema else "")


def _sequel_of(question_id: str) -> str:
    return f"{question_id}.next"


def _open_for(caller: Caller) -> sa.ColumnElement[bool]:
    live = questions.c.expires_at > time.time()
    return (questions.c.user_id == caller.id) & ~questions.c.answered & live


def _read_question(call: Call, params: dict[str, Any]) -> dict[str, Any]:
    if not isinstance(params.get("schema"), dict | None):
        raise InvalidRequestError("A question's form must be a JSON Schema object.")
    question = {
        "id": f"q_{time.time_ns():x}{secrets.token_hex(4)}",
        "tool": call.row.subject,
        "message": call.redact(str(params.get("message", ""))),
        "schema": params.get("schema") or None,
    }
    if utf8_size(json_text.dumps(question)) > _MAX_QUESTION_BYTES:
        raise InvalidRequestError(f"A question may take {describe_size(_MAX_QUESTION_BYTES)}.")
    try:
        validator_for(json_text.dumps(question["schema"] or {}))
    except SchemaError as error:
        raise InvalidRequestError(f"The question's schema is not valid: {error}.") from None
    return question
