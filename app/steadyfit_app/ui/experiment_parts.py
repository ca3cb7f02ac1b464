"""The parts that show experiments and sweeps: their lists, and one or several of them."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, Query
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import HTMLResponse

from steadyfit_app.charts.catalog import figures_of
from steadyfit_app.charts.render_pool import RenderPool, TheRenderPool
from steadyfit_app.charts.selection import Selection, SelectionRequest, TheSelectionRequest
from steadyfit_app.context import TheService
from steadyfit_app.experiments.at_level import levels_by_experiment, page_at_level
from steadyfit_app.experiments.lists import page_as_json
from steadyfit_app.experiments.search import Filters
from steadyfit_app.experiments.views import Experiment
from steadyfit_app.metric_columns import AskedMetric
from steadyfit_app.pagination import NumberCursor, Page
from steadyfit_app.sweeps.levels import AskedLevel
from steadyfit_app.sweeps.routes import list_sweeps
from steadyfit_app.ui.large_sweeps import read_results
from steadyfit_app.ui.listing import Listing, metric_in, varied_values
from steadyfit_app.ui.rendering import render
from steadyfit_app.ui.responses import PART_HEADERS, PARTS, ROWS, html_response
from steadyfit_app.ui.results import as_shown
from steadyfit_store.fields import search_fields
from steadyfit_store.filters import SearchError

router = APIRouter(prefix=PARTS)


@router.get("")
def experiments_part(
    service: TheService,
    asked: AskedLevel,
    filter: Filters = (),
    sort: Annotated[str, Query(max_length=200)] = "",
    cursor: str | None = None,
) -> HTMLResponse:
    """Render a page of the list of experiments, with its filters."""
    database, page, level, mistake = service.store.database, None, None, None
    try:
        if any(asked):
            page, level = page_at_level(database, asked, metric_in(sort), filter, sort, ROWS, cursor)
        else:
            page = Page[Experiment].model_validate_json(page_as_json(database, filter, sort, ROWS, cursor))
    except SearchError as error:  # shown beside the filters, where it can be put right
        mistake = str(error)
    experiments = page.items if page else []
    with database.reading() as session:
        varied, own_levels = varied_values(session, experiments), levels_by_experiment(session, experiments)
    found = {"page": page, "mistake": mistake, "varied": varied}
    listing = Listing(filter, sort, experiments, asked, level, own_levels)
    return html_response("list.html", listing=listing, cursor=cursor, fields=search_fields(), **found)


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
    return html_response("sweeps.html", page=list_sweeps(service, ROWS, cursor), cursor=cursor)


@router.get("/sweeps/{id}")
async def sweep_part(
    id: str, metric: AskedMetric, level: AskedLevel, service: TheService, render_pool: TheRenderPool
) -> HTMLResponse:
    """Render one sweep, with its experiments. Of a large one, render only the table."""
    request = SelectionRequest(sweep=id, metric=metric.name if metric else None, level=level)
    if not await render_pool.is_large(request):
        return await _selection_response(request, render_pool)

    def table() -> HTMLResponse:
        return html_response("large_sweep.html", results=read_results(service.store.database, id, metric, level))

    return await run_in_threadpool(table)


@router.get("/sweeps/{id}/details")
async def sweep_details_part(
    id: str, metric: AskedMetric, level: AskedLevel, render_pool: TheRenderPool
) -> HTMLResponse:
    """Render what follows the table on a large sweep's page."""
    request = SelectionRequest(sweep=id, metric=metric.name if metric else None, level=level)
    return await _selection_response(request, render_pool, "sweep_details.html")


async def _selection_response(
    request: SelectionRequest, render_pool: RenderPool, template: str = "selection.html"
) -> HTMLResponse:
    """Answer with the page of the requested experiments."""
    page = await render_pool.render(request, partial(_render_selection, template), draws_images=False)
    return HTMLResponse(page, headers=PART_HEADERS)


def _render_selection(template: str, selection: Selection) -> bytes:
    """Render the page of an experiment, a comparison or a sweep, or a part of it."""
    selection, results = as_shown(selection)
    return render(template, selection=selection, results=results, figures=figures_of(selection)).encode()
