"""The HTML fragments that fill the pages' shell: the page at /ui/PATH shows /ui/parts/PATH.

Each is rendered from what the API's routes answer.
"""

from typing import Annotated

from fastapi import APIRouter, Query
from fastapi.responses import HTMLResponse
from sqlalchemy import select

from steadyfit.tasks.metrics import METRICS
from steadyfit_app.access import HasLabScope
from steadyfit_app.charts.catalog import figures_of
from steadyfit_app.charts.render_pool import RenderPool, TheRenderPool
from steadyfit_app.charts.selection import Selection, SelectionRequest, TheSelectionRequest
from steadyfit_app.context import TheService
from steadyfit_app.experiments.lists import page_as_json
from steadyfit_app.experiments.search import Filters
from steadyfit_app.experiments.views import Experiment
from steadyfit_app.metric_columns import AskedMetric
from steadyfit_app.pagination import NumberCursor, Page
from steadyfit_app.releases.routes import list_releases
from steadyfit_app.sweeps.routes import list_sweeps
from steadyfit_app.ui.listing import Listing, varied_values
from steadyfit_app.ui.rendering import render
from steadyfit_app.ui.shell import SECURITY_HEADERS
from steadyfit_store.fields import search_fields
from steadyfit_store.filters import SearchError
from steadyfit_store.tables import PrivatizationRow

router = APIRouter(prefix="/ui/parts", include_in_schema=False)

ROWS = 50
_HEADERS = SECURITY_HEADERS | {"Cache-Control": "no-store"}


@router.get("")
def experiments_part(
    service: TheService,
    filter: Filters = (),
    sort: Annotated[str, Query(max_length=200)] = "",
    cursor: str | None = None,
) -> HTMLResponse:
    """Render a page of the list of experiments, with its filters."""
    try:
        listed = page_as_json(service.store.database, filter, sort, ROWS, cursor)
        page, mistake = Page[Experiment].model_validate_json(listed), None
    except SearchError as error:  # shown beside the filters, where it can be put right
        page, mistake = None, str(error)
    with service.store.database.reading() as session:
        varied = varied_values(session, page.items if page else [])
    found = {"page": page, "mistake": mistake, "varied": varied}
    listing = Listing(filter, sort, page.items if page else [])
    return _html_response("list.html", listing=listing, cursor=cursor, fields=search_fields(), **found)


@router.get("/experiments/{id}")
async def experiment_part(id: str, metric: AskedMetric, render_pool: TheRenderPool) -> HTMLResponse:
    """Render one experiment."""
    return await _selection_response(SelectionRequest((id,), metric=metric.name if metric else None), render_pool)


@router.get("/compare")
async def comparison_part(request: TheSelectionRequest, render_pool: TheRenderPool) -> HTMLResponse:
    """Render several experiments side by side."""
    return await _selection_response(request, render_pool)


@router.get("/sweeps")
def sweeps_part(service: TheService, cursor: NumberCursor = None) -> HTMLResponse:
    """Render a page of the list of sweeps."""
    return _html_response("sweeps.html", page=list_sweeps(service, ROWS, cursor), cursor=cursor)


@router.get("/sweeps/{id}")
async def sweep_part(id: str, metric: AskedMetric, render_pool: TheRenderPool) -> HTMLResponse:
    """Render one sweep, with its experiments."""
    return await _selection_response(SelectionRequest(sweep=id, metric=metric.name if metric else None), render_pool)


@router.get("/releases")
def releases_part(service: TheService, has_lab_scope: HasLabScope, cursor: NumberCursor = None) -> HTMLResponse:
    """Render a page of the list of releases, as far as the token may see them."""
    page = list_releases(service, has_lab_scope, ROWS, cursor)
    # The baseline's metrics tell the class shares of the private rows, so they stay in the lab.
    ids = [release.privatization_id for release in page.items if has_lab_scope]
    with service.store.database.reading() as session:
        rows = session.execute(select(PrivatizationRow.id, PrivatizationRow.result).where(PrivatizationRow.id.in_(ids)))
        found = {"privatizations": {id: result for id, result in rows if result}, "metrics": METRICS.values()}
    return _html_response("releases.html", page=page, cursor=cursor, has_lab_scope=has_lab_scope, **found)


async def _selection_response(request: SelectionRequest, render_pool: RenderPool) -> HTMLResponse:
    """Answer with the page of the requested experiments."""
    return HTMLResponse(await render_pool.render(request, _render_selection, draws_images=False), headers=_HEADERS)


def _render_selection(selection: Selection) -> bytes:
    """Render the page of an experiment, a comparison or a sweep."""
    return render("selection.html", selection=selection, figures=figures_of(selection)).encode()


def _html_response(template: str, **values: object) -> HTMLResponse:
    """Answer with a template, filled in with these values."""
    return HTMLResponse(render(template, **values), headers=_HEADERS)
