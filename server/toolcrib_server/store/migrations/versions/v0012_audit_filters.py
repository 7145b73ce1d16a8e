"""Indexes for the audit log's filters, and each run's latest tool."""

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"


def upgrade() -> None:
    op.add_column("runs", sa.Column("tool", sa.Text, nullable=False, server_default=""))
    for name in ("at", "user", "subject"):
        op.create_index(f"ix_audit_{name}", "audit", [name, "id"])
    unusual = sa.text("outcome <> 'ok'")
    op.create_index(
        "ix_audit_outcome",
        "audit",
        ["outcome", "id"],
        sqlite_where=unusual,
        postgresql_where=unusual,
    )
