"""Ledgers that several contents share, the sketches by which tables find them, and epsilon with its cap."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.postgresql import JSONB

revision = "0011"
down_revision = "0010"

_JSON = sa.JSON(none_as_null=True).with_variant(JSONB(none_as_null=True), "postgresql")


def upgrade() -> None:
    op.add_column("datasets", sa.Column("joined", _JSON))
    op.add_column("ledgers", sa.Column("epsilon_cap", sa.Double))
    op.add_column("ledgers", sa.Column("deleted_name", sa.Text))
    op.add_column("releases", sa.Column("spending", _JSON))
    op.add_column("releases", sa.Column("person_column", sa.Text))
    op.create_table(
        "joined_contents",
        sa.Column("sha256", sa.Text, nullable=False),
        sa.Column("group_id", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("sha256", name="pk_joined_contents"),
    )
    op.create_index("ix_joined_contents_group_id", "joined_contents", ["group_id"])
    op.create_table(
        "public_copies",
        sa.Column("public_sha256", sa.Text, nullable=False),
        sa.Column("sha256", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("public_sha256", "sha256", name="pk_public_copies"),
    )
    op.create_table(
        "sketches",
        sa.Column("id", sa.Integer, nullable=False),
        sa.Column("dataset", sa.Text),
        sa.Column("part", sa.Text, nullable=False),
        sa.Column("sha256", sa.Text, nullable=False),
        sa.Column("arrangement", sa.Text, nullable=False),
        sa.Column("is_recovered", sa.Boolean, nullable=False),
        sa.Column("sketch", sa.LargeBinary, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_sketches"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_sketches_dataset", "sketches", ["dataset"])
    op.create_index("ix_sketches_sha256", "sketches", ["sha256"])
