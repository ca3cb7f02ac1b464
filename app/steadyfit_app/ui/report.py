"""An experiment's, a comparison's or a sweep's page as one file."""

import base64
from importlib.resources import files

from fastapi import APIRouter
from fastapi.responses import HTMLResponse, Response

from steadyfit_app.charts.catalog import figures_of
from steadyfit_app.charts.drawing import draw_images
from steadyfit_app.charts.render_pool import TheRenderPool
from steadyfit_app.charts.routes import INERT, file_headers
from steadyfit_app.charts.selection import Selection, TheSelectionRequest
from steadyfit_app.problems import problem_responses
from steadyfit_app.ui.rendering import render
from steadyfit_app.ui.results import as_shown
from steadyfit_store.clock import utc_now

router = APIRouter(prefix="/v1", tags=["charts"], responses=problem_responses(404))


@router.get("/report", response_class=Response, responses={200: {"content": {"text/html": {}}}})
async def get_report(request: TheSelectionRequest, render_pool: TheRenderPool) -> Response:
    """Charts, results, guarantees and audits as one HTML file, which runs no script and fetches nothing.

    A sweep is ranked by `metric` at the `budget` or `epsilon`; left out, at that of its specs' first privacy entry.
    It depends on private data and carries no noise, and says so.
    """
    page = await render_pool.render(request, _report, draws_images=True)
    return HTMLResponse(page, headers=file_headers("report", request, "html"))


def _report(selection: Selection) -> bytes:
    """Render the report, with its charts and its style sheets inlined."""
    selection, results = as_shown(selection)
    figures = figures_of(selection)
    specs = {chart: figure.spec() for chart, figure in figures.items() if not figure.blank}
    drawn = [base64.b64encode(svg).decode() for svg in draw_images(list(specs.values()), "svg")]
    static = files("steadyfit_app.ui").joinpath("static")
    style = "".join(static.joinpath(name).read_text("utf-8") for name in ("style.css", "results.css"))
    shown = {
        "selection": selection,
        "results": results,
        "figures": figures,
        "images": dict(zip(specs, drawn, strict=True)),
    }
    return render("report.html", style=style, policy=INERT, now=utc_now(), **shown).encode()
