"""The toolkit, and one configured database."""

import ssl
from collections.abc import AsyncIterator
from functools import cache, partial

from toolcrib_worker import ConfigError, SetupContext
from toolcrib_worker.toolkits.mysql._catalog import MysqlCatalog
from toolcrib_worker.toolkits.mysql._guard import grammar, runs_alone
from toolcrib_worker.toolkits.mysql._session import Conventions, MysqlSession
from toolcrib_worker.toolkits.mysql._settings import MysqlConfig
from toolcrib_worker.toolkits.mysql._wire import Wire
from toolcrib_worker.toolkits.sql._connecting import (
    authority_of,
    default_ssl_mode,
    first_to_connect,
    is_socket,
    refuse_sockets,
    with_port,
)
from toolcrib_worker.toolkits.sql._driver import MAX_PLAN_LINES, Call
from toolcrib_worker.toolkits.sql._errors import ServerError
from toolcrib_worker.toolkits.sql._placeholders import Params
from toolcrib_worker.toolkits.sql._rows import Rows
from toolcrib_worker.toolkits.sql._statement import Statement
from toolcrib_worker.toolkits.sql._threaded import ThreadedDatabase
from toolcrib_worker.toolkits.sql._tools import sql_toolkit

_UNKNOWN_ZONE = 1298


class Mysql(ThreadedDatabase[MysqlSession]):
    config: MysqlConfig

    def __init__(self, setup: SetupContext[MysqlConfig]) -> None:
        super().__init__(setup.config)
        self._hosts = setup.config.host.split(",")
        if not setup.trusted:
            refuse_sockets(self._hosts)
        self._authority = authority_of(setup.config, trusted=setup.trusted)
        self._network, port = setup.network, setup.config.port
        self._network.restrict(at if is_socket(at) else with_port(at, port) for at in self._hosts)
        self._conventions: Conventions | None = None

    def statement(self, sql: str, params: Params | None, prefix: str = "") -> Statement:
        assert self._conventions is not None
        return Statement(sql, params, grammar(self._conventions.sql_mode), prefix)

    def catalog(self, call: Call) -> MysqlCatalog:
        return MysqlCatalog(self, call)

    async def explain(self, sql: str, params: Params | None, call: Call, analyze: bool) -> Rows:
        assert self._conventions is not None
        if self._conventions.is_mariadb:
            prefix = "ANALYZE FORMAT=JSON " if analyze else "EXPLAIN FORMAT=JSON "
        else:
            prefix = "EXPLAIN ANALYZE " if analyze else "EXPLAIN FORMAT=TREE "
        return await self.query(self.statement(sql, params, prefix), call, MAX_PLAN_LINES)

    def _runs_alone(self, statement: Statement) -> bool:
        return runs_alone(statement)

    async def _connect(self) -> MysqlSession:
        return await first_to_connect("MySQL", self._hosts, self._resolve, self._connect_to)

    async def _resolve(self, host: str) -> list[str]:
        return [host] if is_socket(host) else await self._network.resolve(host, self.config.port)

    async def _connect_to(self, host: str, address: str) -> MysqlSession:
        config, mode = self.config, str(self.config.ssl_mode)
        if "ssl_mode" not in config.model_fields_set and config.ssl_root_cert != "system":
            mode = default_ssl_mode(address, has_authority=bool(self._authority))
        dial = partial(Wire, config, host, address, _tls(mode, self._authority))
        session = MysqlSession(config)
        try:
            await session.run(lambda: session.open(dial, self._conventions))
        except BaseException as error:
            session.close()
            if isinstance(error, ServerError) and error.data["code"] == _UNKNOWN_ZONE:
                message = "The server does not know that zone. Give an offset, such as +02:00."
                raise ConfigError(message, field="timezone") from None
            raise
        self._conventions = session.conventions
        return session


@cache
def _tls(mode: str, authority: str) -> ssl.SSLContext | str:
    if mode in ("disable", "prefer"):
        return mode
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = mode == "verify-full"
    if "-----BEGIN" in authority:
        context.load_verify_locations(cadata=authority)
    elif authority:
        context.load_verify_locations(authority)
    elif mode == "require":
        context.verify_mode = ssl.CERT_NONE
    else:
        context.load_default_certs()
    return context


mysql = sql_toolkit("mysql", MysqlConfig, dialect="MySQL", colour="#00758f", alias="mariadb")


@mysql.lifespan
async def connect(setup: SetupContext[MysqlConfig]) -> AsyncIterator[Mysql]:
    database = Mysql(setup)
    async with database.opened(setup):
        yield database
