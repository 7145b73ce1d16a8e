"""What can go wrong with any database, and what a model is told about it."""

from typing import Any

from toolcrib_worker import ToolError

MAX_FIELD_CHARS = 2000
MAX_WARNINGS = 10
ONE_STATEMENT = "Send one statement a call. db_transaction takes a list of them."
USE_EXECUTE = "The transaction is read-only. Make changes with db_execute, if you have that tool."
STANDBY = "The server is a read-only standby. Configure the primary's address to make changes."
TAKE_LESS_TIME = "Narrow the statement (db_explain shows its plan), or allow it more time."


class ServerError(ToolError):
    """The database refused a statement. `data` is its report, which callers may add to."""

    data: dict[str, Any]

    def __init__(
        self,
        report: dict[str, Any],
        *,
        timed_out: bool = False,
        retryable: bool = False,
        missing_table: str = "",
    ) -> None:
        report = {"sqlstate": None, "message": "", "hint": None, "position": None} | report
        if timed_out:
            report["hint"] = report["hint"] or TAKE_LESS_TIME
        self.sqlstate: str = report["sqlstate"] or ""
        self.missing_table = missing_table
        code = "TIMEOUT" if timed_out else "TOOL_ERROR"
        super().__init__(report["message"], code=code, data=report, retryable=retryable)

    def __str__(self) -> str:
        report = self.data
        facts = [f"SQLSTATE {self.sqlstate}" if self.sqlstate else report.get("code")]
        facts.append(report["position"] and f"at character {report['position']}")
        about = ", ".join(map(str, filter(None, facts)))
        lines = [f"{report['message']} ({about})" if about else report["message"]]
        lines += [
            f"{name.capitalize()}: {report[name]}"
            for name in ("detail", "hint", "context")
            if report.get(name)
        ]
        return "\n".join([*lines, *getattr(self, "__notes__", ())])


class ConnectionLostError(ToolError):
    def __init__(self, server: str, reason: str) -> None:
        self._lost = f"The connection to {server} was lost"
        self._cause = reason.strip().partition("\n")[0].rstrip(".")
        super().__init__(f"{self._lost}: {self._cause}.", retryable=True)

    def during_write(self) -> ToolError:
        return ToolError(
            f"{self._lost} after the change was sent: {self._cause}. "
            "It may or may not have been made. Look before you send it again.",
            outcome_unknown=True,
        )


class UncheckedError(Exception):
    """Something may have an effect that a rollback does not undo. `source` is what leads to it."""

    def __init__(self, cause: str, source: str = "", function: str = "") -> None:
        super().__init__(f"{cause}, and the {source} uses it" if source else cause)
        allow = f'If it is safe, add "{function}" to the setting allow_functions.'
        self.remedy = allow if function else ""


def invalid(message: str) -> ToolError:
    return ToolError(message, code="INVALID_ARGUMENTS")


def controls_transaction(verb: str) -> ToolError:
    return invalid(
        f"{verb.upper()} cannot be used: every call is a transaction of its own. "
        "To make several changes as one, use db_transaction."
    )


def not_a_read(cause: str, remedy: str = "") -> ToolError:
    advice = f"Use db_execute, if you have that tool. {remedy}".rstrip()
    return ToolError(f"This tool is read-only: {cause}. {advice}", code="DENIED")


def uncountable(command: str) -> ToolError:
    return ToolError(
        f"The database does not count the rows that {command} changes, so max_affected cannot be "
        "checked. Nothing was changed. Use it with INSERT, UPDATE or DELETE."
    )


def writes_in_a_read(command: str) -> ToolError:
    return ToolError(
        f"A tool reads unless it says otherwise, and {command.upper()} may do more. "
        "Add side_effects: write."
    )


def name_statement(error: ToolError, number: int) -> None:
    """Say which of a transaction's statements failed."""
    note = f"That was statement {number}. The whole transaction changed nothing."
    error.data = (error.data or {}) | {"statement": number}
    if isinstance(error, ServerError):
        error.add_note(note)
    else:
        error.args = (f"{error} {note}",)
