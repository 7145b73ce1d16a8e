"""The `sqlite` toolkit."""

from toolcrib_worker.toolkits.sqlite._toolkit import sqlite

__all__ = ["sqlite"]
