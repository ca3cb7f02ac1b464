"""The routes that privatize an experiment's stored replicas, and read the results."""

from typing import Annotated

from fastapi import APIRouter, Body, Response
from sqlalchemy import select
from sqlalchemy.orm import joinedload

from steadyfit.spec.privacy import Privacy
from steadyfit_app.bodies import JsonRoute
from steadyfit_app.context import TheService
from steadyfit_app.experiments.views import find_experiment
from steadyfit_app.idempotency import Idempotency
from steadyfit_app.pagination import DEFAULT_LIMIT, Limit, NumberCursor, Page, cut_page
from steadyfit_app.privatizations.entries import resolve_entry
from steadyfit_app.privatizations.examples import ENTRY_EXAMPLES
from steadyfit_app.privatizations.replicas import check_replicas_of
from steadyfit_app.privatizations.views import Privatization, find_privatization, show
from steadyfit_app.problems import problem_responses
from steadyfit_app.work import Id
from steadyfit_store.experiments import add_later_privatization
from steadyfit_store.tables import PrivatizationRow

router = APIRouter(prefix="/v1", tags=["privatizations"], route_class=JsonRoute, responses=problem_responses(404))


@router.post("/experiments/{id}/privatizations", status_code=202, responses=problem_responses(409))
def privatize_experiment(
    id: Id,
    entry: Annotated[Privacy, Body(openapi_examples=ENTRY_EXAMPLES)],
    idempotency: Idempotency,
    service: TheService,
    response: Response,
) -> Privatization:
    """Try another budget, ε or shape. The replicas are not trained again; `everyone` trains models of its own.

    Left out, `protects` is `everyone` beside an ε or a δ and for the `auto` model, and otherwise `record`.
    """
    check_replicas_of(service.store, id)
    with service.store.database.writing() as session:
        experiment = find_experiment(session, id)
        entry = resolve_entry(session, experiment, entry)
        privatization_id = idempotency.queue_once(
            session, entry, lambda new: add_later_privatization(session, new, experiment, entry)
        )
        privatization = show(find_privatization(session, privatization_id))
    service.wake()
    response.headers["Location"] = f"{router.prefix}/privatizations/{privatization_id}"
    return privatization


@router.get("/experiments/{id}/privatizations")
def list_privatizations(
    id: Id, service: TheService, limit: Limit = DEFAULT_LIMIT, cursor: NumberCursor = None
) -> Page[Privatization]:
    """Those of the spec in its order, then those asked for later."""
    with service.store.database.reading() as session:
        query = (
            select(PrivatizationRow)
            .filter_by(experiment_id=find_experiment(session, id).id)
            .where(PrivatizationRow.number > (cursor or 0))
            .options(joinedload(PrivatizationRow.job))
            .order_by(PrivatizationRow.number)
        )
        rows, following = cut_page(session.scalars(query.limit(limit + 1)).all(), limit, lambda row: row.number)
        return Page(items=[show(row) for row in rows], next=following)


@router.get("/privatizations/{id}")
def get_privatization(id: Id, service: TheService) -> Privatization:
    """One privatization's status and results."""
    with service.store.database.reading() as session:
        return show(find_privatization(session, id))
