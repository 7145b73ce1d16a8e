"""Recording calls, and serving them back. A replay never performs a write."""

import hashlib
from dataclasses import replace

from toolcrib import ErrorCode, ToolResult, UnavailableError
from toolcrib._protocol.wire import decode_event, decode_result, encode_event, encode_result
from toolcrib._protocol.worker import event_cost
from toolcrib.v1.gateway_pb2 import StreamToolResponse
from toolcrib_server.call.call import Call
from toolcrib_server.catalog.entry import Target
from toolcrib_server.catalog.view import RecordedTools, View
from toolcrib_server.refusal import Refusal
from toolcrib_server.replay.recordings import Recordings, RunKey


def _key(call: Call, target: Target) -> str:
    return hashlib.sha256(f"{target.path}\n{call.canonical}".encode()).hexdigest()


def _miss(message: str) -> Refusal:
    return Refusal(ErrorCode.REPLAY_MISS, f"{message} Record the run again, or call it live.")


class Replays:
    def __init__(self, recordings: Recordings) -> None:
        self._recordings = recordings

    async def keep(self, call: Call, result: ToolResult) -> None:
        """Record a call that has ended. If that fails, its result says so."""
        assert call.target is not None and call.recorder is not None
        entry = call.target.entry
        stored = (
            replace(result, data_json="")
            if call.target.tool.streaming and result.success
            else result
        )
        outcome = StreamToolResponse(
            events=map(encode_event, call.recorder.events), result=encode_result(stored)
        )
        toolkit = replace(entry.offer.definition, icon_svg="", tools=list(entry.visible_tools()))
        tools = RecordedTools(
            entry.configuration.name, entry.configuration.scope == "operator", toolkit
        )
        whole = b"" if call.recorder.overflowed else outcome.SerializeToString()
        try:
            run = RunKey(call.caller.id, call.run_id)
            if not await self._recordings.add(run, _key(call, call.target), whole, tools):
                result.warnings.append("This call was not recorded: the recording is too large.")
        except UnavailableError:
            result.warnings.append("This call was not recorded: the store is not available.")

    async def serve(self, call: Call, target: Target, view: View) -> ToolResult | None:
        """The recorded result, or None if the tool may run instead. Raises `Refusal`."""
        session = view.replaying
        assert session is not None and session.replay is not None
        if target.tool.replay_policy == "fail_loud":
            raise Refusal(ErrorCode.REPLAY_MISS, f"{target.path} refuses to be part of a replay.")
        run = RunKey(call.caller.id, session.replay)
        if outcome := await self._recordings.take(run, _key(call, target), session.id):
            return _play(call, target, StreamToolResponse.FromString(outcome))
        if target.tool.replay_policy == "must_stub":
            raise _miss(f"The recording has no such call to {target.path} left.")
        return None

    def live_target(self, recorded: Target, view: View) -> Target:
        """The tool as it is today, for a call that the recording lacks. Raises `Refusal`."""
        target = view.live.resolve(recorded.path)
        if not target.tool.read_only or target.tool.destructive:
            raise _miss(f"The recording has no such call, and a replay never runs {target.path}.")
        return target


def _play(call: Call, target: Target, outcome: StreamToolResponse) -> ToolResult:
    for event in filter(None, map(decode_event, outcome.events)):
        call.on_event(event, event_cost(event.data_json))
    result = decode_result(outcome.result)
    result.replayed, result.approval_id = True, None
    if target.tool.streaming and result.success and call.chunks is not None:
        result.data_json = f"[{','.join(call.chunks)}]"
    return result
