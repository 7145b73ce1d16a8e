"""The store's tables as they are today. A change here needs a migration.

Times are seconds since the epoch. Binary columns are sealed, and listed in `resealing.PLACES`.
"""

from typing import Any

import sqlalchemy as sa

metadata = sa.MetaData()


def _owned_by(target: str, name: str, *, nullable: bool = False) -> sa.Column[str]:
    reference = sa.ForeignKey(target, ondelete="CASCADE")
    return sa.Column(name, sa.Text, reference, nullable=nullable, index=True)


facts = sa.Table(
    "facts",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("sealed", sa.LargeBinary, nullable=False),
)

users = sa.Table(
    "users",
    metadata,
    # Not the name, so that nothing of a deleted user passes to a new one of the same name.
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("name", sa.Text, nullable=False, unique=True),
    sa.Column("role", sa.Text, nullable=False),
    sa.Column("created_at", sa.Double, nullable=False),
    # "local", an identity provider's URL, or the id of the backend whose end user it is.
    sa.Column("origin", sa.Text, nullable=False, server_default="local", index=True),
    sa.Column("stored_keys", sa.BigInteger, nullable=False, server_default="0"),
    sa.Column("stored_bytes", sa.BigInteger, nullable=False, server_default="0"),
)

keys = sa.Table(
    "keys",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("hash", sa.Text, nullable=False, unique=True),
    _owned_by("users.id", "user_id"),
    sa.Column("created_at", sa.Double, nullable=False),
    sa.Column("expires_at", sa.Double),
)

sessions = sa.Table(
    "sessions",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    _owned_by("users.id", "user_id"),
    _owned_by("sessions.id", "parent_id", nullable=True),
    sa.Column("isolated", sa.Boolean, nullable=False),
    sa.Column("record", sa.Boolean, nullable=False, server_default=sa.false()),
    sa.Column("replay", sa.Text),
    sa.Column("idle_seconds", sa.Double, nullable=False),
    sa.Column("expires_at", sa.Double, nullable=False),
)

configurations = sa.Table(
    "configurations",
    metadata,
    # "operator", a user's id or a session's id.
    sa.Column("scope_id", sa.Text, primary_key=True),
    sa.Column("name", sa.Text, primary_key=True),
    _owned_by("users.id", "user_id", nullable=True),
    _owned_by("sessions.id", "session_id", nullable=True),
    sa.Column("revision", sa.Text, nullable=False),
    sa.Column("sealed", sa.LargeBinary, nullable=False),
    # Names its folder on worker hosts. Where it is null, the revision does.
    sa.Column("home", sa.Text),
)

host_tokens = sa.Table(
    "host_tokens",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("name", sa.Text, nullable=False, unique=True),
    sa.Column("hash", sa.Text, nullable=False, unique=True),
    sa.Column("plugins", sa.JSON, nullable=False),
    sa.Column("toolkits", sa.JSON, nullable=False),
    sa.Column("created_at", sa.Double, nullable=False),
)

states = sa.Table(
    "states",
    metadata,
    sa.Column("user_id", sa.Text, sa.ForeignKey("users.id", ondelete="CASCADE"), primary_key=True),
    sa.Column("key", sa.Text, primary_key=True),
    sa.Column("sealed", sa.LargeBinary, nullable=False),
)

storage = sa.Table(
    "storage",
    metadata,
    sa.Column("user_id", sa.Text, sa.ForeignKey("users.id", ondelete="CASCADE"), primary_key=True),
    sa.Column("space", sa.Text, primary_key=True),
    sa.Column("key", sa.Text, primary_key=True),
    sa.Column("sealed", sa.LargeBinary, nullable=False),
)

library = sa.Table(
    "library",
    metadata,
    # "operator", a user's id or a session's id.
    sa.Column("scope_id", sa.Text, primary_key=True),
    # "resource" or "prompt".
    sa.Column("kind", sa.Text, primary_key=True),
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("user_id", sa.Text, sa.ForeignKey("users.id", ondelete="CASCADE")),
    _owned_by("sessions.id", "session_id", nullable=True),
    sa.Column("revision", sa.Text, nullable=False),
    sa.Column("size", sa.Integer, nullable=False),
    sa.Column("words", sa.Integer, nullable=False),
    sa.Column("about", sa.LargeBinary, nullable=False),
    sa.Column("content", sa.LargeBinary, nullable=False),
    # These two let an owner's totals, and what has changed, be read without touching the content.
    sa.Index("ix_library_totals", "user_id", "size", "words"),
    sa.Index("ix_library_revisions", "scope_id", "kind", "name", "revision"),
)


def _required(kind: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name in names]


def _defaulted(kind: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False, server_default="") for name in names]


def _keyed_by(target: str, name: str) -> sa.Column[str]:
    return sa.Column(name, sa.Text, sa.ForeignKey(target, ondelete="CASCADE"), primary_key=True)


_SERIAL = sa.BigInteger().with_variant(sa.Integer, "sqlite")

NOT_OK = sa.text("outcome <> 'ok'")
"""Only these rows are in the index of outcomes, and a query must say so to use it."""

# It refers to no other table, since it outlives users and sessions.
audit = sa.Table(
    "audit",
    metadata,
    sa.Column("id", _SERIAL, primary_key=True),
    *_required(sa.Double, "at", "duration_ms"),
    *_required(sa.Text, "kind", "user_id", "user", "actor", "role", "subject", "arguments"),
    *_required(sa.Text, "outcome", "detail", "run_id", "session_id", "call_id"),
    *_required(sa.Text, "approval_id", "approver"),
    *_required(sa.Boolean, "outcome_unknown", "replayed"),
    *_defaulted(sa.Text, "rule", "result", "parent_call_id"),
    sa.Index("ix_audit_run", "run_id", "user_id", "id"),
    sa.Index("ix_audit_call", "call_id"),
    *(sa.Index(f"ix_audit_{name}", name, "id") for name in ("at", "user", "subject")),
    sa.Index("ix_audit_outcome", "outcome", "id", sqlite_where=NOT_OK, postgresql_where=NOT_OK),
    # Or ids would start again once every row was purged, behind an export's last one.
    sqlite_autoincrement=True,
)

runs = sa.Table(
    "runs",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("user_id", sa.Text, primary_key=True),
    *_required(sa.Text, "user"),
    *_required(sa.Double, "started_at", "last_at"),
    *_required(sa.BigInteger, "calls", "failures"),
    *_defaulted(sa.Text, "tool"),
    sa.Index("ix_runs_latest", "last_at", "id"),
    sa.Index("ix_runs_user", "user_id", "last_at", "id"),
    sqlite_with_rowid=False,
)

approvals = sa.Table(
    "approvals",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("user_id", sa.Text, sa.ForeignKey("users.id", ondelete="CASCADE"), nullable=False),
    *_required(sa.Text, "user", "tool", "granted_path", "tool_digest", "digest", "run_id"),
    *_required(sa.Text, "session_id", "status", "decided_by", "reason"),
    # Whether the same call, sent without an approval id, still finds it.
    *_required(sa.Boolean, "open"),
    *_required(sa.Double, "created_at", "expires_at"),
    *_required(sa.LargeBinary, "sealed"),
    sa.Index("ix_approvals_user", "user_id", "status"),
    sa.Index("ix_approvals_digest", "digest"),
    sa.Index("ix_approvals_status", "status", "created_at"),
    *_defaulted(sa.Text, "role", "masked"),
    sa.Column("previewable", sa.Boolean, nullable=False, server_default=sa.false()),
    sa.Column("revision", sa.BigInteger, nullable=False, server_default="1"),
    sa.Index("ix_approvals_revision", "revision"),
)

approval_previews = sa.Table(
    "approval_previews",
    metadata,
    _keyed_by("approvals.id", "approval_id"),
    *_required(sa.LargeBinary, "sealed"),
)

rule_uses = sa.Table(
    "rule_uses",
    metadata,
    sa.Column("id", _SERIAL, primary_key=True),
    *_required(sa.Text, "user_id", "rule"),
    *_required(sa.Double, "at"),
    sa.Index("ix_rule_uses_user", "user_id", "at"),
)

notifications = sa.Table(
    "notifications",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    *_required(sa.Text, "hook", "body"),
    *_required(sa.Integer, "attempts"),
    *_required(sa.Double, "created_at", "due_at"),
    sa.Index("ix_notifications_hook", "hook", "created_at"),
)

approval_grants = sa.Table(
    "approval_grants",
    metadata,
    _keyed_by("sessions.id", "session_id"),
    sa.Column("tool_digest", sa.Text, primary_key=True),
    *_required(sa.Text, "approval_id", "approver"),
)

# One for each call that has been paused for an inner call's approval.
journals = sa.Table(
    "journals",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    _owned_by("users.id", "user_id"),
    # Of the user, the tool and the arguments.
    *_required(sa.Text, "digest"),
    # The one attempt that may go on with it, and until when.
    *_required(sa.Text, "holder"),
    *_required(sa.Double, "held_until", "expires_at", "finished_at"),
    *_required(sa.LargeBinary, "sealed"),
    sa.Index("ix_journals_digest", "digest"),
)

journal_steps = sa.Table(
    "journal_steps",
    metadata,
    _keyed_by("journals.id", "journal_id"),
    sa.Column("key", sa.Text, primary_key=True),
    *_required(sa.LargeBinary, "sealed"),
)

questions = sa.Table(
    "questions",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    _owned_by("users.id", "user_id"),
    *_required(sa.Boolean, "answered"),
    *_required(sa.Double, "expires_at"),
    *_required(sa.LargeBinary, "sealed"),
)

recorded_runs = sa.Table(
    "recorded_runs",
    metadata,
    _keyed_by("users.id", "user_id"),
    sa.Column("run_id", sa.Text, primary_key=True),
    *_required(sa.BigInteger, "size"),
    *_required(sa.Double, "at"),
)

recordings = sa.Table(
    "recordings",
    metadata,
    sa.Column("id", _SERIAL, primary_key=True),
    *_required(sa.Text, "user_id", "run_id", "key"),
    *_required(sa.LargeBinary, "sealed"),
    sa.ForeignKeyConstraint(
        ["user_id", "run_id"], ["recorded_runs.user_id", "recorded_runs.run_id"], ondelete="CASCADE"
    ),
    sa.Index("ix_recordings_call", "user_id", "run_id", "key", "id"),
)

replay_cursors = sa.Table(
    "replay_cursors",
    metadata,
    _keyed_by("sessions.id", "session_id"),
    sa.Column("key", sa.Text, primary_key=True),
    *_required(sa.BigInteger, "taken"),
)

connections = sa.Table(
    "connections",
    metadata,
    _keyed_by("users.id", "user_id"),
    sa.Column("provider", sa.Text, primary_key=True),
    # Changes with the tokens.
    *_required(sa.Text, "revision"),
    # Until then, one gateway alone may refresh them.
    *_required(sa.Double, "lease_until"),
    *_required(sa.LargeBinary, "sealed"),
)

connection_links = sa.Table(
    "connection_links",
    metadata,
    # The hash of the link's `state` parameter.
    sa.Column("id", sa.Text, primary_key=True),
    _owned_by("users.id", "user_id"),
    *_required(sa.Text, "provider", "status", "error"),
    *_required(sa.Double, "expires_at"),
    *_required(sa.LargeBinary, "sealed"),
)

# Browsers that are signed in to the console, and links that will sign one in.
sign_ins = sa.Table(
    "sign_ins",
    metadata,
    sa.Column("hash", sa.Text, primary_key=True),
    _owned_by("users.id", "user_id"),
    *_required(sa.Double, "expires_at"),
)
