"""Opening a session with its own choice of toolkits, all or nothing."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field

from toolcrib import InvalidRequestError, LimitError, NotFoundError
from toolcrib._formats.suggest import did_you_mean, quote
from toolcrib._process.loop_share import LoopShare
from toolcrib_server.catalog.configuration import Configuration, Pick
from toolcrib_server.catalog.drafts import Drafts, Rejected
from toolcrib_server.catalog.entry import Entry
from toolcrib_server.catalog.sessions import Session, Sessions
from toolcrib_server.catalog.view import RecordedRuns, View, Views
from toolcrib_server.identity.caller import Caller


@dataclass(frozen=True, kw_only=True)
class Choice:
    """One entry of a new session: a toolkit with settings, or `use` of a configuration."""

    toolkit: str = ""
    config_json: str = field(default="", repr=False)
    name: str = ""
    use: str = ""
    tools: Sequence[str] = ()


class Opener:
    def __init__(
        self,
        views: Views,
        drafts: Drafts,
        sessions: Sessions,
        recordings: RecordedRuns,
        loop: LoopShare,
        max_entries: int,
    ) -> None:
        self._loop = loop
        self._recordings = recordings
        self._views = views
        self._drafts = drafts
        self._sessions = sessions
        self._max_entries = max_entries

    async def open(
        self,
        caller: Caller,
        choices: Sequence[Choice],
        *,
        parent_id: str = "",
        isolated: bool = False,
        idle_seconds: float = 0,
        record: bool = False,
        replay: str = "",
    ) -> Session:
        if len(choices) > self._max_entries:
            raise LimitError(f"A session may hold {self._max_entries} toolkits. Pick fewer.")
        view = await self._views.of(caller, parent_id)
        if record and (replay or view.replaying):
            raise InvalidRequestError("A replay cannot be recorded. Leave out one of the two.")
        if replay and not await self._recordings.exists(caller.id, replay):
            raise NotFoundError(
                f"You have no recorded run {quote(replay)}. Record a session first."
            )
        session = self._sessions.draft(
            caller,
            view.sessions,
            isolated=isolated,
            idle_seconds=idle_seconds,
            record=record,
            replay=replay,
        )
        # Each becomes a task, whose time would otherwise be charged to nobody.
        outcomes = await asyncio.gather(
            *(self._loop.run(caller.name, self._item, view, session, each) for each in choices),
            return_exceptions=True,
        )
        items: dict[str, Configuration | Pick] = {}
        for at, (choice, outcome) in enumerate(zip(choices, outcomes, strict=True)):
            if not isinstance(outcome, BaseException) and outcome.name in items:
                outcome = Rejected(f'An earlier entry is also called "{outcome.name}". Rename one.')
            if isinstance(outcome, Rejected):
                label = quote(choice.name or choice.use or choice.toolkit)
                raise InvalidRequestError(f"toolkits[{at}] ({label}): {outcome}")
            if isinstance(outcome, BaseException):
                raise outcome
            items[outcome.name] = outcome
        await self._sessions.open(session, list(items.values()))
        return session

    async def _item(self, view: View, session: Session, choice: Choice) -> Configuration | Pick:
        if bool(choice.toolkit) == bool(choice.use):
            raise Rejected("Give either `toolkit`, with its settings, or `use`.")
        if choice.use:
            return _pick(view, choice)
        draft = self._drafts.make(
            view, choice.toolkit, choice.name, choice.config_json, "session", session.id
        )
        configuration = draft.configuration
        await self._drafts.prove(view, draft, for_replay=bool(session.replay))
        if session.replay or view.replaying:
            configuration.only = frozenset(choice.tools) or None
            return configuration  # No worker starts, and so its tools are not known.
        configuration.only = _subset(choice.tools, view.entry_for(configuration, draft.offer))
        return configuration


def _pick(view: View, choice: Choice) -> Pick:
    if choice.name not in ("", choice.use) or choice.config_json.strip() not in ("", "{}"):
        raise Rejected("`use` takes a configuration as it is. Leave out `name` and `config`.")
    if (entry := view.live.entries.get(choice.use)) is None:
        usable = [name for name in view.shown_names() if name in view.live.entries]
        hint = did_you_mean(choice.use, usable) or " Configure it first."
        raise Rejected(f"You have no configuration of this name.{hint}")
    return Pick(name=choice.use, only=_subset(choice.tools, entry))


def _subset(wanted: Sequence[str], entry: Entry) -> frozenset[str] | None:
    for name in wanted:
        if name not in entry.tools.by_name:
            known = [tool.name for tool in entry.visible_tools()]
            raise Rejected(f"It has no tool {quote(name)}.{did_you_mean(name, known)}")
    return frozenset(wanted) or None
