"""One row for the store's tests to write and read."""

import sqlalchemy as sa

from toolcrib_server.store import tables
from toolcrib_server.store.sealing import new_secret_key

KEY = new_secret_key()


def put(value):
    def work(transaction):
        transaction.execute(tables.facts.delete().where(tables.facts.c.name == "n"))
        transaction.execute(tables.facts.insert(), {"name": "n", "sealed": value})
        transaction.changed("fact", "n")

    return work


def get(connection, name="n"):
    return connection.scalar(sa.select(tables.facts.c.sealed).where(tables.facts.c.name == name))
