"""Metrics for Prometheus. Jobs and workers are read from the database at each scrape, so workers need no port."""

from contextlib import suppress
from itertools import product
from typing import get_args

from fastapi import APIRouter, Request
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, CollectorRegistry, Gauge, generate_latest
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from steadyfit_app.access import HasLabScope
from steadyfit_app.context import TheService
from steadyfit_store.clock import utc_now
from steadyfit_store.database import OUTAGE
from steadyfit_store.tables import JobKind, JobRow, Status
from steadyfit_store.workers import can_take, live_workers

router = APIRouter(tags=["service"])


@router.get("/metrics", response_class=PlainTextResponse)
def get_metrics(request: Request, service: TheService, has_lab_scope: HasLabScope) -> PlainTextResponse:
    """Jobs, workers and requests, for Prometheus. In an outage it says only `steadyfit_database_up 0`."""
    registries = []
    if has_lab_scope:  # otherwise the token could not be checked
        with suppress(*OUTAGE), service.store.database.reading() as session:
            registries = [_job_gauges(session), _worker_gauges(session), request.app.state.registry]
    health = CollectorRegistry()
    Gauge("steadyfit_database_up", "Whether the database answered.", registry=health).set(bool(registries))
    return PlainTextResponse(b"".join(map(generate_latest, [health, *registries])), media_type=CONTENT_TYPE_PLAIN_0_0_4)


def _job_gauges(session: Session) -> CollectorRegistry:
    registry = CollectorRegistry()
    jobs = Gauge("steadyfit_jobs", "Jobs that are stored.", ["kind", "status"], registry=registry)
    crashes = Gauge("steadyfit_job_crashes", "Times that these lost a process or worker.", ["kind"], registry=registry)
    for kind, status in product(get_args(JobKind), get_args(Status)):  # so that a rise from none shows
        jobs.labels(kind, status)
        crashes.labels(kind)
    counting = select(JobRow.kind, JobRow.status, func.count(), func.sum(JobRow.crashes))
    for kind, status, count, lost in session.execute(counting.group_by(JobRow.kind, JobRow.status)):
        jobs.labels(kind, status).set(count)
        crashes.labels(kind).inc(lost)

    oldest = session.scalar(select(func.min(JobRow.created_at)).filter_by(status="queued"))
    age = max((utc_now() - oldest).total_seconds(), 0) if oldest else 0
    Gauge("steadyfit_oldest_queued_job_seconds", "Its age; 0 if none is queued.", registry=registry).set(age)
    return registry


def _worker_gauges(session: Session) -> CollectorRegistry:
    registry, workers = CollectorRegistry(), live_workers(session)
    live = Gauge("steadyfit_workers_live", "Workers heard from within a lease.", ["device"], registry=registry)
    busy = Gauge("steadyfit_workers_busy", "Live workers that run a job.", ["device"], registry=registry)
    busy_ids = set(session.scalars(select(JobRow.worker_id).filter_by(status="running")))
    for device in sorted({"cpu", "cuda", *(worker.device for worker in workers)}):
        ids = {worker.id for worker in workers if worker.device == device}
        live.labels(device).set(len(ids))
        busy.labels(device).set(len(ids & busy_ids))

    without_worker = Gauge(
        "steadyfit_jobs_without_worker", "Queued jobs that no live worker can take.", registry=registry
    )
    demands = JobRow.device, JobRow.threads, JobRow.memory
    queued = select(*demands, func.count()).where(JobRow.status == "queued").group_by(*demands)
    for pinned, threads, memory, count in session.execute(queued):
        job = JobRow(device=pinned, threads=threads, memory=memory)
        if not any(can_take(worker, job) for worker in workers):
            without_worker.inc(count)
    return registry
