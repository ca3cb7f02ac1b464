"""Who made a release, its withdrawal, and the changes of each ledger's caps."""

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"


def upgrade() -> None:
    op.add_column("releases", sa.Column("created_by", sa.Text))
    op.add_column("releases", sa.Column("withdrawn_at", sa.DateTime(timezone=True)))
    op.add_column("releases", sa.Column("withdrawn_by", sa.Text))
    op.add_column("releases", sa.Column("withdrawal_reason", sa.Text))
    op.create_table(
        "cap_changes",
        sa.Column("number", sa.Integer, nullable=False),
        sa.Column("sha256", sa.Text, nullable=False),
        sa.Column("dataset", sa.Text, nullable=False),
        sa.Column("field", sa.Text, nullable=False),
        sa.Column("previous", sa.Double),
        sa.Column("value", sa.Double),
        sa.Column("changed_by", sa.Text),
        sa.Column("changed_at", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("number", name="pk_cap_changes"),
        sa.ForeignKeyConstraint(["sha256"], ["ledgers.sha256"], name="fk_cap_changes_sha256"),
    )
    op.create_index("ix_cap_changes_sha256", "cap_changes", ["sha256"])
