"""The routes of privacy curves, which give privatized accuracy at many budgets or epsilons from one request."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, Body, Response
from sqlalchemy.orm import Session

from steadyfit.spec.privacy import PrivacyRange
from steadyfit_app.bodies import JsonRoute
from steadyfit_app.context import TheService
from steadyfit_app.evaluations import Evaluation, common_fields, find_evaluation, page_of
from steadyfit_app.experiments.views import find_experiment
from steadyfit_app.idempotency import Idempotency
from steadyfit_app.pagination import DEFAULT_LIMIT, Limit, NumberCursor, Page
from steadyfit_app.privatizations.entries import resolve_range
from steadyfit_app.privatizations.examples import CURVE_EXAMPLES
from steadyfit_app.privatizations.replicas import check_replicas_of
from steadyfit_app.privatizations.views import Privatization, privatizations_where, show
from steadyfit_app.problems import problem_responses
from steadyfit_app.work import Id
from steadyfit_store.evaluations import add_privacy_curve
from steadyfit_store.tables import EvaluationRow

router = APIRouter(prefix="/v1", tags=["privatizations"], route_class=JsonRoute, responses=problem_responses(404))

_NOUN = "privacy curve"


class PrivacyCurve(Evaluation):
    """One kind of noise on an experiment's replicas, at many budgets or epsilons."""

    experiment_id: str
    """The experiment whose replicas are noised."""
    points: list[Privatization]
    """By rising budget or ε. Each is a privatization like any other, and can be audited or released."""


def _show(session: Session, row: EvaluationRow) -> PrivacyCurve:
    return PrivacyCurve(**common_fields(row), points=[*map(show, privatizations_where(session, job_id=row.job_id))])


@router.post("/experiments/{id}/privacy-curves", status_code=202, responses=problem_responses(409))
def submit_privacy_curve(
    id: Id,
    idempotency: Idempotency,
    service: TheService,
    response: Response,
    budgets: Annotated[PrivacyRange, Body(openapi_examples=CURVE_EXAMPLES)] = PrivacyRange(),  # noqa: B008
) -> PrivacyCurve:
    """Try many budgets or epsilons. The replicas are not trained again; `everyone` trains models of its own.

    The body may be left out. That gives `record` at many budgets, or for the `auto` model `everyone` at many epsilons.
    """
    check_replicas_of(service.store, id)
    with service.store.database.writing() as session:
        experiment = find_experiment(session, id)
        budgets = resolve_range(session, experiment, budgets)
        curve_id = idempotency.queue_once(
            session, budgets, lambda new: add_privacy_curve(session, new, experiment, budgets)
        )
        curve = _show(session, find_evaluation(session, "privatize", curve_id, _NOUN))
    service.wake()
    response.headers["Location"] = f"/v1/privacy-curves/{curve_id}"
    return curve


@router.get("/experiments/{id}/privacy-curves")
def list_privacy_curves(
    id: Id, service: TheService, limit: Limit = DEFAULT_LIMIT, cursor: NumberCursor = None
) -> Page[PrivacyCurve]:
    """An experiment's privacy curves, oldest first."""
    with service.store.database.reading() as session:
        experiment_id = find_experiment(session, id).id
        return page_of(session, "privatize", partial(_show, session), limit, cursor, experiment_id=experiment_id)


@router.get("/privacy-curves/{id}")
def get_privacy_curve(id: Id, service: TheService) -> PrivacyCurve:
    """A curve's status and points."""
    with service.store.database.reading() as session:
        return _show(session, find_evaluation(session, "privatize", id, _NOUN))
