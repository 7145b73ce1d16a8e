import json
from urllib.parse import quote

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from tests.support.waiting import eventually
from toolcrib._formats.shape import Shape
from toolcrib_server.catalog.drafts import split_secrets
from toolcrib_server.identity.redaction import MASK, Redactor

SCHEMA = json.dumps(
    {
        "properties": {
            "password": {"writeOnly": True, "x-aliases": ["pass"]},
            "headers": {"additionalProperties": {"writeOnly": True}},
        }
    }
)


@given(st.text(min_size=8), st.text(), st.text())
def test_a_secret_is_masked_however_it_was_written(secret, before, after):
    assume(secret.strip() and secret not in MASK)
    redact = Redactor([secret])
    for form in (secret, repr(secret)[1:-1], json.dumps(secret)[1:-1], quote(secret, safe="")):
        assert all(form not in part for part in redact(before + form + after).split(MASK))


@given(st.text(min_size=1), st.dictionaries(st.text(), st.text() | st.integers()))
def test_redacted_json_is_still_json(secret, members):
    value = members | {"found": secret}
    assert json.loads(Redactor([secret]).json(json.dumps(value))).keys() == value.keys()


def test_secrets_are_found_by_schema_alias_and_inside_urls():
    settings = {
        "PASS": "first-secret",
        "headers": {"X-Key": "second-secret"},
        "mirror": "https://ana:third%20secret@example.org/",
        "user": "ana",
    }
    redact = Redactor.for_settings(Shape(json.loads(SCHEMA)), json.dumps(settings))
    assert redact("ana first-secret second-secret third secret") == f"ana {MASK} {MASK} {MASK}"


@pytest.mark.parametrize(
    ("name", "value", "is_secret"),
    [
        ("NODE_ENV", "production", False),
        ("AWS_REGION", "eu-west-1", False),
        ("MEMORY_FILE_PATH", "/srv/notes/v2.json", False),
        ("Accept", "application/json", False),
        ("API_TOKEN", "production", True),
        ("DB_PW", "swordfish", True),
        ("ACME", "hunter2!", True),
        ("ACME", "ghp_aB3dE6gH9jK2mN5p", True),
    ],
)
def test_of_variables_only_the_secret_ones_are_masked(name, value, is_secret):
    env = {"additionalProperties": {"writeOnly": True}, "x-variables": True}
    shape, settings = Shape({"properties": {"env": env}}), {"env": {name: value}}
    redact = Redactor.for_settings(shape, json.dumps(settings))
    assert redact(f"in {value}") == f"in {MASK if is_secret else value}"
    assert split_secrets(shape, settings) == ({"env": {}}, [("env", name)])


def test_a_short_secret_is_masked_as_a_word_only():
    assert Redactor(["a"])("password a failed") == f"password {MASK} failed"


def test_a_careless_plugin_leaks_its_secret_nowhere(gateway, crib):
    token = "marker-8c1f0e7d"
    crib.toolkits.configure("locker", {"token": token})
    events = []
    failure = crib.tools.call("locker.leak", on_event=events.append)
    crash = crib.tools.call("locker.leak", {"crash": True})
    assert (failure.error, failure.data) == (f"raised {MASK}", {"sent": MASK})
    assert events[0].data["message"] == f"logged {MASK}"
    assert f"printed {MASK}" in crash.error
    eventually(lambda: f"printed {MASK}" in gateway.log)
    assert token not in gateway.log + crash.error
