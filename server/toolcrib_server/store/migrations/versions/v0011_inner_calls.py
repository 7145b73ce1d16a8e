"""Calls that tools make, and the journals of calls that are paused."""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    op.add_column("audit", sa.Column("parent_call_id", sa.Text, nullable=False, server_default=""))
    op.create_table(
        "journals",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column(
            "user_id", sa.Text, sa.ForeignKey("users.id", ondelete="CASCADE"), nullable=False
        ),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("digest", "holder")),
        *(
            sa.Column(name, sa.Double, nullable=False)
            for name in ("held_until", "expires_at", "finished_at")
        ),
        sa.Column("sealed", sa.LargeBinary, nullable=False),
    )
    op.create_index("ix_journals_user_id", "journals", ["user_id"])
    op.create_index("ix_journals_digest", "journals", ["digest"])
    journal = sa.ForeignKey("journals.id", ondelete="CASCADE")
    op.create_table(
        "journal_steps",
        sa.Column("journal_id", sa.Text, journal, primary_key=True),
        sa.Column("key", sa.Text, primary_key=True),
        sa.Column("sealed", sa.LargeBinary, nullable=False),
    )
