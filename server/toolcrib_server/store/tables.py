"""The store's tables as they are today. A change here needs a migration.

Times are seconds since the epoch.
"""

import sqlalchemy as sa

metadata = sa.MetaData()


def _owned_by(target: str, name: str, *, nullable: bool = False) -> sa.Column[str]:
    reference = sa.ForeignKey(target, ondelete="CASCADE")
    return sa.Column(name, sa.Text, reference, nullable=nullable, index=True)


facts = sa.Table(
    "facts",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("sealed", sa.LargeBinary, nullable=False),
)

users = sa.Table(
    "users",
    metadata,
    # Not the name, so that nothing of a deleted user passes to a new one of the same name.
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("name", sa.Text, nullable=False, unique=True),
    sa.Column("role", sa.Text, nullable=False),
    sa.Column("created_at", sa.Double, nullable=False),
    sa.Column("stored_keys", sa.BigInteger, nullable=False, server_default="0"),
    sa.Column("stored_bytes", sa.BigInteger, nullable=False, server_default="0"),
)

keys = sa.Table(
    "keys",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("hash", sa.Text, nullable=False, unique=True),
    _owned_by("users.id", "user_id"),
    sa.Column("created_at", sa.Double, nullable=False),
    sa.Column("expires_at", sa.Double),
)

sessions = sa.Table(
    "sessions",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    _owned_by("users.id", "user_id"),
    _owned_by("sessions.id", "parent_id", nullable=True),
    sa.Column("isolated", sa.Boolean, nullable=False),
    sa.Column("idle_seconds", sa.Double, nullable=False),
    sa.Column("expires_at", sa.Double, nullable=False),
)

configurations = sa.Table(
    "configurations",
    metadata,
    # "operator", a user's id or a session's id.
    sa.Column("scope_id", sa.Text, primary_key=True),
    sa.Column("name", sa.Text, primary_key=True),
    _owned_by("users.id", "user_id", nullable=True),
    _owned_by("sessions.id", "session_id", nullable=True),
    sa.Column("revision", sa.Text, nullable=False),
    sa.Column("sealed", sa.LargeBinary, nullable=False),
)

host_tokens = sa.Table(
    "host_tokens",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("name", sa.Text, nullable=False, unique=True),
    sa.Column("hash", sa.Text, nullable=False, unique=True),
    sa.Column("plugins", sa.JSON, nullable=False),
    sa.Column("toolkits", sa.JSON, nullable=False),
    sa.Column("created_at", sa.Double, nullable=False),
)

states = sa.Table(
    "states",
    metadata,
    sa.Column("user_id", sa.Text, sa.ForeignKey("users.id", ondelete="CASCADE"), primary_key=True),
    sa.Column("key", sa.Text, primary_key=True),
    sa.Column("sealed", sa.LargeBinary, nullable=False),
)

storage = sa.Table(
    "storage",
    metadata,
    sa.Column("user_id", sa.Text, sa.ForeignKey("users.id", ondelete="CASCADE"), primary_key=True),
    sa.Column("space", sa.Text, primary_key=True),
    sa.Column("key", sa.Text, primary_key=True),
    sa.Column("sealed", sa.LargeBinary, nullable=False),
)

library = sa.Table(
    "library",
    metadata,
    # "operator", a user's id or a session's id.
    sa.Column("scope_id", sa.Text, primary_key=True),
    # "resource" or "prompt".
    sa.Column("kind", sa.Text, primary_key=True),
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("user_id", sa.Text, sa.ForeignKey("users.id", ondelete="CASCADE")),
    _owned_by("sessions.id", "session_id", nullable=True),
    sa.Column("revision", sa.Text, nullable=False),
    sa.Column("size", sa.Integer, nullable=False),
    sa.Column("words", sa.Integer, nullable=False),
    sa.Column("about", sa.LargeBinary, nullable=False),
    sa.Column("content", sa.LargeBinary, nullable=False),
    # These two let an owner's totals, and what has changed, be read without touching the content.
    sa.Index("ix_library_totals", "user_id", "size", "words"),
    sa.Index("ix_library_revisions", "scope_id", "kind", "name", "revision"),
)
