"""The route that lists the workers, and the query parameter that chooses among them."""

from datetime import datetime
from typing import Annotated

from fastapi import APIRouter, Query
from sqlalchemy import select

from steadyfit.base.frozen import FrozenModel
from steadyfit_app.context import TheService
from steadyfit_app.pagination import Page
from steadyfit_store.experiments import Queue
from steadyfit_store.tables import JobKind, JobRow
from steadyfit_store.workers import live_workers

router = APIRouter(prefix="/v1/workers", tags=["service"])

QueueChoice = Annotated[
    Queue, Query(description="`gpu` waits for a worker with a GPU; `default` takes the first free.")
]


class WorkerJob(FrozenModel):
    """A job that a worker has in hand."""

    kind: JobKind
    """A `shard` trains some of a network's replicas."""
    experiment_id: str | None
    """The experiment that it works on."""


class Worker(FrozenModel):
    """A process that runs jobs."""

    id: str
    """New at each start."""
    name: str
    """Its host's name and its process id."""
    device: str
    """`cpu` or `cuda`."""
    device_name: str
    """The GPU's model, or the processor's architecture."""
    threads: int
    """The CPU threads that it pins a new experiment to. In a lab, it takes none that is pinned to more."""
    memory: int
    """The bytes of the machine's memory that it lets a job use."""
    versions: dict[str, str]
    """The version of each library that the numbers depend on."""
    started_at: datetime
    """When it came up."""
    jobs: list[WorkerJob]
    """None if it is idle, and two while a long job is paused for a short one."""


@router.get("")
def list_workers(service: TheService) -> Page[Worker]:
    """The workers that have been heard from within one lease, oldest first, on one page."""
    with service.store.database.reading() as session:
        workers = live_workers(session)
        running = session.scalars(select(JobRow).filter_by(status="running").order_by(JobRow.id)).all()
    items = []
    for worker in workers:
        jobs = [
            WorkerJob(kind=job.kind, experiment_id=job.experiment_id) for job in running if job.worker_id == worker.id
        ]
        items.append(
            Worker(**{name: getattr(worker, name) for name in Worker.model_fields.keys() - {"jobs"}}, jobs=jobs)
        )
    return Page(items=items)
