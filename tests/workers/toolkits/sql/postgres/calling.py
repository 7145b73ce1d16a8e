"""Short ways to call the toolkit in this process, and to watch it from the server's side."""

from functools import partial

from tests.workers.toolkits.sql import calling
from toolcrib_worker.toolkits.postgres import postgres

configured = partial(calling.configured, postgres)
refusal = partial(calling.refusal, postgres)


def sessions(database, condition="true"):
    """The process ids of the toolkit's sessions in a database."""
    rows = database.run(
        "SELECT pid FROM pg_stat_activity WHERE datname = current_database()"
        f" AND application_name = 'toolcrib' AND {condition}"
    )
    return [pid for (pid,) in rows]


def sleeping(database):
    return sessions(database, "wait_event = 'PgSleep'")


def busy(database):
    return sessions(database, "state <> 'idle'")
