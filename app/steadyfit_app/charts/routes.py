"""One chart, as an image or as its Vega-Lite spec."""

import json
from functools import partial
from typing import Annotated, Literal, get_args

from fastapi import APIRouter, Depends, Path, Query, Response

from steadyfit_app.charts.catalog import Chart, figure
from steadyfit_app.charts.drawing import draw_images
from steadyfit_app.charts.render_pool import TheRenderPool
from steadyfit_app.charts.selection import Selection, SelectionRequest, TheSelectionRequest
from steadyfit_app.charts.style import blank
from steadyfit_app.problems import Refusal, problem_responses

router = APIRouter(prefix="/v1", tags=["charts"], responses=problem_responses(404))

INERT = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_Format = Literal["svg", "png", "json"]
_MEDIA_TYPES = {"svg": "image/svg+xml", "png": "image/png", "json": "application/json"}
_CHARTS: tuple[Chart, ...] = get_args(Chart)
_CHART = (
    "`deviation`, `percent_deviation` and `accuracy` are against epoch, and `curves` is those three side by side. "
    "In regression `accuracy` shows R². `spectrum` is the eigenvalues, `budget` is the privatized models' `metric` "
    "against budget or ε, and `sweep` is the final deviation and `metric` against what was varied. `roc` and "
    "`calibration`, or in regression `predictions`, show the replicas beside the privatized models."
)
_FORMAT = "`json` is the chart's Vega-Lite spec, with its data."


async def _chart(chart: Annotated[str, Path(description=_CHART, json_schema_extra={"enum": [*_CHARTS]})]) -> Chart:
    """Return the chart of this name, or refuse with a 404 that lists them."""
    for known in _CHARTS:
        if known == chart:
            return known
    raise Refusal(404, "not_found", f"There is no chart {chart!r}. Choose one of {', '.join(_CHARTS)}.")


@router.get(
    "/charts/{chart}",
    response_class=Response,
    responses={200: {"content": {media_type: {} for media_type in _MEDIA_TYPES.values()}}},
)
async def get_chart(
    chart: Annotated[Chart, Depends(_chart)],
    request: TheSelectionRequest,
    render_pool: TheRenderPool,
    format: Annotated[_Format, Query(description=_FORMAT)] = "svg",
) -> Response:
    """A chart of one experiment, of several, or of a sweep. It depends on private data, and carries no noise.

    `budget` or `epsilon` chooses the privatized models of `sweep`, `roc`, `calibration` and `predictions`.
    """
    content = await render_pool.render(request, partial(_render_chart, chart, format), draws_images=format != "json")
    return Response(content, headers=file_headers(chart, request, format), media_type=_MEDIA_TYPES[format])


def _render_chart(chart: Chart, format: _Format, selection: Selection) -> bytes:
    """Return the file of a chart, with its title and notes."""
    drawn = blank(selection.mistake) if selection.mistake else figure(chart, selection)
    spec = drawn.standalone(selection.title)
    return json.dumps(spec).encode() if format == "json" else draw_images([spec], format)[0]


def file_headers(stem: str, request: SelectionRequest, extension: str) -> dict[str, str]:
    """Return the headers of an exported file. Its name holds no user's text."""
    about = "comparison" if len(request.experiments) > 1 else (request.sweep or request.experiments[0])[:8]
    return inert_headers(f"{stem}-{about}.{extension}")


def inert_headers(filename: str) -> dict[str, str]:
    """Return the headers of a file that a browser shows, and neither runs anything in nor keeps."""
    return {
        "Content-Disposition": f'inline; filename="{filename}"',
        "Content-Security-Policy": f"{INERT}; frame-ancestors 'none'",
        "Cross-Origin-Resource-Policy": "same-origin",
        "Cache-Control": "no-store",
    }
