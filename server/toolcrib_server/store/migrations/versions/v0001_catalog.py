"""Users, their keys, sessions and configurations."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def _owned_by(target: str, name: str, *, nullable: bool = False) -> sa.Column[str]:
    reference = sa.ForeignKey(target, ondelete="CASCADE")
    return sa.Column(name, sa.Text, reference, nullable=nullable, index=True)


def upgrade() -> None:
    op.create_table(
        "facts",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("sealed", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "users",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("name", sa.Text, nullable=False, unique=True),
        sa.Column("role", sa.Text, nullable=False),
        sa.Column("created_at", sa.Double, nullable=False),
    )
    op.create_table(
        "keys",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("hash", sa.Text, nullable=False, unique=True),
        _owned_by("users.id", "user_id"),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Column("expires_at", sa.Double),
    )
    op.create_table(
        "sessions",
        sa.Column("id", sa.Text, primary_key=True),
        _owned_by("users.id", "user_id"),
        _owned_by("sessions.id", "parent_id", nullable=True),
        sa.Column("isolated", sa.Boolean, nullable=False),
        sa.Column("idle_seconds", sa.Double, nullable=False),
        sa.Column("expires_at", sa.Double, nullable=False),
    )
    op.create_table(
        "configurations",
        sa.Column("scope_id", sa.Text, primary_key=True),
        sa.Column("name", sa.Text, primary_key=True),
        _owned_by("users.id", "user_id", nullable=True),
        _owned_by("sessions.id", "session_id", nullable=True),
        sa.Column("revision", sa.Text, nullable=False),
        sa.Column("sealed", sa.LargeBinary, nullable=False),
    )
