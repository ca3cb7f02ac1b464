"""Lock, cancel and retry the jobs of many experiments in a few statements, without loading them.

A sweep can have 20,000 jobs, and SQLite's other writers wait for as long as these take.
"""

from collections.abc import Callable, Sequence
from typing import Any

from sqlalchemy import ColumnElement, func, inspect, select, update
from sqlalchemy.orm import Session

from steadyfit_store import jobs
from steadyfit_store.tables import JobRow, Status


def lock_jobs(session: Session, experiment_ids: Sequence[str]) -> int:
    """Lock all jobs on these experiments, as `jobs.lock_working_on` does, and return how many they are."""
    locked = select(JobRow.id).where(_on(experiment_ids)).order_by(JobRow.id).with_for_update()
    counting = select(func.count()).select_from(locked.subquery())
    session.execute(counting)
    # Again, since a job that it waited for may have added others, which a statement under way does not see.
    return session.scalars(counting).one()


def cancel_jobs_on(session: Session, experiment_ids: Sequence[str]) -> Sequence[JobRow]:
    """Cancel the locked jobs that are active. Returns one of those jobs for each of their owners, oldest first."""
    active = _on(experiment_ids), JobRow.status.in_(jobs.ACTIVE)
    oldest = select(func.min(JobRow.id)).where(*active).group_by(JobRow.owner_id)
    stopped = session.scalars(select(JobRow).where(JobRow.id.in_(oldest)).order_by(JobRow.id)).all()
    jobs.cancel(session.scalars(select(JobRow).where(*active, ~jobs.IS_OWN)).all())
    _update(session, active, _changes(jobs.cancel, "queued"))
    return stopped


def retry_own_jobs(session: Session, experiment_ids: Sequence[str]) -> bool:
    """Queue again these experiments' own locked jobs that failed or were cancelled. Returns whether there were any."""
    ended = _on(experiment_ids), JobRow.status.in_(("failed", "cancelled"))
    return _update(session, ended, _changes(jobs.retry, "cancelled")) > 0


def _on(experiment_ids: Sequence[str]) -> ColumnElement[bool]:
    return JobRow.experiment_id.in_(experiment_ids)


def _changes(transition: Callable[[Sequence[JobRow]], None], status: Status) -> dict[str, Any]:
    """Return the columns that a transition sets on an experiment's own job, so that `jobs` alone defines them."""
    job = JobRow(status=status)
    transition([job])
    return {each.key: each.value for each in inspect(job).attrs if each.history.added}


def _update(session: Session, which: Sequence[ColumnElement[bool]], changes: dict[str, Any]) -> int:
    """Change the matching jobs that their experiments own, and return how many they were."""
    session.flush()
    return session.connection().execute(update(JobRow).where(*which, jobs.IS_OWN).values(changes)).rowcount
