"""Submit, follow, cancel and retry sweeps."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, Body, Query, Response
from sqlalchemy import select
from sqlalchemy.orm import Session

from steadyfit.base.errors import FieldError, SpecError
from steadyfit.base.messages import did_you_mean
from steadyfit.spec.sweep import Point, SweepSpec, expand
from steadyfit.tasks.metrics import metrics_of
from steadyfit_app.bodies import JsonRoute
from steadyfit_app.cancellation import Cancellation, cancel_jobs
from steadyfit_app.context import TheService
from steadyfit_app.idempotency import Idempotency
from steadyfit_app.limits import check_queue
from steadyfit_app.pagination import DEFAULT_LIMIT, Limit, NumberCursor, Page, newest_first
from steadyfit_app.problems import Refusal, problem_responses
from steadyfit_app.sweeps.examples import SWEEP_EXAMPLES
from steadyfit_app.sweeps.views import DryRun, Sweep, SweepSummary, find_sweep, show_dry_run, show_summaries, show_sweep
from steadyfit_app.work import Id
from steadyfit_app.workers import QueueChoice
from steadyfit_store import jobs
from steadyfit_store.datasets import look_up, resolve_spec
from steadyfit_store.sweeps import add_sweep, experiment_ids
from steadyfit_store.tables import SweepRow

router = APIRouter(prefix="/v1/sweeps", tags=["sweeps"], route_class=JsonRoute)


class CancelledSweep(Cancellation, Sweep):
    """A sweep, and what cancelling it stopped. One that had finished keeps its `status`."""


@router.post("", status_code=202, response_model=Sweep, responses={200: {"model": DryRun, "description": "A dry run."}})
def submit_sweep(
    body: Annotated[SweepSpec, Body(openapi_examples=SWEEP_EXAMPLES)],
    idempotency: Idempotency,
    service: TheService,
    response: Response,
    dry_run: Annotated[bool, Query(description="Check the sweep and show its specs, but store nothing.")] = False,
    queue: QueueChoice = "default",
) -> Sweep | Response:
    """Check every combination of the grid's values, then queue an experiment for each. If one is at fault, none is."""
    with service.store.database.reading() as session:  # checking takes no write lock
        points = expand(body, partial(resolve_spec, session))
        if body.metric is not None:
            check_sweep_metric(session, body.metric, points)
    if dry_run:
        return Response(show_dry_run(list(body.grid), points).model_dump_json(), media_type="application/json")

    def add(sweep_id: str) -> None:
        check_queue(session, (spec for _, spec in points))
        add_sweep(session, sweep_id, body.name, list(body.grid), points, queue, body.metric)

    with service.store.database.writing() as session:
        sweep_id = idempotency.queue_once(session, body, add)
        sweep = show_sweep(session, sweep_id)
    service.wake()  # once is enough: while jobs are ready, idle workers wake themselves
    response.headers["Location"] = f"{router.prefix}/{sweep_id}"
    return sweep


def check_sweep_metric(session: Session, metric: str, points: list[Point]) -> None:
    """Raise a `SpecError` unless some experiment of the sweep will have this metric."""
    tasks = {look_up(session, name).task for name in {spec.data.dataset for _, spec in points}}
    offered = [each.name for each in metrics_of(*tasks)]
    if metric not in offered:
        reason = f"{' and '.join(sorted(tasks)).capitalize()} has no such metric.{did_you_mean(metric, offered)}"
        raise SpecError([FieldError(("metric",), f"{reason} Choose one of {', '.join(offered)}.")])


@router.get("")
def list_sweeps(service: TheService, limit: Limit = DEFAULT_LIMIT, cursor: NumberCursor = None) -> Page[SweepSummary]:
    """All sweeps, newest first, without their lists of experiments."""
    query = select(SweepRow)
    with service.store.database.reading() as session:
        rows, next_cursor = newest_first(session, query, SweepRow.number, limit, cursor)
        return Page(items=show_summaries(session, rows), next=next_cursor)


@router.get("/{id}", responses=problem_responses(404))
def get_sweep(id: Id, service: TheService) -> Sweep:
    """A sweep's status, and that of each of its experiments."""
    with service.store.database.reading() as session:
        return show_sweep(session, id)


@router.post("/{id}/cancel", responses=problem_responses(404, 409))
def cancel_sweep(id: Id, service: TheService) -> CancelledSweep:
    """Stop every experiment, and all that was asked of it later. What was measured so far stays readable."""
    with service.store.database.writing() as session:
        owned = jobs.lock_working_on(session, *session.scalars(experiment_ids(find_sweep(session, id).id)))
        if not owned:
            raise jobs.ExperimentGone
        status = show_summaries(session, [find_sweep(session, id)])[0].status
        if status != "cancelled" and jobs.overall_status(owned) not in jobs.ACTIVE:
            raise Refusal(409, "already_finished", f"The sweep has {status}, so there is nothing to stop.")
        stopped = cancel_jobs(session, owned)
        return CancelledSweep(**dict(show_sweep(session, id)), stopped=stopped)


@router.post("/{id}/retry", status_code=202, responses=problem_responses(404, 409))
def retry_sweep(id: Id, idempotency: Idempotency, service: TheService) -> Sweep:
    """Queue again what failed or was cancelled, even while the rest still runs. What succeeded keeps its results."""
    with service.store.database.writing() as session:
        owned = jobs.lock_owned(session, *session.scalars(experiment_ids(find_sweep(session, id).id)))
        if not owned:
            raise jobs.ExperimentGone
        if not idempotency.earlier(session, None, id):
            if not any(job.status in ("failed", "cancelled") for job in owned):
                detail = "None of this sweep's experiments has failed or been cancelled, so there is nothing to retry."
                raise Refusal(409, "not_retryable", detail)
            jobs.retry(owned)
        sweep = show_sweep(session, id)
    service.wake()
    return sweep
