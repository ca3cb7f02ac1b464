"""What the audits of deleted experiments have refuted."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.postgresql import JSONB

revision = "0013"
down_revision = "0012"

_JSON = sa.JSON(none_as_null=True).with_variant(JSONB(none_as_null=True), "postgresql")


def upgrade() -> None:
    op.create_table(
        "refutations",
        sa.Column("audit_id", sa.Text, nullable=False),
        sa.Column("sha256", sa.Text, nullable=False),
        sa.Column("spec", _JSON, nullable=False),
        sa.Column("entry", _JSON, nullable=False),
        sa.Column("noise_norm", sa.Double, nullable=False),
        sa.PrimaryKeyConstraint("audit_id", name="pk_refutations"),
    )
