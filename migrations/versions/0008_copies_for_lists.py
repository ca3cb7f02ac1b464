"""Indexes on the values that searches read, and overviews as ready JSON. `migrate` fills both in."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.execute("DELETE FROM field_values")
    op.add_column("field_values", sa.Column("start", sa.Text().with_variant(sa.Text(collation="C"), "postgresql")))
    op.drop_index("ix_field_values_experiment", "field_values")
    op.create_index("ix_field_values_experiment", "field_values", ["experiment"], postgresql_using="hash")
    for name, columns in {
        "number": ["field", "number", "experiment", "position"],
        "start": ["field", "start", "experiment", "position", "text"],
        "folded": ["field"],
    }.items():
        known = sa.column(name).is_not(None)
        op.create_index(f"ix_field_values_{name}", "field_values", columns, sqlite_where=known, postgresql_where=known)
    op.create_table(
        "overviews",
        sa.Column("experiment", sa.Integer, nullable=False, autoincrement=False),
        sa.Column("overview", sa.Text, nullable=False),
        sa.Column("summary", sa.Text, nullable=False),
        sa.Column("epoch", sa.Integer, nullable=False),
        sa.Column("epochs", sa.Integer, nullable=False),
        sa.PrimaryKeyConstraint("experiment", name="pk_overviews"),
        sa.ForeignKeyConstraint(
            ["experiment"], ["experiments.number"], name="fk_overviews_experiment", ondelete="CASCADE"
        ),
    )
