"""Every table and view of a dump lists, describes and reads as psql shows it.

A dump is a pair of files, NAME-schema.sql and NAME-data.sql, such as Pagila's.
"""

import csv
import io
import os
import re
import subprocess
from collections import Counter
from dataclasses import replace

from tests.support import programs
from tests.support.postgres import throwaway_postgres

NULL = "<psql's null>"
MAX_ROWS = 1000


class PsqlError(Exception):
    pass


def check(folder, crib):
    with throwaway_postgres() as server:
        for schema in sorted(folder.glob("*-schema.sql")):
            dump = schema.name.removesuffix("-schema.sql")
            with server.new_database() as database:
                psql(database, f"--file={schema}", f"--file={folder / f'{dump}-data.sql'}")
                reply = crib.toolkits.configure("postgres", database.settings)
                if reply.status != "ok":
                    raise RuntimeError(reply.message)
                for subject, faults in _check_database(database, crib.tools):
                    yield f"{dump} {subject}", faults


def _check_database(database, tools):
    kinds = {
        name if schema == "public" else f"{schema}.{name}": kind
        for schema, name, kind, _ in psql_rows(database, r"\dtvm *.*")[1:]
        if schema not in ("pg_catalog", "pg_toast", "information_schema")
    }
    shown = {name: psql(database, rf"--command=\d {name}") for name in kinds}
    listed = tools.call("db_list_tables", {"limit": 1000}).raise_for_error().data["details"]
    ours = {name: about["kind"] for name, about in listed.items()}
    theirs = {name: kind for name, kind in kinds.items() if "\nPartition of: " not in shown[name]}
    yield f"lists {len(ours)} tables and views", _differences("list", ours.items(), theirs.items())

    for name in kinds:  # Partitions too, which are not listed but can be asked for.
        table = tools.call("db_describe_table", {"table_name": name}).raise_for_error().data
        summary, faults = _check_rows(database, tools, name)
        faults += _check_columns(table, psql_rows(database, rf"\d {name}")[1:])
        faults += _check_keys(table, shown[name])
        yield f"{name} ({len(table['columns'])} columns, {summary})", faults


def _check_columns(table, shown):
    def default(column):
        if "generated" in column:
            return f"generated always as ({column['generated']}) stored"
        if "identity" in column:
            return f"generated {column['identity'].lower()} as identity"
        return column["column_default"] or ""

    ours = [
        (place, c["column_name"], c["data_type"], c["is_nullable"] == "NO", default(c))
        for place, c in enumerate(table["columns"])
    ]
    theirs = [
        (place, name, kind, nullable == "not null", value)
        for place, (name, kind, _, nullable, value) in enumerate(shown)
    ]
    return _differences("columns", ours, theirs)


def _check_keys(table, shown):
    def section(title):
        return "".join(re.findall(rf"^{title}:\n((?:    .*\n)+)", shown, re.MULTILINE))

    primary = [", ".join(table["primary_key"])] if table["primary_key"] else []
    indexes = [(index["name"], index["unique"]) for index in table["indexes"]]
    foreign = [
        (k["name"], ", ".join(k["columns"]), k["references"], ", ".join(k["referenced_columns"]))
        for k in table["foreign_keys"]
    ]
    their_primary = re.findall(r"PRIMARY KEY, btree \((.+?)\)", shown)
    their_indexes = re.findall(r'^ +"(.+?)" (PRIMARY|UNIQUE)?', section("Indexes"), re.MULTILINE)
    their_foreign = re.findall(
        r'"([^"]+)" FOREIGN KEY \((.+?)\) REFERENCES (.+?)\((.+?)\)',
        section("Foreign-key constraints"),
    )
    return [
        *_differences("primary key", primary, their_primary),
        *_differences("indexes", indexes, [(name, bool(kind)) for name, kind in their_indexes]),
        *_differences("foreign keys", foreign, their_foreign),
    ]


def _check_rows(database, tools, name):
    select = {"sql": f"SELECT * FROM {name}"}
    first = tools.call("db_query", select)
    try:
        header, *theirs = psql_rows(database, select["sql"])
    except PsqlError as error:  # A materialized view that was never populated.
        alike = not first.success and first.data["message"] in str(error)
        return "refused by the server", [] if alike else [f"psql says {error}; we {first.error}"]

    data = first.raise_for_error().data
    with tools.stream("db_stream", select) as events:
        rows = [row for event in events if event.kind == "chunk" for row in event.data["rows"]]
    events.result.raise_for_error()
    ours = [tuple(_as_text(row[c["name"]], c["type"]) for c in data["columns"]) for row in rows]
    faults = _differences("rows", ours, map(tuple, theirs))
    if [column["name"] for column in data["columns"]] != header:
        faults.append(f"columns: {data['columns']}, where psql has {header}")
    if (data["rows"], data["truncated"]) != (rows[:MAX_ROWS], len(rows) > MAX_ROWS):
        faults.append("db_query's rows are not the first of db_stream's")
    return f"{len(rows)} rows", faults


def _as_text(value, kind):
    """A value of ours in psql's notation."""
    if value is None:
        return NULL
    if isinstance(value, bool):
        return "t" if value else "f"
    if isinstance(value, list):
        return "{" + ",".join(_as_element(item, kind) for item in value) + "}"
    if kind.startswith("timestamp"):
        return value.replace("T", " ").replace("+00:00", "+00")
    return str(value)


def _as_element(item, kind):
    text = "NULL" if item is None else _as_text(item, kind)
    if isinstance(item, str) and (text.upper() in ("", "NULL") or re.search(r'[\s{}",\\]', text)):
        return '"' + re.sub(r'["\\]', r"\\\g<0>", text) + '"'
    return text


def _differences(what, ours, theirs):
    ours, theirs = Counter(ours), Counter(theirs)
    return [
        f"{what}: {extra.total()} only in {whose}, such as {next(iter(extra))!r:.300}"
        for whose, extra in (("ours", ours - theirs), ("psql's", theirs - ours))
        if extra
    ]


def psql(database, *arguments):
    env = {"PGPASSWORD": database.password, "PGTZ": "UTC", "PGCLIENTENCODING": "UTF8"}
    options = ["--no-psqlrc", "--quiet", "--set=ON_ERROR_STOP=1"]
    done = subprocess.run(
        [programs.require("psql"), *options, *arguments, replace(database, password="").url],
        env=os.environ | env | {"PGDATESTYLE": "ISO", "LC_ALL": "C"},
        capture_output=True,
        check=False,
    )
    if done.returncode:
        raise PsqlError(done.stderr.decode())
    return done.stdout.decode()


def psql_rows(database, command):
    """What psql prints for a command, its heading first."""
    text = psql(database, "--csv", f"--pset=null={NULL}", f"--command={command}")
    return list(csv.reader(io.StringIO(text, newline="")))
