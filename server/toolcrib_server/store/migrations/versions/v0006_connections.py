"""Users' connections to providers, and the links that lead to them."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def _user() -> sa.ForeignKey:
    return sa.ForeignKey("users.id", ondelete="CASCADE")


def upgrade() -> None:
    op.create_table(
        "connections",
        sa.Column("user_id", sa.Text, _user(), primary_key=True),
        sa.Column("provider", sa.Text, primary_key=True),
        sa.Column("revision", sa.Text, nullable=False),
        sa.Column("lease_until", sa.Double, nullable=False),
        sa.Column("sealed", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "connection_links",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("user_id", sa.Text, _user(), nullable=False, index=True),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("provider", "status", "error")),
        sa.Column("expires_at", sa.Double, nullable=False),
        sa.Column("sealed", sa.LargeBinary, nullable=False),
    )
