"""The readers of SQL, connection strings, names and PostgreSQL's text, under Hypothesis."""

import json
from contextlib import suppress
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st
from psycopg.conninfo import make_conninfo

from toolcrib_worker import ConfigError, ToolError
from toolcrib_worker.toolkits.postgres import _values
from toolcrib_worker.toolkits.postgres._catalog import _readings
from toolcrib_worker.toolkits.postgres._sql import read_sql
from toolcrib_worker.toolkits.postgres._url import parse_url
from toolcrib_worker.toolkits.sql._rows import distinct

CHARACTERS = st.characters(codec="utf-8", exclude_characters="\0")
TEXT = st.text(CHARACTERS)


def made_of(*pieces, **sizes):
    return st.lists(st.sampled_from(pieces), **sizes).map("".join)


DECOYS = made_of("%s", "$1", "$$", "'", '"', "\\", "--", "/*", "*/", ";", "e", "é", " ", max_size=6)


def comment(text):
    return "/* /* " + text.replace("*", "") + " */ %s */"


# Expressions that hold what looks like a placeholder, and what each evaluates to.
EXPRESSIONS = DECOYS.flatmap(
    lambda text: st.sampled_from(
        [
            ("'" + text.replace("'", "''") + "'", text),
            ("E'" + text.replace("\\", "\\\\").replace("'", "\\'") + "'", text),
            ("e''\n'" + text.replace("\\", "\\\\").replace("'", "\\'") + "'", text),
            (f"$tag${text} $tag$", text + " "),
            ('1 AS "x' + text.replace('"', '""') + '"', 1),
            (f"2 {comment(text)}", 2),
            (f"3 -- {text}\n", 3),
            ("7 %size", 3),
            ("a$1", 5),
        ]
    )
)


@pytest.fixture(scope="module")
def server(postgres_server):
    with postgres_server.connect() as connection:
        yield connection.pgconn


@given(st.lists(EXPRESSIONS | st.none(), min_size=1, max_size=6), st.booleans())
def test_placeholders_are_found_where_the_server_finds_them(server, expressions, numbered):
    parts, expected, params = [], [], []
    for expression in [*expressions, None]:
        if expression is None:
            params.append(f"p{len(params)}")
            expression = (f"${len(params)}" if numbered else "%s", params[-1])
        parts.append(expression[0])
        expected.append(str(expression[1]))
    text = f"SELECT {', '.join(parts)} FROM (SELECT 4 AS size, 5 AS a$1) t"
    sql = read_sql(text, has_parameters=True)
    result = server.exec_params(sql.text, [param.encode() for param in params])
    assert (sql.count, result.error_message) == (len(params), b"")
    assert [result.get_value(0, at).decode() for at in range(len(parts))] == expected


@given(
    st.lists(st.sampled_from([" ", "\n", ";", "-- x\n", "--\r"]) | DECOYS.map(comment), max_size=4),
    st.sampled_from(["COMMIT", "end", "Abort", "ROLLBACK", "ROLLBACK TO s", "SELECT 'COMMIT'"]),
    st.sampled_from(["", ";", " -- to", "/**/"]),
)
def test_what_ends_a_transaction_on_the_server_is_recognised(server, before, command, after):
    text = "".join([*before, command, after])
    server.exec_(b"BEGIN; SAVEPOINT s")
    assert server.exec_params(text.encode(), None).error_message == b""
    ended = server.transaction_status == 0
    server.exec_(b"ROLLBACK")
    assert read_sql(text, has_parameters=False).controls_transaction == ended


@given(st.text() | DECOYS)
def test_any_sql_without_parameters_is_sent_as_it_is_or_refused(text):
    with suppress(ToolError):
        assert read_sql(text, has_parameters=False).text == text.encode()


@given(made_of("%s ", "LIMIT%s ", "é ", max_size=30))
def test_a_position_maps_back_to_the_callers_text(text):
    sql = read_sql(text + "!", has_parameters=True)
    assert sql.rewritten.original_position(sql.text.decode().index("!") + 1) == len(text) + 1


@given(TEXT.filter(bool), TEXT.filter(bool))
def test_any_escaped_credentials_survive_both_forms_of_url(user, password):
    expected = {"user": user, "password": password, "host": "h", "dbname": "d"}
    uri = f"postgresql://{quote(user, safe='')}:{quote(password, safe='')}@h/d"
    assert parse_url(uri) == expected
    assert parse_url(make_conninfo(**expected)) == expected


@given(made_of(*"@/:?#&=[] 'xé", min_size=1), st.sampled_from(["", "?application_name=a@b"]))
def test_a_password_needs_no_escaping_in_a_uri(password, query):
    keywords = parse_url(f"postgres://u:{password}@h:5/d{query}")
    found = [keywords[key] for key in ("user", "password", "host", "port", "dbname")]
    assert found == ["u", password, "h", "5", "d"]


@given(
    st.sampled_from(["postgres://u:", "password=", "postgres://h/d?password="]),
    made_of(*"@/:?&=[]%', \\\0", "hunter2", "host=", max_size=8),
)
def test_a_url_is_read_or_refused_without_being_quoted(start, rest):
    try:
        parse_url(start + rest)
    except ConfigError as error:
        assert "hunter2" not in str(error)


@given(st.lists(TEXT | st.none()))
def test_any_text_becomes_the_same_json_string(column):
    cells = [None if text is None else text.encode() for text in column]
    encoded = _values._whole(_values.strings(cells))
    assert [json.loads(item) for item in encoded] == column


@given(st.lists(st.none() | TEXT | made_of(*'{}",\\ ', "NULL"), max_size=5))
def test_an_array_is_read_as_the_server_wrote_it(server, items):
    sql = b"SELECT array(SELECT json_array_elements_text($1::json))"
    text = server.exec_params(sql, [json.dumps(items).encode()]).get_value(0, 0)
    assert json.loads(_values.arrays(_values.strings, b",")([text])[0]) == items


@given(st.lists(st.sampled_from(["a", "a_2", "a_3", "a_2_2", "b"])))
def test_column_names_become_distinct_and_each_first_keeps_its_own(names):
    keys = distinct(names)
    assert len(set(keys)) == len(names)
    assert all(keys[names.index(name)] == name for name in names)


@given(*[made_of(*'."aA é', min_size=1)] * 2)
def test_a_name_as_the_server_quotes_it_is_read_back(server, schema, table):
    sql = b"SELECT format('%I.%I', $1::text, $2::text)"
    name = server.exec_params(sql, [schema.encode(), table.encode()]).get_value(0, 0).decode()
    assert _readings(name)[0] == (schema, table)
