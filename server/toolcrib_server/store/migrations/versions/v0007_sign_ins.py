"""Sign-ins to the console."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    user = sa.ForeignKey("users.id", ondelete="CASCADE")
    op.create_table(
        "sign_ins",
        sa.Column("hash", sa.Text, primary_key=True),
        sa.Column("user_id", sa.Text, user, nullable=False, index=True),
        sa.Column("expires_at", sa.Double, nullable=False),
    )
