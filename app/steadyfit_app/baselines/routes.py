"""The routes that train an experiment's model with DP-SGD, and compare it with the privatizations."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, Body, Response
from fastapi.openapi.models import Example
from sqlalchemy.orm import Session

from steadyfit.base.bounds import guess_bound
from steadyfit.baselines.report import STRONGER, DpComparison, DpSettings, resolve_dp
from steadyfit.guarantees.catalog import GUARANTEES
from steadyfit.spec.experiment import Spec
from steadyfit_app.bodies import JsonRoute
from steadyfit_app.context import TheService
from steadyfit_app.evaluations import Evaluation, common_fields, find_evaluation, page_of
from steadyfit_app.experiments.views import find_experiment, replicas_key
from steadyfit_app.idempotency import Idempotency
from steadyfit_app.pagination import DEFAULT_LIMIT, Limit, NumberCursor, Page
from steadyfit_app.privatizations.replicas import check_replicas_of
from steadyfit_app.privatizations.views import Privatization, privatizations_where, show
from steadyfit_app.problems import problem_responses
from steadyfit_app.work import Id
from steadyfit_store.datasets import look_up
from steadyfit_store.evaluations import add_evaluation
from steadyfit_store.tables import EvaluationRow

router = APIRouter(prefix="/v1", tags=["DP-SGD baselines"], route_class=JsonRoute, responses=problem_responses(404))

_NOUN = "DP-SGD baseline"
_EXAMPLES = {
    "digits": Example(
        summary="At the first budget of the digits example",
        description="`ours` lists the privatizations that have this `budget`, so give one that the experiment has.",
        value={"budget": 0.0625, "epochs": 20},
    )
}


class DpBaseline(Evaluation):
    """Opacus's DP-SGD on an experiment's data, transforms and model."""

    experiment_id: str
    """The experiment that it is compared with."""
    settings: DpSettings
    """With every default filled in."""
    membership_bound: float
    """The bound on guessing a record's membership that both sides have, as a fraction."""
    comparisons: list[DpComparison]
    """DP-SGD at the `generic` and at the `tight` match of that bound; empty until it succeeds."""
    ours: list[Privatization]
    """The experiment's privatizations that protect `record` with the same bound."""
    note: str
    """What the comparison does not say."""


def _show(session: Session, row: EvaluationRow) -> DpBaseline:
    """Build the API's view of a baseline, with the experiment's privatizations that have the same bound."""
    settings = DpSettings.model_validate(row.request)
    bound = guess_bound(settings.budget, 2)
    privatizations = map(show, privatizations_where(session, experiment_id=row.experiment_id))
    comparable = (each for each in privatizations if GUARANTEES[each.protects].is_compared_with_dp_sgd)
    return DpBaseline(
        **common_fields(row),
        settings=settings,
        membership_bound=bound,
        comparisons=row.result["comparisons"] if row.result else [],
        ours=[each for each in comparable if each.membership_bound == bound],
        note=STRONGER,
    )


@router.post("/experiments/{id}/dp-baselines", status_code=202, responses=problem_responses(409))
def submit_dp_baseline(
    id: Id,
    idempotency: Idempotency,
    service: TheService,
    response: Response,
    settings: Annotated[DpSettings, Body(openapi_examples=_EXAMPLES)] = DpSettings(),  # noqa: B008
) -> DpBaseline:
    """Queue DP-SGD at two levels of noise that each match one of our budgets. The body may be left out."""
    check_replicas_of(service.store, id)
    with service.store.database.writing() as session:
        experiment = find_experiment(session, id)
        spec = Spec.model_validate(experiment.spec)
        dataset = look_up(session, spec.data.dataset)
        settings = resolve_dp(settings, spec, dataset.usual_rows(dataset.pool_size(spec.data)))
        replicas_key(experiment)
        baseline_id = idempotency.queue_once(
            session, settings, lambda new: add_evaluation(session, new, "dp_baseline", experiment, settings)
        )
        baseline = _show(session, find_evaluation(session, "dp_baseline", baseline_id, _NOUN))
    service.wake()
    response.headers["Location"] = f"/v1/dp-baselines/{baseline_id}"
    return baseline


@router.get("/experiments/{id}/dp-baselines")
def list_dp_baselines(
    id: Id, service: TheService, limit: Limit = DEFAULT_LIMIT, cursor: NumberCursor = None
) -> Page[DpBaseline]:
    """An experiment's DP-SGD baselines, oldest first."""
    with service.store.database.reading() as session:
        experiment_id = find_experiment(session, id).id
        return page_of(session, "dp_baseline", partial(_show, session), limit, cursor, experiment_id=experiment_id)


@router.get("/dp-baselines/{id}")
def get_dp_baseline(id: Id, service: TheService) -> DpBaseline:
    """A baseline's status and accuracies, beside ours."""
    with service.store.database.reading() as session:
        return _show(session, find_evaluation(session, "dp_baseline", id, _NOUN))
