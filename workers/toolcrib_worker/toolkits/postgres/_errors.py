"""What can go wrong with a server, and what a model is told about it."""

import re
from typing import Any

from psycopg.pq import DiagnosticField
from psycopg.pq.abc import PGresult

from toolcrib_worker.toolkits.sql._errors import (
    MAX_FIELD_CHARS,
    ONE_STATEMENT,
    USE_EXECUTE,
    ServerError,
)

_QUOTED = re.compile(r'"(.{1,200})"')
_FIELDS = {
    "sqlstate": DiagnosticField.SQLSTATE,
    "message": DiagnosticField.MESSAGE_PRIMARY,
    "detail": DiagnosticField.MESSAGE_DETAIL,
    "hint": DiagnosticField.MESSAGE_HINT,
    "context": DiagnosticField.CONTEXT,
    "table": DiagnosticField.TABLE_NAME,
    "column": DiagnosticField.COLUMN_NAME,
    "constraint": DiagnosticField.CONSTRAINT_NAME,
}

NEEDS_NO_TRANSACTION = "25001"
INVALID_SETTING = "22023"
READ_ONLY = "25006"
UNTYPED_PARAMETER = ("42P08", "42P18")
STALE_PLAN = "0A000"
_UNDEFINED_TABLE = "42P01"
UNDEFINED_OPERATOR = "42883"
_CANCELLED = "57014"
_WORTH_RETRYING = {"40001", "40P01", "55P03"}  # Serialization, deadlock, lock not available.


def server_error(result: PGresult) -> ServerError:
    report: dict[str, Any] = {}
    for name, code in _FIELDS.items():
        if value := result.error_field(code):
            report[name] = value.decode(errors="replace")[:MAX_FIELD_CHARS]
    if position := result.error_field(DiagnosticField.STATEMENT_POSITION):
        report["position"] = int(position)
    sqlstate, message = report["sqlstate"], report.get("message", "")
    if sqlstate == READ_ONLY:
        report.setdefault("hint", USE_EXECUTE)
    if "multiple commands" in message:
        report["hint"] = ONE_STATEMENT
    about_alias = "FROM" in message  # `missing FROM-clause entry` has the same SQLSTATE.
    missing = sqlstate == _UNDEFINED_TABLE and not about_alias and _QUOTED.search(message)
    return ServerError(
        report,
        timed_out=sqlstate == _CANCELLED and "user request" not in message,
        retryable=sqlstate in _WORTH_RETRYING,
        missing_table=missing[1] if missing else "",
    )


def warning_in(notice: PGresult) -> str:
    """A notice's text, if it is a warning about the caller's statement."""
    severity = notice.error_field(DiagnosticField.SEVERITY_NONLOCALIZED)
    # The toolkit's own tidying may roll back where there is no transaction.
    if severity != b"WARNING" or notice.error_field(DiagnosticField.SQLSTATE) == b"25P01":
        return ""
    message = notice.error_field(DiagnosticField.MESSAGE_PRIMARY) or b""
    return message.decode(errors="replace")[:MAX_FIELD_CHARS]
