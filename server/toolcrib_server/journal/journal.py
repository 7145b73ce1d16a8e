"""The inner calls of one outermost call.

A paused call is not kept alive. Its tool is run again from the start, and the inner calls that it
had made are answered from the journal, in the order in which they were answered before. Nothing
 is stored until the first pause.
"""

import asyncio
import contextlib
import math
from collections import Counter
from collections.abc import Awaitable, Callable
from copy import copy

from msgspec.structs import replace

from toolcrib import ErrorCode, LimitError, ToolResult, UnavailableError
from toolcrib._protocol.limits import MIB, describe_size
from toolcrib._protocol.wire import decode_result, encode_result
from toolcrib.v1 import types_pb2
from toolcrib_server.approvals.gate import tool_digest
from toolcrib_server.audit.log import Condition
from toolcrib_server.audit.masking import cut
from toolcrib_server.call.call import Call
from toolcrib_server.catalog.entry import Target
from toolcrib_server.journal.rows import Header, Rows, Step
from toolcrib_server.policy.inner_calls import MAX_INNER_CALLS
from toolcrib_server.refusal import Refusal
from toolcrib_server.store.database import Store, Transaction

MAX_BYTES = 32 * MIB
_STALL_SECONDS = 12
"""How long other calls wait for the tool to make the one that is next in the journal."""
_BRIEF_CHARS = 160
_MOST_NAMED = 20
_MOST_VALUES = 1000


def packed(result: ToolResult) -> bytes:
    return encode_result(result).SerializeToString()


def unpacked(data: bytes) -> ToolResult:
    return decode_result(types_pb2.ToolResult.FromString(data))


def can_run_again(call: Call) -> bool:
    """Whether its tool does nothing of its own that would then be done twice."""
    return call.target is not None and (call.target.tool.composite or call.target.tool.read_only)


class Journal:
    def __init__(self, outermost: Call, store: Store, keep_seconds: float) -> None:
        self.header = Header(outermost.request.session_id)
        self.rows: Rows | None = None
        """Set if the call can be paused."""
        self.digest = ""
        self.held = False
        """Whether it is in the store, and this attempt's to go on with."""
        self.diverged = False
        """The tool did not repeat its earlier calls, so going on later would not help."""
        self._outermost = outermost
        self._store = store
        self._keep_seconds = keep_seconds
        self._steps: dict[str, Step] = {}
        self._unsaved: set[str] = set()
        self._size = 0
        self._overflowed = False
        self._values = 0
        self._asked: Counter[str] = Counter()
        self._running: dict[Call, Step] = {}
        self._writing: set[Call] = set()
        self._to_repeat: dict[str, None] = {}
        """The steps of earlier attempts that this one has not been answered yet, in order."""
        self._answered = 0
        self._pausing = False
        self._changed = asyncio.Event()

    def resume(self, header: Header, steps: dict[str, Step]) -> None:
        self.header, self._steps, self.held = header, steps, True
        whole = {key for key, step in steps.items() if step.result is not None or step.write}
        due = [
            step
            for key, step in steps.items()
            if (step.answered or step.write) and whole.isdisjoint(_parents_of(key))
        ]
        due.sort(key=lambda step: (step.answered or math.inf, step.number))
        self._to_repeat = dict.fromkeys(step.key for step in due)
        self._answered = max((step.answered for step in steps.values()), default=0)
        self._size = sum(len(step.result or b"") for step in steps.values())
        self._outermost.hold(self._size)

    # What tools ask of it.

    async def call(self, call: Call, run: Callable[[Call], Awaitable[ToolResult]]) -> ToolResult:
        """Make an inner call, unless an earlier attempt has. Raises `Refusal`."""
        assert call.parent is not None
        step = self._step(call.parent, call.request.tool, call.request.arguments_json)
        if step.result is None and not step.write:
            result = await self._make(call, step, run)
        else:
            result = _recalled(step, call.request.tool)
        await self._in_turn(step)
        self._to_repeat.pop(step.key, None)
        self._changed.set()
        if not step.answered:
            step.answered = self._answered = self._answered + 1
            self._unsaved.add(step.key)
        return result

    async def _make(
        self, call: Call, step: Step, run: Callable[[Call], Awaitable[ToolResult]]
    ) -> ToolResult:
        call.journal, call.request.approval_id = self, step.approval_id
        self._running[call] = step
        try:
            result = await run(call)
            if result.error_code != ErrorCode.APPROVAL_REQUIRED:
                await self._note_ending(call, step, result)
                return result
        finally:
            del self._running[call]
            self._writing.discard(call)
            self._changed.set()
        step.approval_id = result.approval_id or ""
        self._unsaved.add(step.key)
        return await self._pause(result)

    def once(self, call: Call, name: str, value: bytes | None) -> bytes | None:
        """The value that was first given for this name."""
        key = self._key(call, name)
        if key not in self._steps and value is not None:
            self._values += 1
            if self._values > _MOST_VALUES:
                raise LimitError(f"A call may keep {_MOST_VALUES:,} values with `once`.")
            self._keep(self._steps.setdefault(key, Step(key, len(self._steps))), value)
        return (key in self._steps and self._steps[key].result) or value

    # What the pipeline asks of it, about an inner call.

    async def admit(self, call: Call, target: Target) -> None:
        """Before its gate. Raises `Refusal`."""
        if blocker := next((c for c in call.lineage[1:] if not can_run_again(c)), None):
            call.cannot_wait = (
                f"{blocker.row.subject} cannot wait for it, since it would have to run again and "
                "is not declared `composite`. Tell its author, or preapprove the call."
            )
        elif self.rows is None:
            call.cannot_wait = "A preview cannot wait for it."
        elif self._overflowed:
            call.cannot_wait = (
                f"The results so far take more than the {describe_size(MAX_BYTES)} that can be "
                "kept while it waits. Read less before it."
            )
        self.header.tools[target.path] = tool_digest(self._store.sealer, call.caller, target)
        if can_run_again(call):
            return
        await self._in_turn(self._running[call])
        if not self._writing.intersection(call.lineage):
            await self._until(lambda: not self._pausing)
        self._writing.add(call)
        await self._save()

    def guard(self, call: Call, condition: Condition) -> Condition:
        """A write is marked in the transaction that lets it through, so it never runs again."""
        if call not in self._writing:
            return condition
        step, header = self._running[call], self._header_now()
        brief = cut(f"{call.row.subject} {call.masked().text}", _BRIEF_CHARS)
        rows = self.rows if self.held else None

        def guarded(transaction: Transaction) -> Refusal | None:
            if rows and not rows.is_held(transaction):
                return _overtaken()
            if refusal := condition(transaction):
                return refusal
            step.write = brief
            if rows:
                rows.save(transaction, header, [step])
            return None

        return guarded

    # How the outermost call ends.

    def explain(self, result: ToolResult) -> None:
        """Say which inner writes were done if it failed, and which may have been in any case."""
        writes = sorted((s for s in self._steps.values() if s.write), key=lambda s: s.number)
        done = [step.write for step in writes if step.outcome == "done"]
        unsure = [step.write for step in writes if step.outcome in ("", "unknown")]
        notes = [_listed("Writes that may or may not have happened", unsure)] if unsure else []
        if result.success:
            result.warnings += notes
            return
        notes.insert(0, _listed("Writes that were done", done) if done else "")
        result.error = "\n".join(filter(None, [result.error, *notes]))
        if result.error_code != ErrorCode.APPROVAL_REQUIRED:
            result.outcome_unknown |= bool(unsure)
            result.retryable &= not (done or unsure)

    async def release(self, answer: ToolResult | None, *, finished: bool) -> None:
        """Store what is new, and let another attempt have it. Raises `UnavailableError`."""
        assert self.rows is not None
        rows, was_held, self.held = self.rows, self.held, False
        self.header.answer = packed(answer) if answer else b""
        header, steps = self._header_now(), [] if finished else self._unsaved_steps()

        def write(transaction: Transaction) -> None:
            if not was_held:
                rows.create(transaction, self._outermost.caller.id, self.digest)
            if rows.is_held(transaction):
                rows.save(transaction, header, steps)
                rows.release(transaction, header, self._keep_seconds, finished=finished)

        await self._store.write(write)

    def _step(self, parent: Call, path: str, arguments_json: str) -> Step:
        """Equal calls are told apart by their order. Others may come in any."""
        if self._asked.total() >= MAX_INNER_CALLS:
            message = f"A call may make {MAX_INNER_CALLS:,} inner calls. Do less in one call."
            raise Refusal(ErrorCode.TOO_LARGE, message)
        asked = self._key(parent, f"{path}\n{arguments_json}")
        self._asked[asked] += 1
        key = f"{asked}-{self._asked[asked]}"
        return self._steps.setdefault(key, Step(key, len(self._steps)))

    def _key(self, parent: Call, text: str) -> str:
        """It is stored in the clear, so it must not let short arguments be guessed."""
        own = self._store.sealer.fingerprint(f"{self.digest}\n{text}".encode())[:24]
        return f"{self._running[parent].key}/{own}" if parent.parent else own

    async def _in_turn(self, step: Step) -> None:
        """Wait until it is the next to be repeated, or none is left. Raises `Refusal`."""
        while (due := next(iter(self._to_repeat), step.key)) != step.key:
            self._changed.clear()
            try:
                async with asyncio.timeout(_STALL_SECONDS):
                    await self._changed.wait()
            except TimeoutError:
                if all(running.key != due for running in self._running.values()):
                    self.diverged = True
                    self._outermost.interrupt(diverged := _diverged(self._outermost))
                    raise diverged from None

    async def _note_ending(self, call: Call, step: Step, result: ToolResult) -> None:
        if step.write:
            unknown = "unknown" if result.outcome_unknown else "failed"
            step.outcome = "done" if result.success else unknown
        # A composite tool is run again, so that each write under it is seen to be repeated.
        if self.rows and not (call.target and call.target.tool.composite):
            self._keep(step, packed(result))
        if step.write:
            with contextlib.suppress(UnavailableError, Refusal):
                await self._save()

    def _keep(self, step: Step, data: bytes) -> None:
        self._unsaved.add(step.key)
        if self._size + len(data) <= MAX_BYTES and self._outermost.hold(len(data)):
            step.result, self._size = data, self._size + len(data)
        else:
            self._overflowed = True

    async def _pause(self, required: ToolResult) -> ToolResult:
        """Once the writes in progress have ended. It ends the outermost call, so never returns."""
        self.header.approval_ids.append(required.approval_id or "")
        if not self._pausing:
            self._pausing = True
            self._changed.set()
            await self._until(lambda: not self._writing)
            path = self._outermost.row.subject
            paused = Refusal(ErrorCode.APPROVAL_REQUIRED, f"{path} is paused. {required.error}")
            paused.result.approval_id = self._outermost.row.approval_id = required.approval_id or ""
            self._outermost.interrupt(paused)
        return await asyncio.Future()

    async def _save(self) -> None:
        if not (self.rows and self.held and self._unsaved):
            return
        rows, header, steps = self.rows, self._header_now(), self._unsaved_steps()
        self._unsaved.clear()

        def write(transaction: Transaction) -> None:
            if not rows.is_held(transaction):
                raise _overtaken()
            rows.save(transaction, header, steps)

        try:
            await self._store.write(write)
        except BaseException:
            self._unsaved.update(step.key for step in steps)
            raise

    def _unsaved_steps(self) -> list[Step]:
        return [self._steps[key] for key in self._unsaved]

    def _header_now(self) -> Header:
        """A copy, for the store's thread."""
        header = self.header
        return replace(header, tools=copy(header.tools), approval_ids=copy(header.approval_ids))

    async def _until(self, holds: Callable[[], bool]) -> None:
        while not holds():
            self._changed.clear()
            await self._changed.wait()


def _listed(title: str, writes: list[str]) -> str:
    rest = Counter(write.partition(" ")[0] for write in writes[_MOST_NAMED:])
    lines = [*writes[:_MOST_NAMED], *(f"and {n} more of {path}" for path, n in rest.items())]
    return "\n- ".join([f"{title}:", *lines])


def _parents_of(key: str) -> list[str]:
    return [key[:at] for at, sign in enumerate(key) if sign == "/"]


def _recalled(step: Step, path: str) -> ToolResult:
    if step.result is not None:
        return unpacked(step.result)
    message = "The call was cut short. It may or may not have happened, and is not repeated."
    result = Refusal(ErrorCode.CANCELLED, message).result
    result.tool_name, result.outcome_unknown = path, True
    return result


def _diverged(outermost: Call) -> Refusal:
    return Refusal(
        ErrorCode.TOOL_ERROR,
        f"{outermost.row.subject} did not make the same calls as before its pause, so it was "
        "stopped. They must follow from its arguments and from earlier results.",
    )


def _overtaken() -> Refusal:
    return Refusal(ErrorCode.CANCELLED, "A repeat of this call has gone on in its place.")
