"""The route that gives a release's model card."""

from functools import partial

from fastapi import APIRouter
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import HTMLResponse, Response

from steadyfit_app.access import HasLabScope
from steadyfit_app.cards.history import History
from steadyfit_app.charts.routes import inert_headers
from steadyfit_app.context import Service, TheService
from steadyfit_app.problems import problem_responses
from steadyfit_app.releases.conversions import to_card
from steadyfit_app.releases.exporter import TheExporter
from steadyfit_app.releases.ledger import not_covered
from steadyfit_app.releases.views import StoredModel, find_release, served_model
from steadyfit_app.work import Id
from steadyfit_store.clock import utc_now
from steadyfit_store.ledger import composed, counts, releases_of, spent
from steadyfit_store.ledger_contents import contents_with
from steadyfit_store.public_rows import public_uses_of

router = APIRouter(prefix="/v1", tags=["releases"], responses=problem_responses(404, 409, 410))


@router.get("/releases/{id}/card", response_class=Response, responses={200: {"content": {"text/html": {}}}})
async def get_model_card(id: Id, service: TheService, has_lab_scope: HasLabScope, exporter: TheExporter) -> Response:
    """The model card: one printable HTML file, which says what the model does and promises in plain words.

    It may leave the lab. It runs no script and fetches nothing, and it gives the ledger's totals as they are now.
    """
    model = await run_in_threadpool(served_model, service, id, has_lab_scope)
    history = await run_in_threadpool(_history, service, id, model)
    card = await exporter.converted(model, partial(to_card, history))
    await run_in_threadpool(served_model, service, id, has_lab_scope)  # it may have been withdrawn meanwhile
    return HTMLResponse(card, headers=inert_headers(f"release-{id}.html"))


def _history(service: Service, release_id: str, model: StoredModel) -> History:
    with service.store.database.reading() as session:
        row = find_release(session, release_id, unfinished_too=False)
        contents = contents_with(session, row.sha256)
        counted = list(filter(counts, releases_of(session, contents)))
        has_public_rows = bool(public_uses_of(session, contents))
    epsilon, delta = composed(counted)
    return History(
        created_at=row.created_at,
        created_by=row.created_by,
        model_sha256=model.sha256,
        written_at=utc_now(),
        releases=len(counted),
        releases_with_epsilon=sum(bool(each.spending) for each in counted),
        epsilon=epsilon,
        delta=delta,
        pac_nats=spent(each for each in counted if not each.spending),
        not_covered=tuple(not_covered(counted, has_public_rows=has_public_rows)),
    )
