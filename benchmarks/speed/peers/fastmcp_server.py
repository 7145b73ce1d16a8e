"""FastMCP with in-process tools, as fast as its options allow. Arguments: PORT URL NAME=SQL..."""

import sys
from contextlib import asynccontextmanager
from typing import Any

import uvicorn
from fastmcp import FastMCP
from psycopg import AsyncRawCursor
from psycopg.rows import dict_row
from psycopg_pool import AsyncConnectionPool

port, url, *statements = sys.argv[1:]
options = {"autocommit": True, "row_factory": dict_row, "cursor_factory": AsyncRawCursor}
pool = AsyncConnectionPool(url, min_size=4, max_size=8, open=False, kwargs=options)


@asynccontextmanager
async def lifespan(_):
    async with pool:
        yield


server = FastMCP("people", lifespan=lifespan)


@server.tool
async def echo(message: str) -> str:
    return message


def add_query(name, sql):
    @server.tool(name=name)
    async def query(id: int) -> list[dict[str, Any]]:
        async with pool.connection() as connection:
            return await (await connection.execute(sql, [id])).fetchall()


for statement in statements:
    add_query(*statement.split("=", 1))

app = server.http_app(stateless_http=True, json_response=True)
uvicorn.run(app, host="127.0.0.1", port=int(port), log_level="error", access_log=False)
