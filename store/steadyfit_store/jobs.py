"""Every change to a job's state, except for claiming it, which is in `scheduling.py`.

All functions work inside the caller's transaction. Those that take a claim raise `ClaimLost` if it no longer holds.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, func, select, update
from sqlalchemy.orm import Session

from steadyfit.base.messages import printable
from steadyfit_store.clock import DatabaseSeconds, utc_now
from steadyfit_store.tables import DependencyRow, JobKind, JobRow, Status, SubmissionRow

ACTIVE: tuple[Status, ...] = ("queued", "running")
MAX_CRASHES = 3
# Privatizing takes seconds and completes an experiment, so it goes first; a release trains only one model; a
# shard belongs to training that has begun; and no work on an archive can be asked for until it is decoded.
PRIORITY: dict[JobKind, int] = {
    "train": 0,
    "audit": 0,
    "dp_baseline": 0,
    "shard": 1,
    "release": 5,
    "decode": 5,
    "privatize": 10,
    "read": 10,  # a request is waiting for it
}
# An experiment's own jobs are those that a retry queues again. The others were asked for later.
IS_OWN = JobRow.owner_id == JobRow.experiment_id
_QUEUED_AGAIN: dict[str, Any] = {"status": "queued", "lease_ends": None, "stage": "waiting", "done": 0, "total": 0}


@dataclass(frozen=True)
class Claim:
    """The right to run one attempt at a job."""

    job_id: int
    attempt: int
    kind: JobKind
    owner_id: str
    experiment_id: str | None
    submission_id: str
    threads: int

    @property
    def log_fields(self) -> dict[str, object]:
        """The fields that identify this attempt in the log."""
        return {"experiment_id": self.experiment_id, "job_id": self.job_id, "kind": self.kind, "attempt": self.attempt}


class ClaimLost(Exception):
    """The job was cancelled, taken over or already ended. Whoever held the claim must stop."""


class ExperimentGone(Exception):
    """Another request has just deleted the experiment."""


def enqueue(session: Session, kind: JobKind, owner_id: str, needs: Sequence[JobRow] = (), **columns: Any) -> JobRow:
    """Queue a job that runs once all of `needs` have succeeded.

    `columns` are further columns of its row. Unless they name a submission, the job's owner counts as one.
    """
    job = JobRow(kind=kind, owner_id=owner_id, priority=PRIORITY[kind], **{"submission_id": owner_id, **columns})
    if session.get(SubmissionRow, job.submission_id) is None:
        session.add(SubmissionRow(id=job.submission_id))
    session.add(job)
    session.flush()
    session.add_all(DependencyRow(job_id=job.id, needs_id=needed.id) for needed in needs)
    return job


def enqueue_later(session: Session, kind: JobKind, owner_id: str, experiment_id: str) -> JobRow:
    """Queue a job on an experiment's stored replicas, pinned as their training was. Raises `ExperimentGone`.

    The lock makes a deletion of the experiment either wait for this job, or come before it.
    """
    training = _lock_training(session, experiment_id)
    if training is None:
        raise ExperimentGone
    return enqueue(session, kind, owner_id, **inherited_columns(training))


def inherited_columns(job: JobRow) -> dict[str, Any]:
    """Return the columns that give a new job the same experiment as `job`, and the same demands on a worker."""
    return {"experiment_id": job.experiment_id, "device": job.device, "threads": job.threads, "memory": job.memory}


def count_queued(session: Session) -> int:
    """Return how many jobs are waiting to run."""
    return session.scalars(select(func.count()).select_from(JobRow).where(JobRow.status == "queued")).one()


def hold(session: Session, claim: Claim, **changes: Any) -> JobRow:
    """Lock the claimed job for this transaction and apply `changes`, or raise `ClaimLost`.

    Every write that a job makes comes after this call, in the same transaction. That fences out an attempt that has
    been cancelled or taken over.
    """
    job: JobRow | None = session.scalar(
        update(JobRow)
        .where(JobRow.id == claim.job_id, JobRow.attempt == claim.attempt, JobRow.status == "running")
        .values({"status": "running", **changes})
        .returning(JobRow)
    )
    if job is None:
        raise ClaimLost
    return job


def renew(session: Session, claim: Claim, lease_seconds: float) -> None:
    """Extend the job's lease to `lease_seconds` from now."""
    hold(session, claim, lease_ends=DatabaseSeconds() + lease_seconds)


def succeed(session: Session, claim: Claim) -> None:
    """End the job as succeeded, and drop its checkpoint, unless it is a shard, whose checkpoint is its result."""
    hold(session, claim, **_ended("succeeded"), **({} if claim.kind == "shard" else {"checkpoint_artifact": None}))


def fail(session: Session, claim: Claim, code: str, detail: str) -> None:
    """End the job as failed, and with it the queued jobs that need it."""
    _fail(session, _hold_to_fail(session, claim), code, detail)


def requeue(session: Session, claim: Claim, **changes: Any) -> None:
    """Hand the job back to the queue, as when its worker shuts down. This does not count as a crash."""
    hold(session, claim, **_QUEUED_AGAIN, **changes)


def crash(session: Session, claim: Claim, cause: str) -> None:
    """Queue a job again whose process ended without an outcome, or fail it after `MAX_CRASHES` times."""
    _crash(session, _hold_to_fail(session, claim), cause)


def database_time(session: Session) -> float:
    """Return the Unix time by the database's clock."""
    return session.scalars(select(DatabaseSeconds())).one()


def expire_leases(session: Session, now: float) -> list[JobRow]:
    """Treat each job whose lease ended before `now`, a `database_time`, as crashed, and return those jobs."""
    overdue = select(JobRow).where(JobRow.status == "running", JobRow.lease_ends < now)
    overdue, expired = overdue.execution_options(populate_existing=True), []
    for job in session.scalars(overdue.order_by(JobRow.id)).all():
        # A frozen worker may hold a lock, so a job that cannot be locked at once is left for the next time.
        if job.kind == "shard" and not _lock_training(session, job.owner_id, skip_locked=True):
            continue
        if session.scalar(overdue.filter_by(id=job.id).with_for_update(skip_locked=True)):
            _crash(session, job, "its worker stopped answering")
            expired.append(job)
    return expired


def lock_owned(session: Session, *owner_ids: str) -> Sequence[JobRow]:
    """Lock and return the jobs that these resources own."""
    return _lock(session, JobRow.owner_id.in_(owner_ids))


def lock_working_on(session: Session, *experiment_ids: str) -> Sequence[JobRow]:
    """Lock and return all jobs on these experiments: their own, and those of later requests such as audits."""
    return _lock(session, JobRow.experiment_id.in_(experiment_ids))


def cancel(jobs: Sequence[JobRow]) -> None:
    """End the locked jobs that are active. A running one is stopped when its lease fails to renew."""
    for job in jobs:
        if job.status in ACTIVE:
            _apply(
                job, _ended("cancelled", "cancelled", f"Cancelled on request. To run it again, {_how_to_rerun(job)}.")
            )


def retry(jobs: Sequence[JobRow]) -> None:
    """Queue the locked jobs that failed or were cancelled. Those that succeeded keep their results."""
    fresh = {"crashes": 0, "error_code": None, "error_detail": None, "started_at": None, "finished_at": None}
    fresh["memory"] = 0  # so that it fails again, and does not wait, if there is still no worker with enough
    for job in jobs:
        if job.status in ("failed", "cancelled"):
            _apply(job, _QUEUED_AGAIN | fresh)


def overall_status(jobs: Sequence[JobRow]) -> Status:
    """Return the status of a resource with these jobs. It is final only when none is left to run."""
    statuses = {job.status for job in jobs}
    if statuses & set(ACTIVE):
        return "queued" if statuses == {"queued"} else "running"
    if "failed" in statuses:
        return "failed"
    return "cancelled" if "cancelled" in statuses else "succeeded"


def _lock(session: Session, which: ColumnElement[bool]) -> Sequence[JobRow]:
    """Lock and return the matching jobs. It goes by id, as all locking does, so that no two transactions deadlock."""
    query = select(JobRow).where(which).order_by(JobRow.id).with_for_update()
    session.execute(query.with_only_columns(JobRow.id))
    # Again, since a job that it waited for may have added others, which a statement under way does not see.
    return session.scalars(query.execution_options(populate_existing=True)).all()


def _lock_training(session: Session, experiment_id: str, *, skip_locked: bool = False) -> JobRow | None:
    query = select(JobRow).filter_by(owner_id=experiment_id, kind="train")
    return session.scalar(query.with_for_update(skip_locked=skip_locked).execution_options(populate_existing=True))


def _hold_to_fail(session: Session, claim: Claim) -> JobRow:
    """Do what `hold` does, but first lock a shard's training job, which fails with it and has the lower id."""
    if claim.kind == "shard":
        _lock_training(session, claim.owner_id)
    return hold(session, claim)


def _ended(status: Status, code: str | None = None, detail: str | None = None) -> dict[str, Any]:
    return {
        "status": status,
        "lease_ends": None,
        "finished_at": utc_now(),
        "error_code": code,
        "error_detail": detail,
    }


def _how_to_rerun(job: JobRow) -> str:
    return "retry" if job.owner_id == job.experiment_id else "make a new request"


def _apply(job: JobRow, changes: dict[str, Any]) -> None:
    for column, value in changes.items():
        setattr(job, column, value)


def _crash(session: Session, job: JobRow, cause: str) -> None:
    job.crashes += 1
    if job.crashes < MAX_CRASHES:
        _apply(job, _QUEUED_AGAIN)
    else:
        remedy = f"See the worker's log, then {_how_to_rerun(job)}."
        detail = f"The job was lost {job.crashes} times; the last time, {cause}. {remedy}"
        _fail(session, job, "crashed", detail)


def _fail(session: Session, job: JobRow, code: str, detail: str) -> None:
    if job.kind == "shard":  # no replica is measured without the others, so it is the whole training that fails
        training, *others = lock_owned(session, job.owner_id)
        for shard in others:
            if shard.kind == "shard" and shard.status in ACTIVE:
                _apply(shard, _ended("failed", code, printable(detail)))
        job = training
    _apply(job, _ended("failed", code, printable(detail)))
    waiting = select(JobRow).join(DependencyRow, DependencyRow.job_id == JobRow.id)
    waiting = waiting.where(DependencyRow.needs_id == job.id, JobRow.status == "queued").order_by(JobRow.id)
    for dependent in session.scalars(waiting).all():
        _fail(session, dependent, "dependency_failed", f"The {job.kind} job that this needs failed: {detail}")
