from dataclasses import replace

import pytest

from tests.support.proxy import Proxy
from tests.support.stores import in_store, on_disk
from tests.support.waiting import eventually
from toolcrib import InvalidRequestError, NotFoundError
from toolcrib_server.replay.recordings import MAX_RUN_BYTES


def record(crib, *calls):
    with crib.session(record=True) as session:
        for tool, arguments in calls:
            session.tools.call(tool, arguments).raise_for_error()
    return session.id


def essence(result):
    return replace(result, call_id="", duration_ms=0, approval_id=None, replayed=False)


def test_a_recorded_run_replays_with_the_database_off_and_starts_no_worker(
    member, overseer, database
):
    database.run("CREATE TABLE orders (id bigint)")
    count = ("db_query", {"sql": "SELECT count(*), max(id) FROM orders"})
    calls = [
        count,
        ("db_execute", {"sql": "INSERT INTO orders VALUES (9007199254740993)"}),
        count,
        ("db_stream", {"sql": "SELECT generate_series(1, 2500)"}),
        ("db_query", {"sql": "SELECT * FROM ordres"}),
    ]
    asked = []
    crib = member("admin", on_approval=lambda request: not asked.append(request))

    def workers():
        return [worker for worker in overseer.admin.workers() if worker.owner == crib.name]

    with Proxy(f"{database.host}:{database.port}") as proxy:
        url = replace(database, host="127.0.0.1", port=proxy.port).url
        toolkits = [{"toolkit": "postgres", "config": {"url": url}}]
        with crib.session(toolkits, record=True) as recording:
            live = [recording.tools.call(*call) for call in calls]
            tools = recording.tools.list(tags=["postgres"])
            recording.toolkits.unconfigure("postgres")
        assert [result.success for result in live] == [True, True, True, True, False]
        proxy.refusing = True
        proxy.cut()
        eventually(lambda: not workers())

        for entries in (toolkits, None):
            with crib.session(entries, replay=recording.id) as replay:
                assert replay.tools.list(tags=["postgres"]) == tools
                replayed = [replay.tools.call(*call) for call in calls]
                assert workers() == []
            assert all(result.replayed for result in replayed)
            assert list(map(essence, replayed)) == list(map(essence, live))
        assert proxy.refused == 0
    assert len(asked) == 1
    assert database.run("SELECT count(*) FROM orders") == [(1,)]


def test_calls_match_by_path_canonical_arguments_and_occurrence(member, tagged, times_run):
    agent = member()
    one, two = tagged | {"value": 1}, tagged | {"value": 2}
    run = record(agent, ("look", one), ("look", two), ("look", one), ("append", tagged))
    with agent.session(replay=run) as replay, agent.session(replay=run) as second:
        results = [
            replay.tools.call("bank.append", tagged),
            replay.tools.call("bank.look", two),
            replay.tools.call("bank.look", f'{{ "value": 1, "tag": "{tagged["tag"]}" }}'),
            second.tools.call("bank.look", one),
            replay.tools.call("bank.look", one),
        ]
    assert [result.data for result in results] == [4, 2, 1, 1, 3]
    assert times_run() == 4
    assert [row.replayed for row in agent.runs.inspect(replay.id)] == [True] * 4


@pytest.mark.parametrize(
    ("tool", "recorded", "missed"),
    [
        ("look", "replayed", "ran"),
        ("costly_look", "replayed", "REPLAY_MISS"),
        ("live_look", "REPLAY_MISS", "REPLAY_MISS"),
        ("append", "replayed", "REPLAY_MISS"),
        ("careless_append", "replayed", "REPLAY_MISS"),
        ("wipe", "replayed", "REPLAY_MISS"),
        ("send", "replayed", "REPLAY_MISS"),
    ],
)
def test_the_policy_decides_and_no_policy_runs_a_write(
    tool, recorded, missed, member, tagged, times_run
):
    owner = member("owner", on_approval=lambda request: True)
    run = record(owner, (tool, tagged))
    approvals = owner.approvals.list(decided=True)
    with owner.session(replay=run) as replay, replay.session() as inner:
        results = [session.tools.call(tool, tagged) for session in (replay, inner)]
    endings = [r.error_code or ("replayed" if r.replayed else "ran") for r in results]
    assert endings == [recorded, missed]
    assert times_run() == 1 + endings.count("ran")
    assert owner.approvals.list(decided=True) == approvals


def test_a_denial_replays_in_its_turn(member, tagged, times_run):
    verdicts = iter([False, True])
    owner = member("owner", on_approval=lambda request: next(verdicts))
    with owner.session(record=True) as recording:
        live = [recording.tools.call("bank.wipe", tagged) for _ in range(2)]
    with owner.session(replay=recording.id) as replay:
        replayed = [replay.tools.call("bank.wipe", tagged) for _ in range(2)]
    assert [result.error_code for result in replayed] == ["APPROVAL_DENIED", None]
    assert list(map(essence, replayed)) == list(map(essence, live))
    assert times_run() == 1


def test_a_miss_starts_the_worker_that_it_needs(member, overseer, tagged):
    agent = member()
    run = record(agent, ("bank.look", tagged))
    with agent.session([{"toolkit": "ledger", "config": {"branch": "x"}}], replay=run) as replay:
        assert agent.name not in [worker.owner for worker in overseer.admin.workers()]
        assert replay.tools.call("ledger.look", tagged).data == 1
        assert agent.name in [worker.owner for worker in overseer.admin.workers()]
    assert [row.kind for row in agent.runs.inspect(replay.id)] == ["configure", "call"]


def test_events_and_content_come_back_however_the_call_was_recorded(member):
    agent = member()

    def streamed(session):
        with session.tools.stream("bank.pages", {"n": 3}) as events:
            return [(event.seq, event.kind, event.data) for event in events]

    with agent.session(record=True) as recording:
        gathered = recording.tools.call("bank.pages", {"n": 3}).data
        events = streamed(recording)
        content = recording.tools.call("bank.picture").content
    assert {kind for _, kind, _ in events} == {"progress", "chunk"}
    with agent.session(replay=recording.id) as replay:
        assert streamed(replay) == events
        assert replay.tools.call("bank.pages", {"n": 3}).data == gathered == ["0", "1", "2"]
        assert replay.tools.call("bank.picture").content == content != []
    assert [row.replayed for row in agent.runs.inspect(replay.id)] == [True] * 3


def test_a_question_is_not_asked_again(member):
    answers = iter([{"city": "Oslo"}])
    agent = member(on_elicit=lambda question: next(answers))
    with agent.session(replay=record(agent, ("bank.deliver", {}))) as replay:
        assert replay.tools.call("bank.deliver").data == "Oslo/0"


def test_a_recording_is_sealed(member, overseen):
    agent = member()
    run = record(agent, ("bank.pages", {"n": 8, "size": 40}))
    assert in_store(overseen, "SELECT count(*) FROM recordings WHERE run_id = ?", run) == [(2,)]
    assert not on_disk(overseen, "7" * 40)
    assert not on_disk(overseen, "Progress and chunks")


def test_a_call_that_does_not_fit_says_so_and_keeps_its_turn(member, overseen, tagged):
    agent = member()

    def resize(size):
        in_store(overseen, "UPDATE recorded_runs SET size = ? WHERE run_id = ?", size, recording.id)

    with agent.session(record=True) as recording:
        recording.tools.call("bank.append", tagged)
        resize(MAX_RUN_BYTES - 1)
        unkept = recording.tools.call("bank.append", tagged)
        resize(0)
        recording.tools.call("bank.append", tagged)
    assert unkept.data == 2
    assert unkept.warnings == ["This call was not recorded: the recording is too large."]
    with agent.session(replay=recording.id) as replay:
        results = [replay.tools.call("bank.append", tagged) for _ in range(3)]
    assert [result.error_code or result.data for result in results] == [1, "REPLAY_MISS", 3]


def test_a_stream_too_long_to_record_still_reaches_its_caller(member):
    with member().session(record=True) as recording:
        with recording.tools.stream("bank.pages", {"n": 9, "size": 2_000_000}) as events:
            assert sum(event.kind == "chunk" for event in events) == 9
        assert "not recorded" in events.result.warnings[0]


def test_a_replay_is_bound_by_todays_role(member, overseer, tagged):
    agent = member()
    run = record(agent, ("bank.append", tagged))
    overseer.admin.set_role(agent.name, "readonly")
    with agent.session(replay=run) as replay:
        assert replay.tools.call("bank.append", tagged).error_code == "DENIED"


def test_only_a_recorded_run_of_ones_own_can_be_replayed(member, overseer, tagged):
    agent = member()
    run = record(agent, ("bank.look", tagged))
    agent.tools.call("bank.look", tagged)
    assert not overseer.runs.delete_recording(run)
    for caller, run_id in [(overseer, run), (agent, agent.id), (agent, "\0")]:
        with pytest.raises(NotFoundError, match="no recorded run"), caller.session(replay=run_id):
            pass
    both = agent.session(record=True, replay=run)
    with pytest.raises(InvalidRequestError, match="cannot be recorded"), both:
        pass
    assert agent.runs.delete_recording(run)
    with pytest.raises(NotFoundError), agent.session(replay=run):
        pass
    assert agent.runs.inspect(run)


def test_inner_sessions_are_recorded_too_and_a_run_id_names_its_own_recording(member, tagged):
    agent = member()
    with agent.session(record=True) as outer, outer.session() as inner:
        inner.tools.call("bank.append", tagged)
        inner.tools.call("bank.append", tagged, run_id="named")
    for run, data in [(outer.id, 1), ("named", 2)]:
        with agent.session(replay=run) as replay:
            assert replay.tools.call("bank.append", tagged).data == data
