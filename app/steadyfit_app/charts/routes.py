"""One chart, as an image or as its Vega-Lite spec."""

import json
from functools import partial
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Path, Query, Response

from steadyfit_app.charts.catalog import HEADINGS, Chart, figure
from steadyfit_app.charts.drawing import draw_images
from steadyfit_app.charts.render_pool import TheRenderPool
from steadyfit_app.charts.selection import Selection, SelectionRequest, TheAsked
from steadyfit_app.problems import Refusal, problem_responses

router = APIRouter(prefix="/v1", tags=["charts"], responses=problem_responses(404))

INERT = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_Format = Literal["svg", "png", "json"]
_MEDIA_TYPES = {"svg": "image/svg+xml", "png": "image/png", "json": "application/json"}
_CHART = (
    "`deviation`, `percent_deviation` and `accuracy` are against epoch, and `curves` is those three side by side. "
    "`spectrum` is the eigenvalues, `budget` is privatized accuracy against budget, and `sweep` is the final "
    "measures against what was varied."
)
_FORMAT = "`json` is the chart's Vega-Lite spec, with its data."


async def _chart(chart: Annotated[str, Path(description=_CHART, json_schema_extra={"enum": [*HEADINGS]})]) -> Chart:
    for known in HEADINGS:
        if known == chart:
            return known
    raise Refusal(404, "not_found", f"There is no chart {chart!r}. Choose one of {', '.join(HEADINGS)}.")


@router.get(
    "/charts/{chart}",
    response_class=Response,
    responses={200: {"content": {media_type: {} for media_type in _MEDIA_TYPES.values()}}},
)
async def get_chart(
    chart: Annotated[Chart, Depends(_chart)],
    requested: TheAsked,
    render_pool: TheRenderPool,
    format: Annotated[_Format, Query(description=_FORMAT)] = "svg",
) -> Response:
    """A chart of one experiment, of several, or of a sweep. It depends on private data, and carries no noise."""
    content = await render_pool.render(requested, partial(_render_chart, chart, format), draws_images=format != "json")
    return Response(content, headers=file_headers(chart, requested, format), media_type=_MEDIA_TYPES[format])


def _render_chart(chart: Chart, format: _Format, selection: Selection) -> bytes:
    spec = figure(chart, selection).standalone(selection.title)
    return json.dumps(spec).encode() if format == "json" else draw_images([spec], format)[0]


def file_headers(stem: str, requested: SelectionRequest, extension: str) -> dict[str, str]:
    """Return the headers of an exported file. Its name holds no user's text, and a browser runs nothing in it."""
    about = "comparison" if len(requested.experiments) > 1 else (requested.sweep or requested.experiments[0])[:8]
    return {
        "Content-Disposition": f'inline; filename="{stem}-{about}.{extension}"',
        "Content-Security-Policy": f"{INERT}; frame-ancestors 'none'",
        "Cross-Origin-Resource-Policy": "same-origin",
        "Cache-Control": "no-store",
    }
