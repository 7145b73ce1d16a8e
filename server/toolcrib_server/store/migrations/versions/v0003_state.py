"""Saved state, and tools' storage."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    for total in ("stored_keys", "stored_bytes"):
        op.add_column("users", sa.Column(total, sa.BigInteger, nullable=False, server_default="0"))
    for table, keys in (("states", ["key"]), ("storage", ["space", "key"])):
        user = sa.ForeignKey("users.id", ondelete="CASCADE")
        op.create_table(
            table,
            sa.Column("user_id", sa.Text, user, primary_key=True),
            *(sa.Column(key, sa.Text, primary_key=True) for key in keys),
            sa.Column("sealed", sa.LargeBinary, nullable=False),
        )
