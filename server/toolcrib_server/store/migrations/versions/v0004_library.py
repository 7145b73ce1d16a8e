"""Resources and prompts."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    session = sa.ForeignKey("sessions.id", ondelete="CASCADE")
    op.create_table(
        "library",
        *(sa.Column(key, sa.Text, primary_key=True) for key in ("scope_id", "kind", "name")),
        sa.Column("user_id", sa.Text, sa.ForeignKey("users.id", ondelete="CASCADE")),
        sa.Column("session_id", sa.Text, session, index=True),
        sa.Column("revision", sa.Text, nullable=False),
        *(sa.Column(total, sa.Integer, nullable=False) for total in ("size", "words")),
        *(sa.Column(sealed, sa.LargeBinary, nullable=False) for sealed in ("about", "content")),
    )
    op.create_index("ix_library_totals", "library", ["user_id", "size", "words"])
    op.create_index("ix_library_revisions", "library", ["scope_id", "kind", "name", "revision"])
