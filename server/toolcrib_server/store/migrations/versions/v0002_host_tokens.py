"""The tokens of remote worker hosts."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "host_tokens",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("name", sa.Text, nullable=False, unique=True),
        sa.Column("hash", sa.Text, nullable=False, unique=True),
        sa.Column("plugins", sa.JSON, nullable=False),
        sa.Column("toolkits", sa.JSON, nullable=False),
        sa.Column("created_at", sa.Double, nullable=False),
    )
