"""A run's rows are found by their user too, so reading somebody else's costs nothing."""

from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    op.drop_index("ix_audit_run")
    op.create_index("ix_audit_run", "audit", ["run_id", "user_id", "id"])
