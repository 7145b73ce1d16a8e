"""Laying scopes over each other, and keeping the result until one of them changes."""

import operator
from collections.abc import Sequence

from toolcrib_server.catalog.configuration import OPERATOR, UNSTORED, Configuration, Pick
from toolcrib_server.replay.recordings import Recordings, RunKey
from toolcrib_server.catalog.scopes import Contents, Scopes
from toolcrib_server.catalog.sessions import Session, Sessions
from toolcrib_server.catalog.view import Held, View
from toolcrib_server.identity.caller import Caller
from toolcrib_server.settings.patterns import Patterns
from toolcrib_server.pool.hosts import Hosts

_MAX_VIEWS = 20_000


class Views:
    def __init__(
        self,
        hosts: Hosts,
        scopes: Scopes,
        sessions: Sessions,
        recordings: Recordings,
        deferred: Sequence[str],
    ) -> None:
        self.from_file: dict[str, Configuration] = {}
        """The operator's configurations from toolcrib.yaml. They change only with the toolkits."""
        self._hosts = hosts
        self._scopes = scopes
        self._sessions = sessions
        self._recordings = recordings
        self._deferred = Patterns(deferred)
        self._known: dict[tuple[str, str], tuple[tuple[object, ...], View]] = {}

    async def of(self, caller: Caller, session_id: str = "") -> View:
        """Raises `SessionExpiredError`."""
        contents = self._scopes.cache.get
        chain = await self._sessions.chain(caller, session_id) if session_id else []
        layers = [await contents(OPERATOR), await contents(caller.id)]
        for session in chain:
            layers.append(await contents(session.id))
        # None of these is ever changed in place, so the same objects make the same view.
        basis = (self._hosts.toolkits, caller.role, *layers, *chain)
        known = self._known.get((caller.id, session_id))
        if known and all(map(operator.is_, known[0], basis)):
            return known[1]
        held = self._overlay(caller, chain, layers)
        view = View(caller, chain, held, self._hosts.toolkits, self._deferred)
        if view.replaying and (run_id := view.replaying.replay):
            view = view.with_recorded(await self._recordings.tools(RunKey(caller.id, run_id)))
        if len(self._known) >= _MAX_VIEWS:
            del self._known[next(iter(self._known))]
        self._known[caller.id, session_id] = basis, view
        return view

    async def sweep(self) -> None:
        """Drop views of scopes that are no longer cached, and with them the settings they hold."""
        cached = self._scopes.cache.entries
        for user_id, session_id in list(self._known):
            if (session_id or user_id) not in cached:
                del self._known[user_id, session_id]

    def _overlay(
        self, caller: Caller, chain: Sequence[Session], layers: Sequence[Contents]
    ) -> dict[str, Held]:
        operators, saved, *temporary = layers
        held = {
            name: Held(item, None)
            for layer in (self._implicit(caller), saved, operators, self.from_file)
            for name, item in layer.items()
            if isinstance(item, Configuration)
        }
        for session, contents in reversed(list(zip(chain, temporary, strict=True))):
            outer = held
            always = {n: h for n, h in outer.items() if h.configuration.scope == "operator"}
            held = dict(always if session.isolated else outer)
            for name, item in contents.items():
                if isinstance(item, Pick) and name in outer:
                    configuration, only = outer[name]
                    if item.only is not None:
                        only = item.only if only is None else only & item.only
                    held[name] = Held(configuration, only)
                elif isinstance(item, Configuration) and name not in always:
                    held[name] = Held(item, item.only)
        return held

    def _implicit(self, caller: Caller) -> Contents:
        return {
            name: Configuration(
                name=name,
                toolkit=name,
                plugin=offer.plugin,
                settings_json="{}",
                scope="user",
                scope_id=caller.id,
                user_id=caller.id,
                revision="",
                home=UNSTORED + name,
                stored=False,
                on_learnt=self._scopes.learn,
            )
            for name, offer in self._hosts.toolkits.items()
            if not offer.needs_settings
        }
