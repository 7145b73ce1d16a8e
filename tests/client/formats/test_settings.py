import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.client.strategies import values
from toolcrib._formats.settings import check_settings
from toolcrib_worker.toolkits.postgres import postgres

LOGIN = {"host": "db", "database": "shop", "username": "ana", "password": "hunter2"}
NESTED = json.dumps(
    {"properties": {"mounts": {"items": {"properties": {"path": {"x-operator-only": True}}}}}}
)


def problems(config, schema=postgres.spec.schema_json, admin=True):
    return [str(problem) for problem in check_settings(schema, json.dumps(config), admin=admin)]


@pytest.mark.parametrize(
    "config",
    [
        LOGIN,
        LOGIN | {"port": "5433", "read_only": "yes", "statement_timeout": "1.5"},
        {"HOST": "db", "dbname": "shop", "user": "ana", "Password": "hunter2"},
        LOGIN | {"user": "ana"},
        {"dsn": "postgresql://ana@db/shop"},
    ],
)
def test_settings_as_people_write_them_are_accepted(config):
    assert problems(config) == []


def test_every_missing_setting_is_named():
    assert problems({"host": "db", "url": None}) == [
        f"{name}: is required" for name in ("database", "username", "password")
    ]


@pytest.mark.parametrize(
    ("more", "expected"),
    [
        ({"port": "many"}, "port: must be of type integer"),
        ({"prot": 1}, 'prot: is not expected. Did you mean "port"?'),
        ({"user": "bo"}, 'username: is given again as "user", with another value'),
        ({"ssl_mode": "on"}, 'ssl_mode: must be one of "disable", "prefer", "require"'),
    ],
)
def test_a_wrong_setting_is_named(more, expected):
    [problem] = problems(LOGIN | more)
    assert problem.startswith(expected)


def test_an_operator_only_setting_is_found_at_any_depth_and_in_any_spelling():
    config = {"mounts": [{"path": None}, {"PATH": "/srv"}]}
    assert problems(config, NESTED) == []
    assert problems(config, NESTED, admin=False) == [
        "mounts[1].path: may be set only by the operator or an admin"
    ]


@given(st.sampled_from(sorted(postgres.spec.schema["properties"])), values)
def test_no_problem_repeats_a_secret(name, value):
    found = problems(LOGIN | {name: ["hunter2", value]})
    assert found
    assert "hunter2" not in "".join(found)
