"""Record the format that each experiment's copies for lists were written in. Those without one count as stale."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    op.add_column("overviews", sa.Column("format", sa.Text, nullable=False, server_default=""))
    op.create_index("ix_overviews_format", "overviews", ["format"])
