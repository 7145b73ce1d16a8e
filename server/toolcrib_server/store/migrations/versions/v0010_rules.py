"""Rules, previews and notifications."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    for table, names in (("audit", ("rule", "result")), ("approvals", ("role", "masked"))):
        for name in names:
            op.add_column(table, sa.Column(name, sa.Text, nullable=False, server_default=""))
    op.add_column(
        "approvals", sa.Column("previewable", sa.Boolean, nullable=False, server_default=sa.false())
    )
    op.add_column(
        "approvals", sa.Column("revision", sa.BigInteger, nullable=False, server_default="1")
    )
    op.create_index("ix_approvals_revision", "approvals", ["revision"])
    approval = sa.ForeignKey("approvals.id", ondelete="CASCADE")
    op.create_table(
        "approval_previews",
        sa.Column("approval_id", sa.Text, approval, primary_key=True),
        sa.Column("sealed", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "rule_uses",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
        sa.Column("user_id", sa.Text, nullable=False),
        sa.Column("rule", sa.Text, nullable=False),
        sa.Column("at", sa.Double, nullable=False),
    )
    op.create_index("ix_rule_uses_user", "rule_uses", ["user_id", "at"])
    op.create_table(
        "notifications",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("hook", sa.Text, nullable=False),
        sa.Column("body", sa.Text, nullable=False),
        sa.Column("attempts", sa.Integer, nullable=False),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Column("due_at", sa.Double, nullable=False),
    )
    op.create_index("ix_notifications_hook", "notifications", ["hook", "created_at"])
