"""Bringing a store's schema up to date.

Each file in `versions` is one step, named `vNNNN_what.py`. A released step never changes.
"""

from pathlib import Path

import sqlalchemy as sa

from toolcrib._protocol.errors import StartupError

VERSION_TABLE = "alembic_version"

_HERE = Path(__file__).parent
REVISIONS = sorted(path.name[1:5] for path in (_HERE / "versions").glob("v*.py"))


def current_revision(connection: sa.Connection) -> str | None:
    if not sa.inspect(connection).has_table(VERSION_TABLE):
        return None
    revision: str | None = connection.scalar(sa.text("SELECT version_num FROM alembic_version"))
    return revision


def known_revision(connection: sa.Connection) -> str | None:
    """Raises `StartupError` for a store from a newer version."""
    revision = current_revision(connection)
    if revision is not None and revision not in REVISIONS:
        raise StartupError(
            f"The store has format {revision}, and this Toolcrib knows formats up to "
            f"{REVISIONS[-1]}. It was left untouched. Upgrade Toolcrib."
        )
    return revision


def upgrade(connection: sa.Connection, to: str = REVISIONS[-1]) -> None:
    """Run the missing steps, in the caller's transaction."""
    if known_revision(connection) == to:
        return
    # Imported here, since most starts need neither its time nor its memory.
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(_HERE).replace("%", "%%"))
    command.upgrade(config, to)
