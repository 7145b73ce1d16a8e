"""Bringing a store's schema up to date.

Each file in `versions` is one step, named `vNNNN_what.py`. A released step never changes.
"""

from pathlib import Path

import sqlalchemy as sa

from toolcrib._protocol.errors import StartupError
from toolcrib_server.store.tables import metadata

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
    if (revision := known_revision(connection)) == to:
        return None
    if revision is None and to == REVISIONS[-1]:
        return _create(connection)
    # Imported here, since most starts need neither its time nor its memory.
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(_HERE).replace("%", "%%"))
    return command.upgrade(config, to)


def _create(connection: sa.Connection) -> None:
    """What all the steps would make, with Alembic's note that they have run."""
    metadata.create_all(connection, checkfirst=False)
    column = sa.Column("version_num", sa.String(32), nullable=False)
    key = sa.PrimaryKeyConstraint(column, name=f"{VERSION_TABLE}_pkc")
    (versions := sa.Table(VERSION_TABLE, sa.MetaData(), column, key)).create(connection)
    connection.execute(versions.insert(), {"version_num": REVISIONS[-1]})
