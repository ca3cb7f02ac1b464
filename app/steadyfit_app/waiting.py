"""What queued work waits for, in words."""

from collections.abc import Sequence

from sqlalchemy.orm import Session, object_session

from steadyfit.base.messages import gigabytes
from steadyfit_store.tables import JobRow, WorkerRow
from steadyfit_store.workers import can_take, live_workers

_DEVICES = {"cuda": "a GPU", "cpu": "no GPU in use"}


def waiting_for(jobs: Sequence[JobRow], session: Session | None = None) -> str | None:
    """Return what one resource's jobs wait for, or None unless some are queued and none is running."""
    queued = [job for job in jobs if job.status == "queued"]
    if not queued or any(job.status == "running" for job in jobs):
        return None
    job = max(queued, key=lambda job: job.memory)
    workers = _workers(session or object_session(job))
    if able := sum(can_take(worker, job) for worker in workers):
        return f"Its turn on {'the one worker' if able == 1 else f'one of the {able} workers'} that can take it."
    demands = [
        job.device and _DEVICES[job.device],
        job.threads and job.threads > 1 and f"at least {job.threads} threads",
        job.memory and f"{gigabytes(job.memory)} of memory",
    ]
    wanted = ", ".join(demand for demand in demands if isinstance(demand, str))
    lack = "None that is live has that: see GET /v1/workers" if workers else "None is live yet"
    return f"A worker{wanted and ' with '}{wanted}. {lack}."


def _workers(session: Session | None) -> Sequence[WorkerRow]:
    """Return the live workers, which are read once for a session, and so once for a whole page."""
    assert session is not None
    if "workers" not in session.info:
        session.info["workers"] = live_workers(session)
    workers: Sequence[WorkerRow] = session.info["workers"]
    return workers
