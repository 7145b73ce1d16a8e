"""What a released version stored opens whole."""

import sqlite3
from contextlib import closing

import pytest

from tests.server.store.released.write import ADMIN_KEY, CODE, HERE, ITEM, PICTURE, gateway_on
from tests.support.probing import data
from toolcrib_server.datadir import STORE_FILE

pytestmark = pytest.mark.slow


@pytest.fixture(params=sorted(HERE.glob("*.sql")), ids=lambda path: path.stem)
def upgraded(request, tmp_path):
    """Today's gateway on a release's store, and ana's key."""
    script, url = request.param.read_text("utf-8"), ""
    if "postgres" in request.param.name:
        database = request.getfixturevalue("database")
        database.run(script)
        url = database.url
    else:
        with closing(sqlite3.connect(tmp_path / STORE_FILE)) as store:
            store.executescript(script)
    with gateway_on(url, data_dir=tmp_path) as gateway:
        yield gateway, script.partition("\n")[0].removeprefix("-- ana: ")


def test_everything_that_was_stored_still_works(upgraded):
    gateway, key = upgraded
    with (
        gateway.client(ADMIN_KEY, session=False) as admin,
        gateway.client(key, session=False) as ana,
    ):
        assert [token.name for token in admin.admin.host_tokens()] == ["rack"]
        assert data(ana, "hall.opens", {"code": CODE}) is True
        assert data(ana, "attic.opens", {"code": CODE}) is True
        assert ana.resources.get("ring.bin").content == PICTURE
        assert [found.name for found in ana.resources.search("refunds")] == ["returns.md"]
        assert ana.prompts.render("greeting", {"name": "Bo"}) == "Hello, Bo."
        assert [each.status for each in ana.connections.list()] == ["connected"]

        story = [(row.outcome, row.approver) for row in ana.runs.inspect("evening")]
        assert story[0][0] == "APPROVAL_REQUIRED" and story[-1] == ("ok", "admin")
        assert {"evening", "recorded"} <= {run.id for run in ana.runs.list()}
        assert [row.user for row in admin.runs.entries(tool="swap", outcome="ok")] == ["ana"]
        with ana.session(replay="recorded") as replay:
            again = replay.tools.call("hall.opens", {"code": CODE})
        assert (again.replayed, again.data) == (True, True)

        admin.approvals.approve(ana.tools.call("attic.swap", {"item": "new"}).approval_id)
        assert data(ana, "attic.swap", {"item": "new"}) == ITEM
