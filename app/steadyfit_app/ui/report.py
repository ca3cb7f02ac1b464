"""An experiment's, a comparison's or a sweep's page as one file."""

import base64
from importlib.resources import files

from fastapi import APIRouter
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import HTMLResponse, Response

from steadyfit_app.charts.catalog import figures_of
from steadyfit_app.charts.drawing import TheDrawing
from steadyfit_app.charts.routes import INERT, file_headers
from steadyfit_app.charts.subject import TheSubject
from steadyfit_app.problems import problem_responses
from steadyfit_app.ui.rendering import render
from steadyfit_store.clock import utc_now

router = APIRouter(prefix="/v1", tags=["charts"], responses=problem_responses(404))


@router.get("/report", response_class=Response, responses={200: {"content": {"text/html": {}}}})
async def get_report(subject: TheSubject, drawing: TheDrawing) -> Response:
    """Charts, results, guarantees and audits as one HTML file, which runs no script and fetches nothing.

    It depends on private data and carries no noise, and says so.
    """
    figures = await run_in_threadpool(figures_of, subject)
    specs = {chart: figure.spec() for chart, figure in figures.items() if not figure.blank}
    drawn = await drawing.pictures(list(specs.values()), "svg") if specs else []
    pictures = {chart: base64.b64encode(svg).decode() for chart, svg in zip(specs, drawn, strict=True)}
    style = files("steadyfit_app.ui").joinpath("static/style.css").read_text("utf-8")
    values = {"subject": subject, "figures": figures, "pictures": pictures, "style": style, "policy": INERT}
    page = await run_in_threadpool(render, "report.html", now=utc_now(), **values)
    return HTMLResponse(page, headers=file_headers("report", subject, "html"))
