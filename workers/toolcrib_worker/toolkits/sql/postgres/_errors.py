"""What can go wrong with a server, and what a model is told about it."""

from typing import Any

from psycopg.pq import DiagnosticField
from psycopg.pq.abc import PGresult

from toolcrib_worker import ToolError

_MAX_FIELD_CHARS = 2000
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
UNDEFINED_TABLE = "42P01"
UNDEFINED_OPERATOR = "42883"
_CANCELLED = "57014"
_WORTH_RETRYING = {"40001", "40P01", "55P03"}  # Serialization, deadlock, lock not available.

# For errors that PostgreSQL gives no hint with.
_HINTS = {
    "25006": "The transaction is read-only. Make changes with db_execute, if you have that tool.",
    "42P18": "Give the parameter a type, as in $1::text.",
}
_ONE_STATEMENT = "Send one statement a call. db_transaction takes a list of them."
_TAKE_LESS_TIME = "Narrow the statement (db_explain shows its plan), or allow it more time."

_GIVE_AUTHORITY = (
    "Give the certificate of the authority that signed the server's as ssl_root_cert (in a url, "
    "sslrootcert=FILE). To encrypt without checking who answers, give none and set ssl_mode to "
    '"require" (in a url, sslmode=require).'
)
_CONNECT_ADVICE = {
    "does not support SSL": (
        "ssl_mode",
        'Turn TLS on at the server or, if you trust the network, set ssl_mode to "disable" '
        "(in a url, sslmode=disable).",
    ),
    "certificate verify failed": ("ssl_root_cert", _GIVE_AUTHORITY),
    "root certificate file": ("ssl_root_cert", _GIVE_AUTHORITY),
    "does not match host name": (
        "host",
        "Use a name that the certificate holds, or give ssl_root_cert and set ssl_mode to "
        '"verify-ca" (in a url, sslmode=verify-ca).',
    ),
    "password": ("password", "Check username and password."),
    "SASL authentication failed": ("password", "Check username and password."),  # PgBouncer.
    'FATAL: database "': ("database", "Check database."),
    "was not found": ("host", "Check host."),
    "Connection refused": ("", "Check host and port, and that the server is running."),
}


class ConnectError(ToolError):
    """No connection could be made, so nothing was sent."""

    def __init__(self, reason: str) -> None:
        self.field, advice = next(
            (found for sign, found in _CONNECT_ADVICE.items() if sign in reason), ("", "")
        )
        crowded = "too many" in reason or "connection slots" in reason
        super().__init__(
            f"Could not connect to PostgreSQL: {reason.rstrip('.')}. {advice}".rstrip(),
            code="OVERLOADED" if crowded else "TOOL_ERROR",
            retryable=self.field in ("", "host"),
        )


class ConnectionLostError(ToolError):
    def __init__(self, reason: str) -> None:
        self._cause = reason.strip().partition("\n")[0].rstrip(".")
        super().__init__(f"The connection to PostgreSQL was lost: {self._cause}.", retryable=True)

    def during_write(self) -> ToolError:
        return ToolError(
            f"The connection to PostgreSQL was lost after the change was sent: {self._cause}. "
            "It may or may not have been made. Look before you send it again.",
            outcome_unknown=True,
        )


class ServerError(ToolError):
    """The server refused a statement. `data` is its report, which callers may add to."""

    data: dict[str, Any]

    def __init__(self, result: PGresult) -> None:
        report: dict[str, Any] = {"sqlstate": "", "message": "", "hint": None, "position": None}
        for name, code in _FIELDS.items():
            if value := result.error_field(code):
                report[name] = value.decode(errors="replace")[:_MAX_FIELD_CHARS]
        if position := result.error_field(DiagnosticField.STATEMENT_POSITION):
            report["position"] = int(position)
        self.sqlstate: str = report["sqlstate"]
        report["hint"] = report["hint"] or _HINTS.get(self.sqlstate)
        if "multiple commands" in report["message"]:
            report["hint"] = _ONE_STATEMENT
        timed_out = self.sqlstate == _CANCELLED and "user request" not in report["message"]
        if timed_out:
            report["hint"] = report["hint"] or _TAKE_LESS_TIME
        super().__init__(
            report["message"],
            code="TIMEOUT" if timed_out else "TOOL_ERROR",
            data=report,
            retryable=self.sqlstate in _WORTH_RETRYING,
        )

    def __str__(self) -> str:
        report = self.data
        where = f", at character {report['position']}" if report["position"] else ""
        lines = [f"{report['message']} (SQLSTATE {self.sqlstate}{where})"]
        lines += [
            f"{name.capitalize()}: {report[name]}"
            for name in ("detail", "hint", "context")
            if report.get(name)
        ]
        return "\n".join([*lines, *getattr(self, "__notes__", ())])


def invalid(message: str) -> ToolError:
    return ToolError(message, code="INVALID_ARGUMENTS")
