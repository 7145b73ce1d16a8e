"""PyMySQL's connection, giving the server's own text. All use of its private parts is here."""

import re
import socket
import ssl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from decimal import Decimal
from typing import Any

import pymysql
from pymysql.constants import CLIENT
from pymysql.protocol import FieldDescriptorPacket, MysqlPacket

from toolcrib_worker import to_json
from toolcrib_worker.toolkits.mysql._settings import MysqlConfig
from toolcrib_worker.toolkits.sql._connecting import CONNECT_SECONDS, ConnectError, is_socket
from toolcrib_worker.toolkits.sql._errors import (
    MAX_FIELD_CHARS,
    ONE_STATEMENT,
    STANDBY,
    USE_EXECUTE,
    ConnectionLostError,
    ServerError,
)
from toolcrib_worker.toolkits.sql._statement import Statement

_RESET_CONNECTION = 0x1F
_EXTENDED_METADATA = (1 << 3).to_bytes(4, "little")
_FIXED_FIELD_BYTES = 13

_SYNTAX, _NO_SUCH_TABLE = 1064, 1146
_ENDED = {0, 1053, 1927, 2006, 2013, 2014, 4031}
_TIMED_OUT = {1969, 3024}
_WORTH_RETRYING = {1205, 1213}  # A lock's wait ran out; a deadlock.
_NO_FILE = "The toolkit never sends a file. Use INSERT."
_HINTS = {1792: USE_EXECUTE, 1836: STANDBY, 3948: _NO_FILE, 4166: _NO_FILE}
_NAMED = re.compile(r"near '(.{1,40})|(?:column|Table) '(?:[^']*\.)?([^']+)'", re.DOTALL)


def literal(value: Any) -> str:
    """A value as SQL. Text is in hex, which no quote, backslash or `sql_mode` can turn into SQL."""
    if isinstance(value, str | list | dict):
        text = value if isinstance(value, str) else to_json(value)
        return f" _utf8mb4 X'{text.encode().hex()}' "
    return f" {value if isinstance(value, Decimal) else to_json(value)} "


class Field(FieldDescriptorPacket):
    name: str
    type_code: int
    charsetnr: int
    flags: int

    def read_struct(self, fmt: str) -> tuple[Any, ...]:
        rest = len(self.get_all_data()) - self._position  # type: ignore[attr-defined]
        self.is_json = b"\x01\x04json" in self.read(rest - _FIXED_FIELD_BYTES)
        """To MariaDB, JSON is text with this mark."""
        return tuple(super().read_struct(fmt))


class Wire(pymysql.Connection):
    _result: Any
    _greeting = True

    def __init__(self, config: MysqlConfig, host: str, address: str, tls: ssl.SSLContext | str):
        """`tls` is a context, `prefer` or `disable`. Raises `ConnectError`."""
        super().__init__(
            host=host,
            user=config.username,
            password=config.password.get_secret_value().encode(),
            database=config.database,
            ssl=None if isinstance(tls, str) else tls,
            ssl_disabled=tls == "disable",
            client_flag=CLIENT.FOUND_ROWS,  # UPDATE counts the rows that match, as elsewhere.
            conv={},
            use_unicode=False,
            autocommit=None,
            read_timeout=CONNECT_SECONDS,
            program_name="toolcrib",
            defer_connect=True,
        )
        try:
            link = _open_socket(address, config.port)
            self._handle = link.dup()  # TLS takes the original over.
            try:
                self.connect(link)
            except BaseException:
                self._handle.close()
                raise
        except (pymysql.Error, OSError) as error:
            cause = error.args[-1] if isinstance(error, pymysql.Error) else error
            raise ConnectError("MySQL", f"{address}: {cause}"[:MAX_FIELD_CHARS]) from None
        self._read_timeout = None

    @property
    def is_mariadb(self) -> bool:
        return "MariaDB" in self.get_server_info()

    @property
    def unread(self) -> bool:
        return bool(self._result and (self._result.unbuffered_active or self._result.has_next))

    @property
    def warning_count(self) -> int:
        return int(self._result.warning_count)

    @property
    def summary(self) -> bytes:
        """Such as `Records: 2  Duplicates: 1`."""
        return bytes(self._result.message or b"")

    def start(self, sql: str, statement: Statement | None = None) -> list[Field]:
        """Send a statement, and read up to its rows."""
        with _explained(statement):
            self.query(sql, unbuffered=True)
        return list(self._result.fields) if self._result.field_count else []

    def fetch(self, count: int) -> list[tuple[bytes | None, ...]]:
        rows, read = list[Any](), self._result._read_rowdata_packet_unbuffered
        try:
            with _explained():
                while len(rows) < count and (row := read()) is not None:
                    rows.append(row)
        except BaseException:
            self._result.unbuffered_active = False
            raise
        return rows

    def skip_results(self) -> None:
        """A procedure may give several."""
        while self._result.has_next:
            with _explained():
                self.next_result(unbuffered=True)
            while self.fetch(64):
                pass

    def select(self, sql: str, statement: Statement | None = None) -> list[list[Any]]:
        """For the toolkit's own SQL. Each value is text or None."""
        self.start(sql, statement)
        rows = self.fetch(2**31)
        return [[None if v is None else v.decode(errors="replace") for v in row] for row in rows]

    def reset(self) -> None:
        """Roll back, and drop variables, locks, temporary tables and settings."""
        with _explained():
            self._execute_command(_RESET_CONNECTION, b"")  # type: ignore[attr-defined]
            self._read_ok_packet()  # type: ignore[attr-defined]

    def hang_up(self) -> None:
        """From any thread. Whatever waits on the connection then fails."""
        with suppress(OSError):
            self._handle.shutdown(socket.SHUT_RDWR)

    def disconnect(self) -> None:
        if self._result:
            self._result.unbuffered_active = False  # Or PyMySQL would read the rest.
        with suppress(pymysql.Error):
            self.close()
        self._handle.close()

    def write_packet(self, payload: bytes) -> None:
        if self._greeting and self.is_mariadb:
            # With the lowest flag off, MariaDB reads its own flags from the end of the filler.
            payload = bytes([payload[0] & ~1]) + payload[1:28] + _EXTENDED_METADATA + payload[32:]
        self._greeting &= len(payload) == 32  # A request for TLS, after which it is sent again.
        super().write_packet(payload)

    def _read_packet(self, packet_type: type[MysqlPacket] = MysqlPacket) -> Any:
        wanted = Field if packet_type is FieldDescriptorPacket else packet_type
        return super()._read_packet(wanted)  # type: ignore[no-untyped-call]


def _open_socket(address: str, port: int) -> socket.socket:
    if not is_socket(address):
        link = socket.create_connection((address, port), CONNECT_SECONDS)
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        link.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        return link
    link = socket.socket(socket.AF_UNIX)
    try:
        link.connect(address)
    except OSError:
        link.close()
        raise
    return link


@contextmanager
def _explained(statement: Statement | None = None) -> Iterator[None]:
    try:
        yield
    except pymysql.Error as error:
        number, message = error.args if len(error.args) == 2 else (0, str(error))
        if number in _ENDED:
            raise ConnectionLostError("MySQL", message or "it is closed") from None
        raise _failure(number, message, getattr(error, "sqlstate", None), statement) from None
    except RuntimeError:  # The server asked for a file, which PyMySQL does not send.
        raise ConnectionLostError("MySQL", _NO_FILE) from None


def _failure(
    number: int, message: str, sqlstate: str | None, statement: Statement | None
) -> ServerError:
    hint = STANDBY if number == 1290 and "read-only" in message else _HINTS.get(number)
    position = None
    if statement:
        if number == _SYNTAX and any(token.text == ";" for token in statement.tokens[:-1]):
            hint = ONE_STATEMENT
        if named := _NAMED.search(message.rpartition("' at line ")[0] or message):
            # What follows a placeholder is not as the caller wrote it.
            quoted = named[named.lastindex or 0].partition("?")[0].partition(" _utf8mb4 X")[0]
            position = statement.position_of(quoted.rstrip())
    report = {"sqlstate": sqlstate, "code": number, "message": message[:MAX_FIELD_CHARS]}
    missing = _NAMED.search(message) if number == _NO_SUCH_TABLE else None
    return ServerError(
        report | {"hint": hint, "position": position},
        timed_out=number in _TIMED_OUT,
        retryable=number in _WORTH_RETRYING,
        missing_table=(missing and missing[2]) or "",
    )
