"""Choose the next job: the submission that has had the least of the workers' time goes first.

That time is counted in coarse levels, so that two long submissions do not keep interrupting each other. Within a level,
and so within a sweep, jobs go by priority and then by age.
"""

from sqlalchemy import ColumnElement, Select, case, exists, func, select, update
from sqlalchemy.orm import Session, aliased

from steadyfit_store.clock import DatabaseSeconds, utc_now
from steadyfit_store.jobs import Claim
from steadyfit_store.tables import DependencyRow, JobRow, SubmissionRow
from steadyfit_store.workers import Worker, suits

LEVEL_SECONDS = (15, 120, 900, 7200, 57_600)
LEVELS = len(LEVEL_SECONDS) + 1
# Jobs at a level below this count as short: a longer job is paused to let them run.
SHORT_LEVELS = 2


def any_ready(session: Session, worker: Worker, below: int = LEVELS) -> bool:
    """Return whether this worker could claim a job now, of a submission at a level under `below`."""
    return bool(session.scalar(select(_ready(JobRow, worker, below).exists())))


def claim_next(session: Session, worker: Worker, lease_seconds: float, below: int = LEVELS) -> Claim | None:
    """Claim the most urgent job that suits this worker, at a level under `below`, or return None.

    It is one statement, so two workers never get the same job. An experiment's first claim pins all its jobs to this
    worker's device and number of threads.
    """
    job = aliased(JobRow)
    first = _ready(job, worker, below).order_by(_level(), job.priority.desc(), job.id).limit(1)
    pin = {
        "device": func.coalesce(JobRow.device, worker.device),
        "threads": func.coalesce(JobRow.threads, worker.threads),
    }
    row = session.scalar(
        update(JobRow)
        .where(JobRow.id == first.with_for_update(skip_locked=True, of=job).scalar_subquery())
        .values(
            status="running",
            attempt=JobRow.attempt + 1,
            worker_id=worker.id,
            lease_ends=DatabaseSeconds() + lease_seconds,
            started_at=func.coalesce(JobRow.started_at, utc_now()),
            **pin,
        )
        .returning(JobRow)
    )
    if row is None:
        return None
    # Every other job of an experiment comes after its training. To match no experiment would lock strangers' jobs.
    if row.kind == "train" and row.experiment_id is not None:
        unpinned = JobRow.experiment_id == row.experiment_id, JobRow.threads.is_(None)
        session.execute(update(JobRow).where(*unpinned).values(pin))
    assert row.threads is not None
    return Claim(row.id, row.attempt, row.kind, row.owner_id, row.experiment_id, row.submission_id, row.threads)


def charge(session: Session, claim: Claim, seconds: float) -> bool:
    """Add time to the job's submission. Returns False, without waiting, if another worker is doing so just now."""
    free = select(SubmissionRow.id).filter_by(id=claim.submission_id).with_for_update(skip_locked=True)
    charging = update(SubmissionRow).where(SubmissionRow.id.in_(free)).values(seconds=SubmissionRow.seconds + seconds)
    return session.scalar(charging.returning(SubmissionRow.id)) is not None


def level_of(session: Session, claim: Claim) -> int:
    """Return the level of the job's submission: how many of `LEVEL_SECONDS` it has used up."""
    return session.scalar(select(_level()).where(SubmissionRow.id == claim.submission_id)) or 0


def _level() -> ColumnElement[int]:
    levels = [(SubmissionRow.seconds < limit, level) for level, limit in enumerate(LEVEL_SECONDS)]
    return case(*levels, else_=len(levels))


def _ready(job: type[JobRow], worker: Worker, below: int) -> Select[int]:
    """Return a query for the queued jobs that suit the worker, and whose dependencies have all succeeded."""
    needed = aliased(JobRow)
    unmet = exists().where(
        DependencyRow.job_id == job.id, DependencyRow.needs_id == needed.id, needed.status != "succeeded"
    )
    query = select(job.id).join(SubmissionRow, SubmissionRow.id == job.submission_id)
    return query.where(job.status == "queued", _level() < below, suits(worker, job), ~unmet)
