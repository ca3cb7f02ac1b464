"""Releases and their ledgers; audits, DP-SGD baselines and privacy curves."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.postgresql import JSONB

revision = "0003"
down_revision = "0002"

JSON = sa.JSON().with_variant(JSONB(), "postgresql")


def refers(table: str, column: str, target: str, ondelete: str | None = None) -> sa.ForeignKeyConstraint:
    return sa.ForeignKeyConstraint([column], [target], name=f"fk_{table}_{column}", ondelete=ondelete)


def made_by_a_job(table: str) -> list[sa.schema.SchemaItem]:
    return [
        sa.Column("number", sa.Integer, nullable=False),
        sa.Column("id", sa.Text, nullable=False),
        sa.Column("experiment_id", sa.Text, nullable=False),
        sa.Column("job_id", sa.Integer, nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("number", name=f"pk_{table}"),
        sa.UniqueConstraint("id", name=f"uq_{table}_id"),
        sa.UniqueConstraint("job_id", name=f"uq_{table}_job_id"),
        refers(table, "job_id", "jobs.id"),
    ]


def upgrade() -> None:
    op.create_table(
        "evaluations",
        *made_by_a_job("evaluations"),
        sa.Column("privatization_id", sa.Text),
        sa.Column("request", JSON, nullable=False),
        sa.Column("result", JSON),
        refers("evaluations", "experiment_id", "experiments.id", "CASCADE"),
        refers("evaluations", "privatization_id", "privatizations.id", "CASCADE"),
        sa.Index("ix_evaluations_experiment_id", "experiment_id"),
        sa.Index("ix_evaluations_privatization_id", "privatization_id"),
    )
    op.create_table(
        "ledgers",
        sa.Column("sha256", sa.Text, nullable=False),
        sa.Column("id", sa.Text, nullable=False),
        sa.Column("cap", sa.Double),
        sa.PrimaryKeyConstraint("sha256", name="pk_ledgers"),
    )
    op.create_table(
        "releases",
        *made_by_a_job("releases"),
        sa.Column("sha256", sa.Text, nullable=False),
        sa.Column("privatization_id", sa.Text, nullable=False),
        sa.Column("protects", sa.Text, nullable=False),
        sa.Column("budget", sa.Double, nullable=False),
        sa.Column("pool_start", sa.Integer, nullable=False),
        sa.Column("pool_stop", sa.Integer, nullable=False),
        sa.Column("certificate", JSON, nullable=False),
        sa.Column("artifact", sa.Text),
        sa.Column("model_sha256", sa.Text),
        sa.Column("accuracy", sa.Double),
        refers("releases", "sha256", "ledgers.sha256"),
        sa.Index("ix_releases_sha256", "sha256"),
        sa.Index("ix_releases_privatization_id", "privatization_id"),
    )
    op.create_table(
        "public_uses",
        sa.Column("release_id", sa.Text, nullable=False),
        sa.Column("sha256", sa.Text, nullable=False),
        sa.Column("rows", sa.Integer, nullable=False),
        sa.PrimaryKeyConstraint("release_id", "sha256", name="pk_public_uses"),
        refers("public_uses", "release_id", "releases.id"),
        refers("public_uses", "sha256", "ledgers.sha256"),
    )
