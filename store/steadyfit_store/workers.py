"""The workers that are live, and which jobs each can take."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass

from sqlalchemy import ColumnElement, and_, delete, or_, select, true, update
from sqlalchemy.orm import Session

from steadyfit_store.clock import DatabaseSeconds
from steadyfit_store.tables import JobRow, WorkerRow

_FORGOTTEN_AFTER_SECONDS = 3600

IS_LIVE = WorkerRow.lease_ends >= DatabaseSeconds()


@dataclass(frozen=True)
class Worker:
    """A worker as it describes itself. `memory` is the bytes that one job may use."""

    id: str
    name: str
    device: str
    device_name: str
    threads: int
    any_threads: bool
    memory: int
    versions: dict[str, str]


def announce(session: Session, worker: Worker, lease_seconds: float) -> None:
    """Register the worker as live for one more lease. Its first heartbeat also deletes long-dead workers' rows."""
    ends = DatabaseSeconds() + lease_seconds
    if not session.scalar(update(WorkerRow).filter_by(id=worker.id).values(lease_ends=ends).returning(WorkerRow.id)):
        session.execute(delete(WorkerRow).where(WorkerRow.lease_ends < DatabaseSeconds() - _FORGOTTEN_AFTER_SECONDS))
        session.add(WorkerRow(**asdict(worker), lease_ends=ends))


def deregister(session: Session, worker: Worker) -> None:
    """Delete the row of a worker that is shutting down."""
    session.execute(delete(WorkerRow).filter_by(id=worker.id))


def live_workers(session: Session) -> Sequence[WorkerRow]:
    """Return the workers whose lease has not run out, oldest first."""
    query = select(WorkerRow).where(IS_LIVE)
    return session.scalars(query.order_by(WorkerRow.started_at, WorkerRow.id)).all()


def matches_pin(worker: WorkerRow, job: JobRow) -> bool:
    """Return whether the worker has the job's device, and at least its threads: it can use fewer, but not more."""
    return job.device in (None, worker.device) and (worker.any_threads or (job.threads or 0) <= worker.threads)


def can_take(worker: WorkerRow, job: JobRow) -> bool:
    """Return whether the worker has the device, the threads and the memory that the job needs."""
    return matches_pin(worker, job) and job.memory <= worker.memory


def suits(worker: Worker, job: type[JobRow]) -> ColumnElement[bool]:
    """Return the condition of `can_take` as SQL."""
    has_threads = true() if worker.any_threads else or_(job.threads.is_(None), job.threads <= worker.threads)
    return and_(or_(job.device.is_(None), job.device == worker.device), has_threads, job.memory <= worker.memory)
