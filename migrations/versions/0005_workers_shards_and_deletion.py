"""Workers, what a job asks of them, shards' snapshots, and what deletion must remember."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.postgresql import JSONB

revision = "0005"
down_revision = "0004"

JSON = sa.JSON().with_variant(JSONB(), "postgresql")


def belongs_to(table: str, column: str, target: str) -> sa.ForeignKeyConstraint:
    return sa.ForeignKeyConstraint([column], [target], name=f"fk_{table}_{column}", ondelete="CASCADE")


def upgrade() -> None:
    create_tables()
    extend_jobs()
    carry_experiments_over()
    op.drop_column("experiments", "checkpoint_artifact")


def create_tables() -> None:
    op.create_table(
        "submissions",
        sa.Column("id", sa.Text, nullable=False),
        sa.Column("seconds", sa.Double, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_submissions"),
    )
    op.create_table(
        "workers",
        sa.Column("id", sa.Text, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("device", sa.Text, nullable=False),
        sa.Column("device_name", sa.Text, nullable=False),
        sa.Column("threads", sa.Integer, nullable=False),
        sa.Column("any_threads", sa.Boolean, nullable=False),
        sa.Column("memory", sa.BigInteger, nullable=False),
        sa.Column("versions", JSON, nullable=False),
        sa.Column("lease_ends", sa.Double, nullable=False),
        sa.Column("started_at", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_workers"),
    )
    op.create_table(
        "snapshots",
        sa.Column("job_id", sa.Integer, nullable=False),
        sa.Column("epoch", sa.Integer, nullable=False, autoincrement=False),
        sa.Column("artifact", sa.Text, nullable=False),
        sa.Column("completes", sa.Boolean, nullable=False),
        sa.PrimaryKeyConstraint("job_id", "epoch", name="pk_snapshots"),
        belongs_to("snapshots", "job_id", "jobs.id"),
    )
    op.create_table(
        "dataset_uses",
        sa.Column("experiment_id", sa.Text, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("experiment_id", "name", name="pk_dataset_uses"),
        belongs_to("dataset_uses", "experiment_id", "experiments.id"),
        sa.ForeignKeyConstraint(["name"], ["datasets.name"], name="fk_dataset_uses_name"),
        sa.Index("ix_dataset_uses_name", "name"),
    )
    op.create_table(
        "deleted_files",
        sa.Column("key", sa.Text, nullable=False),
        sa.Column("is_removed", sa.Boolean, nullable=False),
        sa.PrimaryKeyConstraint("key", name="pk_deleted_files"),
    )
    op.create_table(
        "deleted_datasets",
        sa.Column("sha256", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("sha256", name="pk_deleted_datasets"),
    )


def extend_jobs() -> None:
    op.drop_index("ix_jobs_status_queue", "jobs")
    op.add_column("jobs", sa.Column("submission_id", sa.Text))
    op.add_column("jobs", sa.Column("device", sa.Text))
    op.add_column("jobs", sa.Column("threads", sa.Integer))
    op.add_column("jobs", sa.Column("memory", sa.BigInteger))
    op.add_column("jobs", sa.Column("part", JSON))
    op.add_column("jobs", sa.Column("checkpoint_artifact", sa.Text))
    op.add_column("jobs", sa.Column("worker_id", sa.Text))
    op.execute("UPDATE jobs SET submission_id = owner_id, memory = 0")
    op.execute("INSERT INTO submissions (id, seconds) SELECT DISTINCT owner_id, 0 FROM jobs")
    with op.batch_alter_table("jobs", table_kwargs={"sqlite_autoincrement": True}) as jobs:
        jobs.drop_column("queue")
        jobs.alter_column("submission_id", nullable=False)
        jobs.alter_column("memory", nullable=False)
    op.create_index("ix_jobs_status", "jobs", ["status"])
    op.create_index("ix_jobs_submission_id", "jobs", ["submission_id"])


def carry_experiments_over() -> None:
    experiments = sa.table("experiments", sa.column("id"), sa.column("spec", JSON), sa.column("environment", JSON))
    jobs = sa.table("jobs", sa.column("experiment_id"), sa.column("device"), sa.column("threads"))
    uses = sa.table("dataset_uses", sa.column("experiment_id"), sa.column("name"))
    connection = op.get_bind()
    uploads = set(connection.scalars(sa.text("SELECT name FROM datasets")))
    for experiment_id, spec, environment in connection.execute(sa.select(experiments)).all():
        if environment:
            pin = {name: environment[name] for name in ("device", "threads")}
            connection.execute(jobs.update().where(jobs.c.experiment_id == experiment_id).values(pin))
        readers = [spec["data"], *filter(None, (step.get("pretrain") for step in spec["data"]["transforms"]))]
        for name in uploads & {reader["dataset"] for reader in readers}:
            connection.execute(uses.insert().values(experiment_id=experiment_id, name=name))
