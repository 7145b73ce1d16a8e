"""Reading SQL that has `?` placeholders, and importing the toolkits."""

import sqlite3
import subprocess
import sys
from contextlib import closing, suppress

from hypothesis import given
from hypothesis import strategies as st

from toolcrib_worker import ToolError
from toolcrib_worker.toolkits.mysql._guard import grammar
from toolcrib_worker.toolkits.sql._statement import Statement
from toolcrib_worker.toolkits.sqlite._session import GRAMMAR

GRAMMARS = st.sampled_from([GRAMMAR, grammar(""), grammar("ANSI_QUOTES,NO_BACKSLASH_ESCAPES")])
TRICKY = st.lists(st.sampled_from([*"'\"`\\?;#é ", "%s", ":a", "--", "/*"]), max_size=8).map(
    "".join
)


@given(st.text() | TRICKY, GRAMMARS)
def test_sql_without_parameters_is_sent_as_written_or_refused(text, syntax):
    with suppress(ToolError):
        assert Statement(text, None, syntax).text() == text


@given(TRICKY, GRAMMARS, st.sampled_from(["?", "%s", ":a"]))
def test_nothing_in_a_string_a_name_or_a_comment_is_a_placeholder(text, syntax, mark):
    string, name = text.replace("\\", "\\\\").replace("'", "''"), text.replace("`", "``")
    sql = f"SELECT '{string}' AS `x{name}`, -- {text}\n /* {text.replace('*', '')} */ "
    statement = Statement(sql + mark, {"a": 1} if mark == ":a" else [1], syntax)
    assert statement.text() == sql + "?"
    with closing(sqlite3.connect(":memory:")) as database:
        assert database.execute(statement.text(), statement.values).fetchone()[1] == 1


def test_importing_the_toolkits_starts_no_thread():
    modules = (f"toolcrib_worker.toolkits.{name}" for name in ("postgres", "mysql", "sqlite"))
    code = f"import {', '.join(modules)}, psutil; print(psutil.Process().num_threads())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "1\n"
