"""Cancel jobs, and say which resources that stopped."""

from collections.abc import Sequence
from typing import Literal

from sqlalchemy import select
from sqlalchemy.orm import Session

from steadyfit.base.frozen import FrozenModel
from steadyfit_store import jobs
from steadyfit_store.tables import EvaluationRow, JobKind, JobRow

_Kind = Literal["experiment", "privatization", "privacy_curve", "audit", "dp_baseline", "release"]
_ASKED_LATER: dict[JobKind, _Kind] = {"audit": "audit", "dp_baseline": "dp_baseline", "release": "release"}


class StoppedWork(FrozenModel):
    """A resource that was queued or running until it was cancelled."""

    kind: _Kind
    """What it is. An `experiment` includes the privatizations of its spec."""
    id: str
    """Its name in its routes."""


class Cancellation(FrozenModel):
    stopped: list[StoppedWork]
    """What this request stopped. Of an experiment that had finished, that is only what was asked of it later."""


def cancel_jobs(session: Session, locked: Sequence[JobRow]) -> list[StoppedWork]:
    """Cancel those of the locked jobs that are active, and return their owners, each once and oldest first."""
    active = {job.owner_id: job for job in locked if job.status in jobs.ACTIVE}
    jobs.cancel(locked)
    return stopped_work(session, [*active.values()])


def stopped_work(session: Session, stopped: Sequence[JobRow]) -> list[StoppedWork]:
    """Return the owner of each of these jobs."""
    later = [job.id for job in stopped if job.owner_id != job.experiment_id]
    evaluations = set(session.scalars(select(EvaluationRow.id).where(EvaluationRow.job_id.in_(later))))

    def kind_of(job: JobRow) -> _Kind:
        if job.owner_id == job.experiment_id:
            return "experiment"
        return _ASKED_LATER.get(job.kind, "privacy_curve" if job.owner_id in evaluations else "privatization")

    return [StoppedWork(kind=kind_of(job), id=job.owner_id) for job in stopped]
