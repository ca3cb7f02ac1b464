"""The routes that start a membership attack on a privatization, and read its findings."""

from typing import Annotated

from fastapi import APIRouter, Body, Response
from fastapi.openapi.models import Example

from steadyfit.audits.report import MIN_REPLICAS, AuditSettings, Findings
from steadyfit.spec.experiment import Spec
from steadyfit_app.bodies import JsonRoute
from steadyfit_app.context import TheService
from steadyfit_app.evaluations import Evaluation, common_fields, find_evaluation, page_of
from steadyfit_app.idempotency import Idempotency
from steadyfit_app.pagination import DEFAULT_LIMIT, Limit, NumberCursor, Page
from steadyfit_app.privatizations.replicas import check_replicas_behind
from steadyfit_app.privatizations.views import find_auditable, find_privatization
from steadyfit_app.problems import Refusal, problem_responses
from steadyfit_app.work import Id, until_done
from steadyfit_store.evaluations import add_evaluation
from steadyfit_store.tables import EvaluationRow

router = APIRouter(prefix="/v1", tags=["audits"], route_class=JsonRoute, responses=problem_responses(404))

_EXAMPLES = {"digits": Example(summary="Attack 16 fresh models", value={"targets": 16})}


class Audit(until_done(Findings), Evaluation):  # type: ignore[misc]
    """A membership attack on fresh models, with and without a privatization's noise. Null until it succeeds."""

    experiment_id: str
    """The experiment whose replicas are the attack's shadow models."""
    privatization_id: str
    """The privatization whose noise is attacked."""
    targets: int
    """Fresh models that are trained and attacked."""
    canaries: int = 0
    """Records that are planted."""


def _show(row: EvaluationRow) -> Audit:
    return Audit(**common_fields(row), privatization_id=row.privatization_id, **row.request, **row.result or {})


@router.post("/privatizations/{id}/audits", status_code=202, responses=problem_responses(409))
def audit_privatization(
    id: Id,
    idempotency: Idempotency,
    service: TheService,
    response: Response,
    settings: Annotated[AuditSettings, Body(openapi_examples=_EXAMPLES)] = AuditSettings(),  # noqa: B008
) -> Audit:
    """Train fresh models, noise them as a release would be, and guess their records. The body may be left out."""
    check_replicas_behind(service.store, id)
    with service.store.database.writing() as session:
        privatization = find_auditable(session, id)
        if (count := Spec.model_validate(privatization.experiment.spec).replicas.count) < MIN_REPLICAS:
            detail = f"An audit learns from the replicas, and {count} are too few. Train at least {MIN_REPLICAS}."
            raise Refusal(409, "too_few_replicas", detail)
        audit_id = idempotency.queue_once(
            session, settings, lambda new: add_evaluation(session, new, "audit", privatization, settings)
        )
        audit = _show(find_evaluation(session, "audit", audit_id, "audit"))
    service.wake()
    response.headers["Location"] = f"/v1/audits/{audit_id}"
    return audit


@router.get("/privatizations/{id}/audits")
def list_audits(id: Id, service: TheService, limit: Limit = DEFAULT_LIMIT, cursor: NumberCursor = None) -> Page[Audit]:
    """A privatization's audits, oldest first."""
    with service.store.database.reading() as session:
        return page_of(session, "audit", _show, limit, cursor, privatization_id=find_privatization(session, id).id)


@router.get("/audits/{id}")
def get_audit(id: Id, service: TheService) -> Audit:
    """An audit's status, figures and verdict. They name private rows, so they are for the lab alone."""
    with service.store.database.reading() as session:
        return _show(find_evaluation(session, "audit", id, "audit"))
