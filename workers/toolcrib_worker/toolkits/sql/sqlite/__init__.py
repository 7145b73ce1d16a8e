"""The `sqlite` toolkit."""

from toolcrib_worker.toolkits.sql.sqlite._toolkit import sqlite

__all__ = ["sqlite"]
