"""Each configuration's home."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.add_column("configurations", sa.Column("home", sa.Text))
