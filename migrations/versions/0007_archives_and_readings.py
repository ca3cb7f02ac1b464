"""Data sets that a job has yet to decode, files of uploads under way, and tables that are read in several ways."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.postgresql import JSONB

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    json = sa.JSON().with_variant(JSONB(), "postgresql")
    with op.batch_alter_table("datasets") as datasets:
        datasets.alter_column("info", existing_type=json, nullable=True)
        datasets.alter_column("artifact", existing_type=sa.Text, nullable=True)
        datasets.add_column(sa.Column("job_id", sa.Integer))
        datasets.add_column(sa.Column("archives", json))
        datasets.create_foreign_key("fk_datasets_job_id", "jobs", ["job_id"], ["id"])
    op.add_column("deleted_files", sa.Column("not_before", sa.Double, nullable=False, server_default="0"))
    for table in ("releases", "public_uses"):
        op.add_column(table, sa.Column("arrangement", sa.Text, nullable=False, server_default=""))
