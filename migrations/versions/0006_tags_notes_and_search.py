"""An experiment's tags and notes, and the values that searches read. `migrate` fills those in."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.postgresql import JSONB

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    tags = sa.JSON().with_variant(JSONB(), "postgresql")
    op.add_column("experiments", sa.Column("tags", tags, nullable=False, server_default="[]"))
    op.add_column("experiments", sa.Column("notes", sa.Text, nullable=False, server_default=""))
    op.create_table(
        "field_values",
        sa.Column("field", sa.Text, nullable=False),
        sa.Column("experiment", sa.Integer, nullable=False),
        sa.Column("position", sa.Integer, nullable=False, autoincrement=False),
        sa.Column("number", sa.Double),
        sa.Column("text", sa.Text),
        sa.Column("folded", sa.Text),
        sa.PrimaryKeyConstraint("field", "experiment", "position", name="pk_field_values"),
        sa.ForeignKeyConstraint(
            ["experiment"], ["experiments.number"], name="fk_field_values_experiment", ondelete="CASCADE"
        ),
        sqlite_with_rowid=False,
    )
    op.create_index("ix_field_values_experiment", "field_values", ["experiment"])
