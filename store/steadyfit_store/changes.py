"""Tell cheaply which of many experiments may have changed."""

from collections import defaultdict
from collections.abc import Collection, Hashable

from sqlalchemy import Text, bindparam, func, select
from sqlalchemy.orm import Session

from steadyfit_store.tables import ExperimentRow, ExperimentSummaryRow, JobRow, WorkerRow
from steadyfit_store.workers import IS_LIVE

_IDS = bindparam("ids", type_=Text, expanding=True)
# Every change to an experiment, but for those to its jobs, rewrites its copy for lists.
_COPIES = (
    select(ExperimentRow.id, ExperimentSummaryRow.overview, ExperimentSummaryRow.summary)
    .outerjoin(ExperimentSummaryRow)
    .where(ExperimentRow.id.in_(_IDS))
)
# Jobs that are alike come as one row. An error comes with a status and a time, and a lease is not shown.
_ALIKE = JobRow.status, JobRow.stage, JobRow.done, JobRow.total, JobRow.device, JobRow.threads, JobRow.memory
_JOBS = (
    select(JobRow.owner_id, *_ALIKE, func.sum(JobRow.id), func.min(JobRow.started_at), func.max(JobRow.finished_at))
    .where(JobRow.owner_id.in_(_IDS))
    .group_by(JobRow.owner_id, *_ALIKE)
)
# They decide what queued work is said to wait for.
_WORKERS = select(WorkerRow.id).where(IS_LIVE)


def fingerprints(session: Session, experiment_ids: Collection[str]) -> dict[str, Hashable]:
    """Return a value that changes whenever what an experiment shows does, by its id. A deleted one is left out."""
    connection, parameters = session.connection(), {"ids": list(experiment_ids)}
    jobs = defaultdict(set)
    for owner_id, *state in connection.execute(_JOBS, parameters).all():
        jobs[owner_id].add(tuple(state))
    workers = frozenset(connection.scalars(_WORKERS))
    copies = connection.execute(_COPIES, parameters).all()
    return {id: (overview, summary, frozenset(jobs[id]), workers) for id, overview, summary in copies}
