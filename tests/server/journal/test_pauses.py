from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.books import PLUGIN
from tests.support.stores import every_row, in_store
from tests.support.waiting import eventually
from toolcrib import UnavailableError
from toolcrib_server.access.keys import new_key
from toolcrib_server.store.sealing import new_secret_key
from toolcrib_worker.testing import LocalGateway

SCRIPT = """
import random, time
seen = await tools.ledger.look()
await tools.ledger.note(text=f"{seen['fresh']}-{random.random()}-{time.time()}")
await tools.ledger.look(at="before")
for name in ("ana", "bo"):
    try:
        await tools.ledger.pay(to=name)
    except ToolError as error:
        print(str(error)[:15])
    await tools.ledger.look(at=f"after-{name}")
"paid"
"""


def run(crib, script=SCRIPT, **options):
    return crib.tools.call("code.run", {"script": script}, **options)


def approve(crib, waiting):
    assert waiting.error_code == "APPROVAL_REQUIRED", waiting
    crib.approvals.approve(waiting.approval_id)


def test_it_gives_the_same_answer_until_decided_and_then_goes_on(gateway, crib, books):
    waiting = run(crib)
    request = crib.approvals.get(waiting.approval_id)
    assert (request.tool, request.arguments) == ("ledger.pay", {"to": "ana"})
    assert not waiting.outcome_unknown and "were done" in waiting.error
    again = run(crib)
    assert (again.approval_id, again.error) == (waiting.approval_id, waiting.error)
    stored = repr([every_row(gateway)[table] for table in ("journals", "journal_steps")])
    assert books.lines[0][:16] not in stored and "ledger" not in stored
    approve(crib, waiting)
    approve(crib, run(crib))
    assert run(crib).data == {"result": "paid", "output": ""}
    assert books.lines[1:] == ["ana", "bo"]

    assert run(crib).approval_id != waiting.approval_id  # It is over, so this is another.
    assert len(books.lines) == 4


def test_a_denial_is_an_error_inside_the_script(user, books):
    result = run(user(on_approval=lambda request: request.arguments["to"] == "bo"))
    assert (result.data["output"], books.lines[1:]) == ("APPROVAL_DENIED\n", ["bo"])


def test_another_user_starts_their_own(user, books):
    assert run(user()).approval_id != run(user()).approval_id
    assert len(books.lines) == 2


def test_racing_repeats_write_once_and_get_one_answer(crib, books):
    approve(crib, run(crib))
    with ThreadPoolExecutor(4) as pool:
        [second] = {result.approval_id for result in pool.map(lambda _: run(crib), range(4))}
        crib.approvals.approve(second)
        results = pool.map(lambda _: run(crib, approval_id=second), range(4))
        assert [result.data["result"] for result in results] == ["paid"] * 4
    assert books.lines[1:] == ["ana", "bo"]


def test_writes_that_are_gathered_each_happen_once(user, books):
    script = """
import asyncio
async def both(n):
    await tools.ledger.note(text=f"note{n}")
    await tools.ledger.pay(to=f"pay{n % 10}")
await asyncio.gather(*[both(n) for n in range(20)])
"""
    assert run(user(on_approval=lambda _: True), script).error is None
    expected = [text for n in range(20) for text in (f"note{n}", f"pay{n % 10}")]
    assert sorted(books.lines) == sorted(expected)


def test_tasks_get_their_answers_in_the_same_order_after_a_pause(user, books):
    script = """
import asyncio
order = []
async def one(n):
    await asyncio.sleep(n % 3 / 100)
    await tools.ledger.wait(seconds=(20 - n) / 200)
    order.append((await tools.ledger.look())["fresh"] + str(n))
await asyncio.gather(*[one(n) for n in range(20)])
await tools.ledger.note(text="-".join(order))
await asyncio.gather(*[tools.ledger.pay(to=f"p{n}") for n in range(17)])
"-".join(order)
"""
    result = run(user(on_approval=lambda _: True), script).raise_for_error()
    assert (result.data["result"], len(books.lines)) == (books.lines[0], 18)


def test_equal_calls_that_begin_together_each_make_their_own_writes(user, books):
    crib = user(on_approval=lambda _: True)
    books.hold("before")
    with ThreadPoolExecutor(2) as pool:
        calls = [pool.submit(run, crib) for _ in range(2)]
        eventually(lambda: len(books.lines) == 2)
        books.let_go("before")
        assert [(c.result().error, c.result().warnings) for c in calls] == [(None, [])] * 2
    assert sorted(books.lines[2:]) == ["ana", "ana", "bo", "bo"]


def test_its_approvals_serve_no_other_call_and_end_with_it(gateway, crib, books):
    approve(crib, waiting := run(crib))
    assert crib.tools.call("ledger.pay", {"to": "ana"}).error_code == "APPROVAL_REQUIRED"
    in_store(gateway, "UPDATE journals SET expires_at = 1")
    run(crib)
    assert crib.approvals.get(waiting.approval_id).status == "expired"


def test_a_script_that_itself_needs_approval_is_asked_about_once(user, books):
    asked = []
    crib = user("watched", on_approval=lambda request: asked.append(request.tool) or True)
    assert run(crib).success
    assert asked == ["code.run", "ledger.pay", "ledger.pay"]


def test_one_that_waited_too_long_says_what_it_did_and_does_no_more(gateway, crib, books):
    approve(crib, run(crib))
    in_store(gateway, "UPDATE journals SET expires_at = 1")
    result = run(crib)
    assert "waited too long" in result.error and books.lines[0] in result.error
    assert len(books.lines) == 1


def test_it_goes_on_in_another_session_only_with_the_same_tools(crib, books):
    script = "await tools.db.db_execute(sql='CREATE TABLE t (a)')"

    def in_session(file):
        with crib.session() as session:
            (books.folder / file).touch()
            settings = {"path": str(books.folder / file), "read_only": False}
            assert session.toolkits.configure("sqlite", settings, name="db").status == "ok"
            return run(session, script)

    waiting = in_session("a.db")
    assert in_session("b.db").approval_id != waiting.approval_id
    approve(crib, waiting)
    assert in_session("a.db").success


@pytest.mark.slow
def test_a_gateway_that_is_killed_at_each_step_makes_each_write_once(books):
    limits = {"max_seconds": 10}
    toolkits = [books.toolkits[0], {"toolkit": "code", "config": limits}]
    with LocalGateway(plugins=[PLUGIN], config={"toolkits": toolkits}) as gateway:

        def restart():
            gateway.kill()
            limits["max_seconds"] += 1  # Which must not start it afresh.
            gateway.start()

        def call(action):
            with gateway.client(session=False, on_approval=None) as crib:
                return action(crib)

        def killed_at(place):
            books.hold(place)
            with ThreadPoolExecutor(1) as pool:
                running = pool.submit(call, run)
                books.reached(place)
                restart()
                assert isinstance(running.exception(), UnavailableError) or (
                    running.result().outcome_unknown
                )
            books.let_go(place)

        for name, during_the_write in [("ana", False), ("bo", True)]:
            waiting = call(run)
            restart()
            assert call(run).approval_id == waiting.approval_id
            call(lambda crib, waiting=waiting: approve(crib, waiting))
            restart()
            if during_the_write:
                killed_at(name)
            killed_at(f"after-{name}")
        result = call(run)
    assert books.lines[1:] == ["ana", "bo"]
    assert result.data == {"result": "paid", "output": "CANCELLED: ledg\n"}
    assert 'may not have happened:\n- ledger.pay {"to":"bo"}' in result.warnings[0]


@pytest.mark.slow
def test_it_goes_on_at_another_replica(books, database):
    keys = {"TOOLCRIB_ADMIN_KEY": new_key(), "TOOLCRIB_SECRET_KEY": new_secret_key()}
    options = {"plugins": [PLUGIN], "env": keys}
    options["config"] = {"toolkits": books.toolkits, "store": database.url}
    with (
        LocalGateway(**options) as one,
        LocalGateway(**options) as other,
        one.client(on_approval=None) as here,
        other.client(on_approval=None) as there,
        ThreadPoolExecutor(2) as pool,
    ):
        approve(here, run(here))
        [second] = {result.approval_id for result in pool.map(run, [here, there])}
        here.approvals.approve(second)
        assert run(there).success
    assert books.lines[1:] == ["ana", "bo"]
