"""A run's rows are indexed by user too, and a column gets a plain name."""

from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    op.drop_index("ix_audit_run")
    op.create_index("ix_audit_run", "audit", ["run_id", "user_id", "id"])
    op.alter_column("approvals", "judged_path", new_column_name="granted_path")
