"""The HTML fragments that fill the pages' shell: the page at /ui/PATH shows /ui/parts/PATH.

Each is rendered from what the API's routes answer.
"""

from typing import Annotated

from fastapi import APIRouter, Query
from fastapi.responses import HTMLResponse

from steadyfit_app.access import IsOfTheLab
from steadyfit_app.charts.catalog import figures_of
from steadyfit_app.charts.render_pool import RenderPool, TheRenderPool
from steadyfit_app.charts.selection import Selection, SelectionRequest, TheAsked
from steadyfit_app.context import TheService
from steadyfit_app.experiments.lists import page_as_json
from steadyfit_app.experiments.search import Filters
from steadyfit_app.experiments.views import Experiment
from steadyfit_app.pagination import NumberCursor, Page
from steadyfit_app.releases.routes import list_releases
from steadyfit_app.sweeps.routes import list_sweeps
from steadyfit_app.ui.listing import Listing, varied_values
from steadyfit_app.ui.rendering import render
from steadyfit_app.ui.shell import GUARDS
from steadyfit_store.fields import search_fields
from steadyfit_store.filters import SearchError

router = APIRouter(prefix="/ui/parts", include_in_schema=False)

ROWS = 50
_HEADERS = GUARDS | {"Cache-Control": "no-store"}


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
    return _html_response("list.html", listing=Listing(filter, sort), cursor=cursor, fields=search_fields(), **found)


@router.get("/experiments/{id}")
async def experiment_part(id: str, render_pool: TheRenderPool) -> HTMLResponse:
    """Render one experiment."""
    return await _selection_response(SelectionRequest((id,)), render_pool)


@router.get("/compare")
async def comparison_part(requested: TheAsked, render_pool: TheRenderPool) -> HTMLResponse:
    """Render several experiments side by side."""
    return await _selection_response(requested, render_pool)


@router.get("/sweeps")
def sweeps_part(service: TheService, cursor: NumberCursor = None) -> HTMLResponse:
    """Render a page of the list of sweeps."""
    return _html_response("sweeps.html", page=list_sweeps(service, ROWS, cursor), cursor=cursor)


@router.get("/sweeps/{id}")
async def sweep_part(id: str, render_pool: TheRenderPool) -> HTMLResponse:
    """Render one sweep, with its experiments."""
    return await _selection_response(SelectionRequest(sweep=id), render_pool)


@router.get("/releases")
def releases_part(service: TheService, is_of_the_lab: IsOfTheLab, cursor: NumberCursor = None) -> HTMLResponse:
    """Render a page of the list of releases, as far as the token may see them."""
    page = list_releases(service, is_of_the_lab, ROWS, cursor)
    return _html_response("releases.html", page=page, cursor=cursor, is_of_the_lab=is_of_the_lab)


async def _selection_response(requested: SelectionRequest, render_pool: RenderPool) -> HTMLResponse:
    return HTMLResponse(await render_pool.render(requested, _render_selection, draws_images=False), headers=_HEADERS)


def _render_selection(subject: Selection) -> bytes:
    return render("subject.html", subject=subject, figures=figures_of(subject)).encode()


def _html_response(template: str, **values: object) -> HTMLResponse:
    return HTMLResponse(render(template, **values), headers=_HEADERS)
