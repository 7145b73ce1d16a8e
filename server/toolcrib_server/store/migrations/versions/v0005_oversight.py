"""Users' origins, the audit log, approvals, questions and recordings."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"

_SERIAL = sa.BigInteger().with_variant(sa.Integer, "sqlite")


def _required(kind: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name in names]


def _owner(target: str, name: str, **options: Any) -> sa.Column[str]:
    return sa.Column(
        name, sa.Text, sa.ForeignKey(target, ondelete="CASCADE"), nullable=False, **options
    )


def upgrade() -> None:
    op.add_column("users", sa.Column("origin", sa.Text, nullable=False, server_default="local"))
    op.create_index("ix_users_origin", "users", ["origin"])
    op.add_column(
        "sessions", sa.Column("record", sa.Boolean, nullable=False, server_default=sa.false())
    )
    op.add_column("sessions", sa.Column("replay", sa.Text))
    _audit()
    _approvals()
    _recordings()


def _audit() -> None:
    op.create_table(
        "audit",
        sa.Column("id", _SERIAL, primary_key=True),
        *_required(sa.Double, "at", "duration_ms"),
        *_required(sa.Text, "kind", "user_id", "user", "actor", "role", "subject", "arguments"),
        *_required(sa.Text, "outcome", "detail", "run_id", "session_id", "call_id"),
        *_required(sa.Text, "approval_id", "approver"),
        *_required(sa.Boolean, "outcome_unknown", "replayed"),
        sa.Index("ix_audit_run", "run_id", "id"),
        sa.Index("ix_audit_call", "call_id"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "runs",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("user_id", sa.Text, primary_key=True),
        *_required(sa.Text, "user"),
        *_required(sa.Double, "started_at", "last_at"),
        *_required(sa.BigInteger, "calls", "failures"),
        sa.Index("ix_runs_latest", "last_at", "id"),
        sa.Index("ix_runs_user", "user_id", "last_at", "id"),
        sqlite_with_rowid=False,
    )


def _approvals() -> None:
    op.create_table(
        "approvals",
        sa.Column("id", sa.Text, primary_key=True),
        _owner("users.id", "user_id"),
        *_required(sa.Text, "user", "tool", "judged_path", "tool_digest", "digest", "run_id"),
        *_required(sa.Text, "session_id", "status", "decided_by", "reason"),
        *_required(sa.Boolean, "open"),
        *_required(sa.Double, "created_at", "expires_at"),
        *_required(sa.LargeBinary, "sealed"),
        sa.Index("ix_approvals_user", "user_id", "status"),
        sa.Index("ix_approvals_digest", "digest"),
        sa.Index("ix_approvals_status", "status", "created_at"),
    )
    op.create_table(
        "approval_grants",
        _owner("sessions.id", "session_id", primary_key=True),
        sa.Column("tool_digest", sa.Text, primary_key=True),
        *_required(sa.Text, "approval_id", "approver"),
    )
    op.create_table(
        "questions",
        sa.Column("id", sa.Text, primary_key=True),
        _owner("users.id", "user_id", index=True),
        *_required(sa.Boolean, "answered"),
        *_required(sa.Double, "expires_at"),
        *_required(sa.LargeBinary, "sealed"),
    )


def _recordings() -> None:
    op.create_table(
        "recorded_runs",
        _owner("users.id", "user_id", primary_key=True),
        sa.Column("run_id", sa.Text, primary_key=True),
        *_required(sa.BigInteger, "size"),
        *_required(sa.Double, "at"),
    )
    op.create_table(
        "recordings",
        sa.Column("id", _SERIAL, primary_key=True),
        *_required(sa.Text, "user_id", "run_id", "key"),
        *_required(sa.LargeBinary, "sealed"),
        sa.ForeignKeyConstraint(
            ["user_id", "run_id"],
            ["recorded_runs.user_id", "recorded_runs.run_id"],
            ondelete="CASCADE",
        ),
        sa.Index("ix_recordings_call", "user_id", "run_id", "key", "id"),
    )
    op.create_table(
        "replay_cursors",
        _owner("sessions.id", "session_id", primary_key=True),
        sa.Column("key", sa.Text, primary_key=True),
        *_required(sa.BigInteger, "taken"),
    )
