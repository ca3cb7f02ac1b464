"""How much memory a job may use, and what becomes of one that needs more."""

from contextlib import suppress
from pathlib import Path

import psutil
from sqlalchemy.orm import Session

from steadyfit.base.messages import gigabytes
from steadyfit_store import jobs
from steadyfit_store.jobs import Claim, ClaimLost
from steadyfit_store.tables import JobRow
from steadyfit_store.workers import live_workers, matches_pin

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


class EstimateTooLarge(Exception):
    """The job is estimated to need more bytes than this worker grants it."""

    def __init__(self, needed: int) -> None:
        super().__init__(f"It would need about {gigabytes(needed)} of memory")
        self.needed = needed


def machine_memory() -> int:
    """Return the bytes of memory that this machine has, or its container's limit if that is lower."""
    limits = [psutil.virtual_memory().total]
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):  # no container, or no limit
            limits.append(int(Path(path).read_text()))
    return min(limits)


def raise_oom_score() -> None:
    """Have Linux kill this process, and not the API or the database, should the machine run out of memory."""
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")


def requeue_for_more_memory(session: Session, claim: Claim, needed: int, cause: str) -> None:
    """Leave the job to a live worker that has `needed` bytes, or fail it if there is none."""
    job = session.get(JobRow, claim.job_id)
    if job is None:
        raise ClaimLost
    most = max((worker.memory for worker in live_workers(session) if matches_pin(worker, job)), default=0)
    if most >= needed:
        jobs.requeue(session, claim, memory=needed)
    else:
        remedy = "Use fewer replicas or rows, or a smaller model; or retry with a worker that has more."
        jobs.fail(
            session, claim, "out_of_memory", f"{cause}, and a worker gives a job at most {gigabytes(most)}. {remedy}"
        )
