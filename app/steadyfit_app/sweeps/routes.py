"""Submit, follow, cancel and retry sweeps."""

from collections.abc import Sequence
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
from steadyfit_app.cancellation import Cancellation, stopped_work
from steadyfit_app.context import TheService
from steadyfit_app.idempotency import Idempotency
from steadyfit_app.limits import check_curves
from steadyfit_app.pagination import DEFAULT_LIMIT, Limit, NumberCursor, Page, newest_first
from steadyfit_app.problems import Refusal, problem_responses
from steadyfit_app.sweeps.examples import SWEEP_EXAMPLES
from steadyfit_app.sweeps.submission import queue_sweep
from steadyfit_app.sweeps.views import DryRun, Sweep, SweepSummary, find_sweep, show_dry_run, show_summaries, show_sweep
from steadyfit_app.work import Id
from steadyfit_app.workers import QueueChoice
from steadyfit_store import jobs
from steadyfit_store.datasets import look_up, resolve_spec
from steadyfit_store.sweep_jobs import cancel_jobs_on, lock_jobs, retry_own_jobs
from steadyfit_store.sweeps import experiment_ids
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
    points_of, columns = partial(checked_points, body), list(body.grid)
    if dry_run:
        with service.store.database.reading() as session:
            points = points_of(session)
        check_curves([point.spec for point in points], within=("base",))
        return Response(show_dry_run(columns, points).model_dump_json(), media_type="application/json")
    sweep = queue_sweep(
        service, idempotency, body, points_of, name=body.name, columns=columns, queue=queue, metric=body.metric
    )
    response.headers["Location"] = f"{router.prefix}/{sweep.id}"
    return sweep


def checked_points(sweep: SweepSpec, session: Session) -> list[Point]:
    """Return the sweep's points with their resolved specs. Raises `SpecError` if one cannot run."""
    points = expand(sweep, partial(resolve_spec, session))
    if sweep.metric is not None:
        _check_metric(session, sweep.metric, points)
    return points


def _check_metric(session: Session, metric: str, points: list[Point]) -> None:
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
        stopped = stopped_work(session, cancel_jobs_on(session, _locked_experiments(session, id)))
        sweep = show_sweep(session, id)
        if not stopped and sweep.status != "cancelled":
            raise Refusal(409, "already_finished", f"The sweep has {sweep.status}, so there is nothing to stop.")
        return CancelledSweep(**dict(sweep), stopped=stopped)


@router.post("/{id}/retry", status_code=202, responses=problem_responses(404, 409))
def retry_sweep(id: Id, idempotency: Idempotency, service: TheService) -> Sweep:
    """Queue again what failed or was cancelled, even while the rest still runs. What succeeded keeps its results."""
    with service.store.database.writing() as session:
        ids = _locked_experiments(session, id)
        if not idempotency.earlier(session, None, id) and not retry_own_jobs(session, ids):
            detail = "None of this sweep's experiments has failed or been cancelled, so there is nothing to retry."
            raise Refusal(409, "not_retryable", detail)
        sweep = show_sweep(session, id)
    service.wake()
    return sweep


def _locked_experiments(session: Session, sweep_id: str) -> Sequence[str]:
    """Lock the jobs on the sweep's experiments, and return the experiments' ids."""
    ids = session.scalars(experiment_ids(find_sweep(session, sweep_id).id)).all()
    if not lock_jobs(session, ids):
        raise jobs.ExperimentGone
    return ids
