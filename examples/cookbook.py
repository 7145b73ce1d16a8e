"""A tour of Toolcrib from Python.

`make demo` runs it against a throwaway database and gateway. To run it against your own:

    toolcrib serve &
    DATABASE_URL=postgresql://user:password@127.0.0.1/shop python cookbook.py

It works in a schema of its own, `toolcrib_cookbook`, which it creates and drops.
"""

import os
import sys
from contextlib import contextmanager, suppress

import psutil

from toolcrib import Client, ToolcribError

SCHEMA = "toolcrib_cookbook"
ORDERS = f"{SCHEMA}.orders"


def heading(text):
    print(f"\n== {text}")


def call(crib, tool, **arguments):
    """A tool's data. A failure is an ordinary result until `raise_for_error` is asked."""
    return crib.tools.call(tool, arguments).raise_for_error().data


def approve_own_schema(request):
    """The gateway stops each destructive call, and this decides. A real app would ask a person."""
    verdict = SCHEMA in request.arguments_json
    print(f"({'approved' if verdict else 'denied'}: {request.tool})")
    return verdict


def list_toolkits(crib):
    heading("List the toolkits")
    for toolkit in crib.toolkits.list(filter_tags=["database"]):
        print(f"{toolkit.name} (configured: {toolkit.configured}): {toolkit.description}")


def configure(crib, settings):
    heading("Check settings against the schema, without sending them")
    for problem in crib.toolkits.validate("postgres", {"host": "localhost", "port": "default"}):
        print(problem)

    heading("Configure: a worker process starts, and really connects")
    reply = crib.toolkits.configure("postgres", settings)
    print(f"{reply.status}: {reply.message}")
    if reply.status != "ok":
        sys.exit("Check DATABASE_URL.")

    heading("Ensure: no work when the settings are in place")
    print(f"changed: {crib.toolkits.ensure('postgres', settings).changed}")

    heading("List the tools")
    for tool in crib.tools.list(tags=["postgres"]):
        parameters = ", ".join(parameter.name for parameter in tool.input_parameters)
        print(f"{tool.side_effects:5}  {tool.path}({parameters})")


@contextmanager
def sample_orders(crib):
    # Without IF NOT EXISTS, so that the schema that is dropped below is never somebody else's.
    statements = [
        f"CREATE SCHEMA {SCHEMA}",
        f"CREATE TABLE {ORDERS} (id int PRIMARY KEY, total numeric, status text DEFAULT 'open')",
        f"INSERT INTO {ORDERS} SELECT n, n * 1.10 FROM generate_series(1, 2500) AS n",
    ]
    call(crib, "db_transaction", statements=[{"sql": sql} for sql in statements])
    try:
        yield
    finally:
        call(crib, "db_execute", sql=f"DROP SCHEMA {SCHEMA} CASCADE")


def explore(crib):
    heading("List the tables")
    print(*call(crib, "db_list_tables", filter=SCHEMA)["tables"])

    heading("Describe one")
    for column in call(crib, "db_describe_table", table_name=ORDERS)["columns"]:
        print("{column_name:7} {data_type:13} nullable: {is_nullable}".format(**column))


def query_and_update(crib):
    heading("Query with parameters")
    sql = f"SELECT * FROM {ORDERS} WHERE total > $1 ORDER BY id LIMIT $2"
    print(*call(crib, "db_query", sql=sql, params=[100, 2])["rows"], sep="\n")

    heading("Update")
    sql = f"UPDATE {ORDERS} SET status = $1 WHERE id <= $2"
    print(f"affected: {call(crib, 'db_execute', sql=sql, params=['paid', 3])['affected']}")


def approvals(crib):
    heading("A destructive call that is not approved never runs")
    result = crib.tools.call("db_execute", {"sql": "DROP TABLE no_such_table_of_ours"})
    print(f"{result.error_code}: {result.error}")

    heading("The audit log has both decisions")
    for entry in crib.runs.inspect(crib.id)[-6:]:
        print(f"{entry.kind:8}  {entry.subject}  {entry.outcome}")


def stream(crib):
    heading("Stream more rows than one query may return")
    sql = f"SELECT * FROM {ORDERS}"
    capped = call(crib, "db_query", sql=sql)
    print(f"db_query: {capped['row_count']} rows, truncated: {capped['truncated']}")
    with crib.tools.stream("db_stream", {"sql": sql}) as events:
        sizes = [len(event.data["rows"]) for event in events if event.kind == "chunk"]
    events.result.raise_for_error()
    print(f"db_stream: {sum(sizes)} rows, chunks: {len(sizes)}")


def errors(crib, settings):
    heading("Failures are results that a model can act on")
    for tool, arguments in [
        ("db_qeury", {"sql": "SELECT 1"}),
        ("db_query", {"sql": 42}),
        ("db_query", {"sql": f"SELECT * FROM {SCHEMA}.ordres"}),
        ("db_query", {"sql": f"DELETE FROM {ORDERS}"}),
    ]:
        result = crib.tools.call(tool, arguments)
        print(f"{result.error_code}: {result.error}")
    result = crib.tools.call("db_query", {"sql": "SELECT pg_sleep(60)"}, timeout=0.2)
    print(f"{result.error_code}: {result.error}")

    heading("Settings that fail leave the working ones in place")
    reply = crib.toolkits.configure("postgres", settings | {"ssl_mode": "maybe"})
    print(f"{reply.status}: {reply.message}")
    print(f"still answering: {call(crib, 'db_query', sql='SELECT true AS up')['rows']}")


def serving_pid(crib):
    """The process id of the one worker whose count of calls rises with a call, else None."""
    before = {worker.id: worker.calls for worker in crib.admin.workers()}
    call(crib, "db_query", sql="SELECT 1")
    busy = [
        worker.pid for worker in crib.admin.workers() if worker.calls > before.get(worker.id, 0)
    ]
    return busy[0] if len(busy) == 1 else None


def kill_if_local_worker(pid):
    # A remote gateway's process id would name some other process on this machine.
    with suppress(psutil.Error):
        if pid and "toolcrib_worker" in " ".join((process := psutil.Process(pid)).cmdline()):
            process.kill()
            return True
    return False


def survive_a_crash(crib):
    heading("Kill the worker: the next call starts another")
    pid = serving_pid(crib)
    if not kill_if_local_worker(pid):
        print("Left out: it needs a quiet gateway of your own on this machine.")
        return
    print(f"killed worker {pid}")
    sql = f"SELECT count(*) FROM {ORDERS} WHERE status = 'paid'"
    rows = call(crib, "db_query", sql=sql)["rows"]
    print(f"worker {serving_pid(crib)} answers: {rows}")


def main():
    if not (url := os.environ.get("DATABASE_URL")):
        sys.exit("Set DATABASE_URL to a PostgreSQL database, or run `make demo`.")
    settings = {"url": url}
    # The address and key come from TOOLCRIB_URL and TOOLCRIB_KEY, or from the local gateway.
    with Client(on_approval=approve_own_schema) as crib:
        list_toolkits(crib)
        configure(crib, settings)
        with sample_orders(crib):
            explore(crib)
            query_and_update(crib)
            approvals(crib)
            stream(crib)
            errors(crib, settings)
            survive_a_crash(crib)


if __name__ == "__main__":
    try:
        main()
    except ToolcribError as error:
        sys.exit(f"Error: {error}")
