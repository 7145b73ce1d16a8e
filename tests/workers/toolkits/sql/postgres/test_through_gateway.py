"""What only a real gateway and worker can show."""

import pytest

from tests.support.waiting import eventually
from tests.workers.toolkits.sql.postgres.calling import busy, sessions, sleeping


@pytest.fixture(scope="module")
def crib(gateway, db):
    """One configured client for this file, since each configuration starts a process."""
    with gateway.client(gateway.add_user("postgres-admin", "admin")) as client:
        reply = client.toolkits.configure("pg", {"url": db.url})
        assert reply.status == "ok", reply.message
        assert "superuser" in reply.warnings[0]
        yield client


def test_digits_survive_the_whole_way_there_and_back(crib):
    numbers = "[9223372036854775807,123456789012345678901234567890,0.10000000000000000001]"
    arguments = f'{{"sql": "SELECT $1::json AS j, $2 AS n", "params": [{numbers}, 1.10]}}'
    result = crib.tools.call("db_query", arguments).raise_for_error()
    assert f'"rows":[{{"j":{numbers},"n":"1.10"}}]' in result.data_json


def test_the_servers_report_reaches_the_caller(crib):
    result = crib.tools.call("db_query", {"sql": "SELECT * FROM nope"})
    assert (result.data["sqlstate"], result.data["position"]) == ("42P01", 15)


def test_a_stream_waits_for_its_reader_and_stops_on_the_server_when_left(crib, db):
    endless = {"sql": "SELECT generate_series(1, 1e15) AS n, repeat('x', 1000)"}
    with crib.tools.stream("db_stream", endless, timeout=600) as events:
        assert next(events).data["rows"][0]["n"] == "1"
        eventually(lambda: sessions(db, "wait_event = 'ClientWrite'"))
        assert crib.tools.call("db_query", {"sql": "SELECT 1"}).success
    eventually(lambda: not busy(db))


def test_a_caller_who_goes_away_ends_the_query(crib, db):
    with crib.tools.stream("db_query", {"sql": "SELECT pg_sleep(600)"}, timeout=600):
        eventually(lambda: sleeping(db))
    eventually(lambda: not busy(db))


def test_two_databases_stand_side_by_side_under_two_names(crib, db, database):
    with crib.session() as turn:
        reply = turn.toolkits.configure("postgres", database.settings, name="crm")
        assert reply.status == "ok", reply.message
        names = [
            turn.tools.call(f"{name}.db_query", {"sql": "SELECT current_database() AS name"})
            for name in ("postgres", "crm")
        ]
    assert [result.data["rows"][0]["name"] for result in names] == [db.database, database.database]


def test_a_user_who_is_no_admin_cannot_name_the_servers_files(gateway, new_key, db, tmp_path):
    with gateway.client(new_key("agent")) as agent:
        reply = agent.toolkits.configure("postgres", {"url": f"{db.url}&passfile={tmp_path}/mine"})
    assert reply.status == "error"
    assert "Only the operator or an admin may set passfile" in reply.message
    assert db.password not in reply.message + gateway.log
