"""Experiments, their results, uploaded data sets and the job queue."""

from datetime import datetime

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.postgresql import JSONB

revision = "0001"
down_revision = None

JSON = sa.JSON().with_variant(JSONB(), "postgresql")
TIME = sa.DateTime(timezone=True)


def created_at() -> sa.Column[datetime]:
    return sa.Column("created_at", TIME, nullable=False)


def belongs_to(table: str, column: str, target: str) -> sa.ForeignKeyConstraint:
    return sa.ForeignKeyConstraint([column], [target], name=f"fk_{table}_{column}", ondelete="CASCADE")


def upgrade() -> None:
    op.create_table(
        "jobs",
        sa.Column("id", sa.Integer, nullable=False),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("owner_id", sa.Text, nullable=False),
        sa.Column("experiment_id", sa.Text),
        sa.Column("queue", sa.Text, nullable=False),
        sa.Column("priority", sa.Integer, nullable=False),
        sa.Column("status", sa.Text, nullable=False),
        sa.Column("attempt", sa.Integer, nullable=False),
        sa.Column("crashes", sa.Integer, nullable=False),
        sa.Column("lease_ends", sa.Double),
        sa.Column("stage", sa.Text, nullable=False),
        sa.Column("done", sa.BigInteger, nullable=False),
        sa.Column("total", sa.BigInteger, nullable=False),
        sa.Column("error_code", sa.Text),
        sa.Column("error_detail", sa.Text),
        created_at(),
        sa.Column("started_at", TIME),
        sa.Column("finished_at", TIME),
        sa.PrimaryKeyConstraint("id", name="pk_jobs"),
        sa.Index("ix_jobs_owner_id", "owner_id"),
        sa.Index("ix_jobs_experiment_id", "experiment_id"),
        sa.Index("ix_jobs_status_queue", "status", "queue"),
    )
    op.create_table(
        "job_dependencies",
        sa.Column("job_id", sa.Integer, nullable=False),
        sa.Column("needs_id", sa.Integer, nullable=False),
        sa.PrimaryKeyConstraint("job_id", "needs_id", name="pk_job_dependencies"),
        belongs_to("job_dependencies", "job_id", "jobs.id"),
        belongs_to("job_dependencies", "needs_id", "jobs.id"),
        sa.Index("ix_job_dependencies_needs_id", "needs_id"),
    )
    op.create_table(
        "datasets",
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("info", JSON, nullable=False),
        sa.Column("artifact", sa.Text, nullable=False),
        created_at(),
        sa.PrimaryKeyConstraint("name", name="pk_datasets"),
    )
    op.create_table(
        "experiments",
        sa.Column("number", sa.Integer, nullable=False),
        sa.Column("id", sa.Text, nullable=False),
        sa.Column("name", sa.Text),
        sa.Column("spec", JSON, nullable=False),
        sa.Column("environment", JSON),
        sa.Column("warnings", JSON, nullable=False),
        sa.Column("round_deviations", JSON, nullable=False),
        sa.Column("input_stability", JSON),
        sa.Column("checkpoint_artifact", sa.Text),
        sa.Column("replicas_artifact", sa.Text),
        created_at(),
        sa.PrimaryKeyConstraint("number", name="pk_experiments"),
        sa.UniqueConstraint("id", name="uq_experiments_id"),
    )
    op.create_table(
        "curve_points",
        sa.Column("experiment_id", sa.Text, nullable=False),
        sa.Column("epoch", sa.Integer, nullable=False, autoincrement=False),
        sa.Column("deviation", sa.Double, nullable=False),
        sa.Column("percent_deviation", sa.Double, nullable=False),
        sa.Column("mean_norm", sa.Double, nullable=False),
        sa.Column("sqrt_eigenvalue_sum", sa.Double, nullable=False),
        sa.Column("accuracy", sa.Double, nullable=False),
        sa.Column("accuracy_std", sa.Double, nullable=False),
        sa.Column("validation_accuracy", sa.Double),
        sa.Column("train_loss", sa.Double, nullable=False),
        sa.Column("round", sa.Integer, nullable=False),
        sa.Column("total_deviation", sa.Double, nullable=False),
        sa.Column("eigenvalues", JSON, nullable=False),
        sa.PrimaryKeyConstraint("experiment_id", "epoch", name="pk_curve_points"),
        belongs_to("curve_points", "experiment_id", "experiments.id"),
    )
    op.create_table(
        "privatizations",
        sa.Column("number", sa.Integer, nullable=False),
        sa.Column("id", sa.Text, nullable=False),
        sa.Column("experiment_id", sa.Text, nullable=False),
        sa.Column("job_id", sa.Integer, nullable=False),
        sa.Column("entry", JSON, nullable=False),
        sa.Column("result", JSON),
        created_at(),
        sa.PrimaryKeyConstraint("number", name="pk_privatizations"),
        sa.UniqueConstraint("id", name="uq_privatizations_id"),
        sa.Index("ix_privatizations_job_id", "job_id"),
        belongs_to("privatizations", "experiment_id", "experiments.id"),
        sa.ForeignKeyConstraint(["job_id"], ["jobs.id"], name="fk_privatizations_job_id"),
        sa.Index("ix_privatizations_experiment_id", "experiment_id"),
    )
    op.create_table(
        "idempotency_keys",
        sa.Column("path", sa.Text, nullable=False),
        sa.Column("key", sa.Text, nullable=False),
        sa.Column("request_sha256", sa.Text, nullable=False),
        sa.Column("resource_id", sa.Text, nullable=False),
        created_at(),
        sa.PrimaryKeyConstraint("path", "key", name="pk_idempotency_keys"),
    )
