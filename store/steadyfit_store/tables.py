"""The database's tables. A change here needs a new migration; a test checks that the two agree."""

from datetime import datetime
from typing import Any, ClassVar, Literal
from uuid import uuid4

from sqlalchemy import JSON, BigInteger, Double, ForeignKey, Index, MetaData, Text, column
from sqlalchemy.dialects.postgresql import JSONB
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column, relationship

from steadyfit.base.progress import Stage
from steadyfit.data.files import Part
from steadyfit.spec.privacy import Protects
from steadyfit_store.clock import UtcDateTime, utc_now

Status = Literal["queued", "running", "succeeded", "failed", "cancelled"]
JobKind = Literal["train", "shard", "privatize", "release", "audit", "dp_baseline", "decode", "read"]
Scope = Literal["lab", "release"]
CapField = Literal["cap", "epsilon_cap"]

_Json = JSON(none_as_null=True).with_variant(JSONB(none_as_null=True), "postgresql")


def new_id() -> str:
    """Return a random id for a new resource."""
    return str(uuid4())


class Base(DeclarativeBase):
    """The base of all tables, which names their constraints and maps Python types to column types."""

    # Named constraints are the only ones that a later migration can alter on SQLite.
    metadata = MetaData(
        naming_convention={
            "pk": "pk_%(table_name)s",
            "fk": "fk_%(table_name)s_%(column_0_name)s",
            "uq": "uq_%(table_name)s_%(column_0_name)s",
            "ix": "ix_%(table_name)s_%(column_0_name)s",
        }
    )
    type_annotation_map: ClassVar[dict[Any, Any]] = {
        str: Text,
        Status: Text,
        JobKind: Text,
        Stage: Text,
        Scope: Text,
        CapField: Text,
        Protects: Text,
        Part: Text,
        float: Double,
        datetime: UtcDateTime,
        dict[str, Any]: _Json,
        list[float]: _Json,
        list[str]: _Json,
        list[dict[str, Any]]: _Json,
    }


class SubmissionRow(Base):
    """The jobs that one request queued, such as a whole sweep, with the seconds that workers have spent on them."""

    __tablename__ = "submissions"

    id: Mapped[str] = mapped_column(primary_key=True)
    seconds: Mapped[float] = mapped_column(default=0.0)


class WorkerRow(Base):
    """A worker and its machine. It counts as live until `lease_ends`, by the database's clock."""

    __tablename__ = "workers"

    id: Mapped[str] = mapped_column(primary_key=True)
    name: Mapped[str]
    device: Mapped[str]
    device_name: Mapped[str]
    threads: Mapped[int]
    # The embedded worker has no other to leave a job to, so it runs with as many threads as the job is pinned to.
    any_threads: Mapped[bool]
    memory: Mapped[int] = mapped_column(BigInteger)
    versions: Mapped[dict[str, Any]]
    lease_ends: Mapped[float]
    started_at: Mapped[datetime] = mapped_column(default=utc_now)


class JobRow(Base):
    """One unit of work for a worker. This row is the job's only state; the broker just carries wake-ups."""

    __tablename__ = "jobs"
    # SQLite would otherwise give a deleted job's id to a new one, and a stale claim with it.
    __table_args__ = ({"sqlite_autoincrement": True},)

    id: Mapped[int] = mapped_column(primary_key=True)
    kind: Mapped[JobKind]
    # The resource whose status this job is part of. Its jobs are retried together.
    owner_id: Mapped[str] = mapped_column(index=True)
    # The experiment that it works on. Cancelling that cancels this.
    experiment_id: Mapped[str | None] = mapped_column(index=True)
    submission_id: Mapped[str] = mapped_column(index=True)
    # What a worker must have. Rounding depends on the first two, so an experiment's first claim pins them for all
    # its jobs. `memory` is in bytes: 0 until it has been estimated, and more if the job has outgrown a worker.
    device: Mapped[str | None]
    threads: Mapped[int | None]
    memory: Mapped[int] = mapped_column(BigInteger, default=0)
    # For a shard's job, a `Shard`: which of the replicas it trains.
    part: Mapped[dict[str, Any] | None]
    checkpoint_artifact: Mapped[str | None]
    worker_id: Mapped[str | None]
    priority: Mapped[int] = mapped_column(default=0)
    status: Mapped[Status] = mapped_column(default="queued", index=True)
    # Rises with each claim and never falls, so it fences out every earlier holder.
    attempt: Mapped[int] = mapped_column(default=0)
    crashes: Mapped[int] = mapped_column(default=0)
    lease_ends: Mapped[float | None]
    stage: Mapped[Stage] = mapped_column(default="waiting")
    done: Mapped[int] = mapped_column(BigInteger, default=0)
    total: Mapped[int] = mapped_column(BigInteger, default=0)
    error_code: Mapped[str | None]
    error_detail: Mapped[str | None]
    created_at: Mapped[datetime] = mapped_column(default=utc_now)
    started_at: Mapped[datetime | None]
    finished_at: Mapped[datetime | None]


class DependencyRow(Base):
    """An edge between jobs: `job_id` is not claimed until `needs_id` has succeeded."""

    __tablename__ = "job_dependencies"

    job_id: Mapped[int] = mapped_column(ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True)
    needs_id: Mapped[int] = mapped_column(ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True, index=True)


class SnapshotRow(Base):
    """A shard's replicas at a measured epoch, kept until all shards' have been reduced to a curve point."""

    __tablename__ = "snapshots"

    job_id: Mapped[int] = mapped_column(ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True)
    epoch: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    artifact: Mapped[str]
    # Whether it was the last of its epoch to arrive, in which case its shard computes the curve point.
    completes: Mapped[bool]


class DatasetRow(Base):
    """An uploaded data set. `info` is a `DatasetInfo`; images have none until their job has decoded them."""

    __tablename__ = "datasets"

    name: Mapped[str] = mapped_column(primary_key=True)
    info: Mapped[dict[str, Any] | None]
    artifact: Mapped[str | None]
    job_id: Mapped[int | None] = mapped_column(ForeignKey("jobs.id"))
    # An `Archives`, for as long as their files are stored.
    archives: Mapped[dict[str, Any] | None]
    # Each a `JoinedLedger`. Null until it is decoded; or if an earlier version stored it, until it has been sketched.
    joined: Mapped[list[dict[str, Any]] | None]
    created_at: Mapped[datetime] = mapped_column(default=utc_now)

    # Joined, so that one statement sees a job succeed and its result arrive.
    job: Mapped[JobRow | None] = relationship(lazy="joined")


class ExperimentRow(Base):
    """One spec and its results. Its status is not stored: it follows from its jobs."""

    __tablename__ = "experiments"

    number: Mapped[int] = mapped_column(primary_key=True)
    id: Mapped[str] = mapped_column(unique=True)
    name: Mapped[str | None]
    tags: Mapped[list[str]] = mapped_column(default=list, server_default="[]")
    notes: Mapped[str] = mapped_column(default="", server_default="")
    spec: Mapped[dict[str, Any]]
    environment: Mapped[dict[str, Any] | None]
    warnings: Mapped[list[str]] = mapped_column(default=list)
    round_deviations: Mapped[list[float]] = mapped_column(default=list)
    input_stability: Mapped[dict[str, Any] | None] = mapped_column(deferred=True)
    baseline_metrics: Mapped[dict[str, Any] | None]
    baseline_validation_metrics: Mapped[dict[str, Any] | None]
    diagnostics: Mapped[dict[str, Any] | None] = mapped_column(deferred=True)
    replicas_artifact: Mapped[str | None]
    created_at: Mapped[datetime] = mapped_column(default=utc_now)

    jobs: Mapped[list[JobRow]] = relationship(
        primaryjoin="ExperimentRow.id == foreign(JobRow.owner_id)", order_by=JobRow.id, viewonly=True
    )


def _index_of_values(name: str, *columns: str) -> Index:
    """Return a partial index on `field` and `columns`, over the rows that have a value in the column `name`."""
    known = column(name).is_not(None)
    return Index(f"ix_field_values_{name}", "field", *columns, sqlite_where=known, postgresql_where=known)


class FieldValueRow(Base):
    """One value of an experiment's spec or results, copied here so that a search need not read every experiment."""

    __tablename__ = "field_values"
    __table_args__ = (
        # A B-tree would tempt Postgres to read every field's values in search of one's.
        Index("ix_field_values_experiment", "experiment", postgresql_using="hash"),
        # Postgres scatters one field's rows over the whole table, so most searches read only the first two of these.
        _index_of_values("number", "number", "experiment", "position"),
        _index_of_values("start", "start", "experiment", "position", "text"),
        _index_of_values("folded"),
        {"sqlite_with_rowid": False},
    )

    field: Mapped[str] = mapped_column(primary_key=True)
    experiment: Mapped[int] = mapped_column(ForeignKey("experiments.number", ondelete="CASCADE"), primary_key=True)
    # A field that lies in a list has one value for each member.
    position: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    number: Mapped[float | None]
    # For `=` and `!=`: a short text, a long one's start and hash, or a whole number too large for a float.
    text: Mapped[str | None]
    # The whole text without case, if it is longer than `start`. Neither database can be relied on to fold more than
    # ASCII.
    folded: Mapped[str | None]
    # The start of the text without case. Both databases order it by code point.
    start: Mapped[str | None] = mapped_column(Text().with_variant(Text(collation="C"), "postgresql"))


class ExperimentSummaryRow(Base):
    """An experiment's copy as JSON, which a list passes on without parsing it.

    `overview` holds its `ExperimentSummary`, and `summary` its last `CurvePoint`.
    """

    __tablename__ = "overviews"

    experiment: Mapped[int] = mapped_column(
        ForeignKey("experiments.number", ondelete="CASCADE"), primary_key=True, autoincrement=False
    )
    overview: Mapped[str]
    summary: Mapped[str]
    # The last measured epoch and the spec's number of epochs, from which a list computes the progress.
    epoch: Mapped[int]
    epochs: Mapped[int]
    # The `copy_format` of this row and of the experiment's field values; empty if it is not known.
    format: Mapped[str] = mapped_column(server_default="", index=True)


class DatasetUseRow(Base):
    """An experiment's use of an uploaded data set, which keeps the data set from being deleted."""

    __tablename__ = "dataset_uses"

    experiment_id: Mapped[str] = mapped_column(ForeignKey("experiments.id", ondelete="CASCADE"), primary_key=True)
    name: Mapped[str] = mapped_column(ForeignKey("datasets.name"), primary_key=True, index=True)


class DeletedFilesRow(Base):
    """A request to remove the artifacts at or under `key`, whose rows were deleted. Any worker carries it out."""

    __tablename__ = "deleted_files"

    key: Mapped[str] = mapped_column(primary_key=True)
    is_removed: Mapped[bool] = mapped_column(default=False)
    # When the files may go, by the database's clock. An upload that succeeds before then deletes this row.
    not_before: Mapped[float] = mapped_column(default=0.0, server_default="0")


class DeletedDatasetRow(Base):
    """The hash of a deleted data set. Every worker, whenever it next runs, removes what it has cached of it."""

    __tablename__ = "deleted_datasets"

    sha256: Mapped[str] = mapped_column(primary_key=True)


class CurvePointRow(Base):
    """A `CurvePoint`, with the eigenvalues at its epoch."""

    __tablename__ = "curve_points"

    experiment_id: Mapped[str] = mapped_column(ForeignKey("experiments.id", ondelete="CASCADE"), primary_key=True)
    epoch: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    deviation: Mapped[float]
    percent_deviation: Mapped[float]
    mean_norm: Mapped[float]
    sqrt_eigenvalue_sum: Mapped[float]
    accuracy: Mapped[float | None]
    accuracy_std: Mapped[float | None]
    validation_accuracy: Mapped[float | None]
    train_loss: Mapped[float]
    round: Mapped[int]
    total_deviation: Mapped[float]
    metrics: Mapped[dict[str, Any] | None]
    metrics_std: Mapped[dict[str, Any] | None]
    validation_metrics: Mapped[dict[str, Any] | None]
    eigenvalues: Mapped[list[float]] = mapped_column(deferred=True)


class PrivatizationRow(Base):
    """One way of noising an experiment's replicas.

    `entry` is the `Privacy` that was asked for, and `result` the `Privatization`, once the job has succeeded.
    """

    __tablename__ = "privatizations"

    number: Mapped[int] = mapped_column(primary_key=True)
    id: Mapped[str] = mapped_column(unique=True)
    experiment_id: Mapped[str] = mapped_column(ForeignKey("experiments.id", ondelete="CASCADE"), index=True)
    job_id: Mapped[int] = mapped_column(ForeignKey("jobs.id"), index=True)
    entry: Mapped[dict[str, Any]]
    result: Mapped[dict[str, Any] | None]
    diagnostics: Mapped[dict[str, Any] | None] = mapped_column(deferred=True)
    created_at: Mapped[datetime] = mapped_column(default=utc_now)

    experiment: Mapped[ExperimentRow] = relationship()
    job: Mapped[JobRow] = relationship()


class EvaluationRow(Base):
    """An audit, a DP-SGD baseline or a privacy curve: its job's kind tells which."""

    __tablename__ = "evaluations"

    number: Mapped[int] = mapped_column(primary_key=True)
    id: Mapped[str] = mapped_column(unique=True)
    experiment_id: Mapped[str] = mapped_column(ForeignKey("experiments.id", ondelete="CASCADE"), index=True)
    privatization_id: Mapped[str | None] = mapped_column(
        ForeignKey("privatizations.id", ondelete="CASCADE"), index=True
    )
    job_id: Mapped[int] = mapped_column(ForeignKey("jobs.id"), unique=True)
    request: Mapped[dict[str, Any]]
    result: Mapped[dict[str, Any] | None]
    created_at: Mapped[datetime] = mapped_column(default=utc_now)

    job: Mapped[JobRow] = relationship()


class RefutationRow(Base):
    """What an audit of a deleted experiment has refuted: a `Privacy` entry of a `Spec`, on the content `sha256`."""

    __tablename__ = "refutations"

    audit_id: Mapped[str] = mapped_column(primary_key=True)
    sha256: Mapped[str]
    spec: Mapped[dict[str, Any]]
    entry: Mapped[dict[str, Any]]
    noise_norm: Mapped[float]


class LedgerRow(Base):
    """A content that has had a release or a cap. `id` is what certificates call its ledger, which others may share."""

    __tablename__ = "ledgers"

    sha256: Mapped[str] = mapped_column(primary_key=True)
    id: Mapped[str]
    cap: Mapped[float | None]
    epsilon_cap: Mapped[float | None]
    # The name of a deleted data set with this content, which `continues` may still give.
    deleted_name: Mapped[str | None]


class CapChangeRow(Base):
    """One change of one cap, made under the name `dataset`, whose content is `sha256`. Null is no cap."""

    __tablename__ = "cap_changes"

    number: Mapped[int] = mapped_column(primary_key=True)
    sha256: Mapped[str] = mapped_column(ForeignKey("ledgers.sha256"), index=True)
    dataset: Mapped[str]
    field: Mapped[CapField]
    previous: Mapped[float | None]
    value: Mapped[float | None]
    changed_by: Mapped[str | None]
    changed_at: Mapped[datetime] = mapped_column(default=utc_now)


class JoinedContentRow(Base):
    """A content that shares its ledger with the others of its group. One that has no such row is alone."""

    __tablename__ = "joined_contents"

    sha256: Mapped[str] = mapped_column(primary_key=True)
    group_id: Mapped[str] = mapped_column(index=True)


class PublicCopyRow(Base):
    """The contents of a `public_file` and of a private table, of which one has most of the other's rows."""

    __tablename__ = "public_copies"

    public_sha256: Mapped[str] = mapped_column(primary_key=True)
    sha256: Mapped[str] = mapped_column(primary_key=True)


class SketchRow(Base):
    """The `Sketch` of one file of a table, whose content is `sha256`. `dataset` is null once that is deleted."""

    __tablename__ = "sketches"
    # An upload remembers by id which sketches it has been compared with, so no id may come twice.
    __table_args__ = ({"sqlite_autoincrement": True},)

    id: Mapped[int] = mapped_column(primary_key=True)
    dataset: Mapped[str | None] = mapped_column(index=True)
    part: Mapped[Part]
    sha256: Mapped[str] = mapped_column(index=True)
    arrangement: Mapped[str]
    # Whether an earlier version stored the table, so that this was made from its encoded arrays.
    is_recovered: Mapped[bool]
    sketch: Mapped[bytes]


class ReleaseRow(Base):
    """A published model. It outlives its experiment, so it holds all that its certificate and its ledger need."""

    __tablename__ = "releases"

    number: Mapped[int] = mapped_column(primary_key=True)
    id: Mapped[str] = mapped_column(unique=True)
    sha256: Mapped[str] = mapped_column(ForeignKey("ledgers.sha256"), index=True)
    experiment_id: Mapped[str]
    privatization_id: Mapped[str] = mapped_column(index=True)
    job_id: Mapped[int] = mapped_column(ForeignKey("jobs.id"), unique=True)
    protects: Mapped[Protects]
    budget: Mapped[float]
    # Under differential privacy, a `Spending`: what it has reserved, or once it is made, what it spent.
    spending: Mapped[dict[str, Any] | None]
    person_column: Mapped[str | None]
    # Positions in the data set's fixed order, which is that of one `Lineage.arrangement` of the ledger's content.
    arrangement: Mapped[str] = mapped_column(default="", server_default="")
    pool_start: Mapped[int]
    pool_stop: Mapped[int]
    certificate: Mapped[dict[str, Any]]
    artifact: Mapped[str | None]
    model_sha256: Mapped[str | None]
    accuracy: Mapped[float | None]
    metrics: Mapped[dict[str, Any] | None]
    created_at: Mapped[datetime] = mapped_column(default=utc_now)
    # The names of tokens. Null if the service was open, or an earlier version made the release.
    created_by: Mapped[str | None]
    withdrawn_by: Mapped[str | None]
    withdrawn_at: Mapped[datetime | None]
    withdrawal_reason: Mapped[str | None]

    job: Mapped[JobRow] = relationship()


class PublicUseRow(Base):
    """A release's use of the first `rows` of a data set's fixed order as public rows."""

    __tablename__ = "public_uses"

    release_id: Mapped[str] = mapped_column(ForeignKey("releases.id"), primary_key=True)
    sha256: Mapped[str] = mapped_column(ForeignKey("ledgers.sha256"), primary_key=True)
    rows: Mapped[int]
    arrangement: Mapped[str] = mapped_column(default="", server_default="")


class SweepRow(Base):
    """Experiments that were queued together. Its status is not stored: it follows from theirs."""

    __tablename__ = "sweeps"

    number: Mapped[int] = mapped_column(primary_key=True)
    id: Mapped[str] = mapped_column(unique=True)
    name: Mapped[str | None]
    columns: Mapped[list[str]]
    metric: Mapped[str | None]
    created_at: Mapped[datetime] = mapped_column(default=utc_now)


class SweepPointRow(Base):
    """One experiment of a sweep, with its value for each of the sweep's `columns`."""

    __tablename__ = "sweep_points"

    sweep_id: Mapped[str] = mapped_column(ForeignKey("sweeps.id", ondelete="CASCADE"), primary_key=True)
    position: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    experiment_id: Mapped[str] = mapped_column(ForeignKey("experiments.id", ondelete="CASCADE"), index=True)
    # Not JSONB, which would reorder an object's keys and read 1e30 back as an integer.
    values: Mapped[list[Any]] = mapped_column(JSON)


class TokenRow(Base):
    """An API token, of which only the hash is stored."""

    __tablename__ = "tokens"

    id: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str]
    scope: Mapped[Scope]
    sha256: Mapped[str] = mapped_column(unique=True)
    created_at: Mapped[datetime] = mapped_column(default=utc_now)
    revoked_at: Mapped[datetime | None]


class IdempotencyRow(Base):
    """The resource that a request made, the first time that its Idempotency-Key came to this path."""

    __tablename__ = "idempotency_keys"

    path: Mapped[str] = mapped_column(primary_key=True)
    key: Mapped[str] = mapped_column(primary_key=True)
    request_sha256: Mapped[str]
    resource_id: Mapped[str]
    created_at: Mapped[datetime] = mapped_column(default=utc_now)
