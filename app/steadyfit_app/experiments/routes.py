"""Submit, follow, cancel and retry experiments."""

from collections.abc import AsyncIterable
from contextlib import aclosing
from typing import Annotated

from fastapi import APIRouter, Body, Depends, Response
from fastapi.sse import EventSourceResponse

from steadyfit.spec.experiment import Spec
from steadyfit_app.bodies import JsonRoute
from steadyfit_app.cancellation import Cancellation, cancel_jobs
from steadyfit_app.context import TheService
from steadyfit_app.experiments.edits import Edit, apply_edit
from steadyfit_app.experiments.events import TheWatcher
from steadyfit_app.experiments.examples import EDIT_EXAMPLES, SPEC_EXAMPLES
from steadyfit_app.experiments.lists import page_as_json
from steadyfit_app.experiments.search import Filters, Sort, refuse_other_parameters
from steadyfit_app.experiments.views import Experiment, find_experiment, show_experiment
from steadyfit_app.idempotency import Idempotency
from steadyfit_app.limits import check_curves
from steadyfit_app.pagination import DEFAULT_LIMIT, Limit, NameCursor, Page
from steadyfit_app.problems import Refusal, problem_responses
from steadyfit_app.work import Id
from steadyfit_app.workers import QueueChoice
from steadyfit_store import jobs
from steadyfit_store.datasets import resolve_spec
from steadyfit_store.experiments import add_experiment

router = APIRouter(prefix="/v1/experiments", tags=["experiments"], route_class=JsonRoute)


class CancelledExperiment(Cancellation, Experiment):
    """An experiment, and what cancelling it stopped. One that had finished keeps its `status`."""


@router.post("", status_code=202)
def submit_experiment(
    spec: Annotated[Spec, Body(openapi_examples=SPEC_EXAMPLES)],
    idempotency: Idempotency,
    service: TheService,
    response: Response,
    queue: QueueChoice = "default",
) -> Experiment:
    """Check a spec and queue it. The *Schema* tab describes every field."""

    def add(experiment_id: str) -> None:
        resolved = resolve_spec(session, spec)
        check_curves([resolved])
        add_experiment(session, experiment_id, resolved, queue)

    with service.store.database.writing() as session:
        experiment_id = idempotency.queue_once(session, spec, add)
        experiment = show_experiment(session, experiment_id)
    service.wake()
    response.headers["Location"] = f"{router.prefix}/{experiment_id}"
    return experiment


@router.get("", response_model=Page[Experiment], dependencies=[Depends(refuse_other_parameters)])
def list_experiments(
    service: TheService,
    filter: Filters = (),
    sort: Sort = None,
    limit: Limit = DEFAULT_LIMIT,
    cursor: NameCursor = None,
) -> Response:
    """The experiments that pass every filter; newest first, unless sorted."""
    return Response(page_as_json(service.store.database, filter, sort, limit, cursor), media_type="application/json")


@router.get("/{id}", responses=problem_responses(404))
def get_experiment(id: Id, service: TheService) -> Experiment:
    """An experiment's status, progress and latest measurements."""
    with service.store.database.reading() as session:
        return show_experiment(session, id)


@router.patch("/{id}", responses=problem_responses(404, 409))
def edit_experiment(
    id: Id, edit: Annotated[Edit, Body(openapi_examples=EDIT_EXAMPLES)], service: TheService
) -> Experiment:
    """Change its name, tags or notes. What is left out stays, and so does the spec, with the name that it came with.

    Give what you last read as `expected`, and a change that someone else has made since is not overwritten.
    """
    with service.store.database.writing() as session:
        apply_edit(session, id, edit)
        return show_experiment(session, id)


@router.get("/{id}/events", response_class=EventSourceResponse, responses=problem_responses(404))
async def follow_experiment(
    experiment: Annotated[Experiment, Depends(get_experiment)], watcher: TheWatcher
) -> AsyncIterable[Experiment]:
    """Server-sent events: the experiment now, and again whenever it has changed, until its status is final.

    Changes that come faster than five a second are merged; the curves route has every point. The stream also
    ends when the experiment is deleted, or the service shuts down.
    """
    async with aclosing(watcher.follow(experiment)) as states:
        async for state in states:
            yield state


@router.post("/{id}/cancel", responses=problem_responses(404, 409))
def cancel_experiment(id: Id, service: TheService) -> CancelledExperiment:
    """Stop the computation, and all that was asked of it later. What was measured so far stays readable."""
    with service.store.database.writing() as session:
        experiment = find_experiment(session, id)
        owned = jobs.lock_working_on(session, id)
        status = jobs.overall_status(experiment.jobs)
        if status != "cancelled" and jobs.overall_status(owned) not in jobs.ACTIVE:
            raise Refusal(409, "already_finished", f"The experiment has {status}, so there is nothing to stop.")
        stopped = cancel_jobs(session, owned)
        return CancelledExperiment(**dict(show_experiment(session, id)), stopped=stopped)


@router.post("/{id}/retry", status_code=202, responses=problem_responses(404, 409))
def retry_experiment(id: Id, idempotency: Idempotency, service: TheService) -> Experiment:
    """Queue again what failed or was cancelled. Training goes on from its last checkpoint, to the same results."""
    with service.store.database.writing() as session:
        owned = jobs.lock_owned(session, find_experiment(session, id).id)
        if not idempotency.earlier(session, None, id):
            if (status := jobs.overall_status(owned)) not in ("failed", "cancelled"):
                detail = f"Only a failed or cancelled experiment can be retried, and this one's status is {status}."
                raise Refusal(409, "not_retryable", detail)
            jobs.retry(owned)
        experiment = show_experiment(session, id)
    service.wake()
    return experiment
