"""How the pages' parts are served."""

from fastapi.responses import HTMLResponse

from steadyfit_app.ui.rendering import render
from steadyfit_app.ui.shell import SECURITY_HEADERS

PARTS = "/ui/parts"
PART_HEADERS = SECURITY_HEADERS | {"Cache-Control": "no-store"}
ROWS = 50


def html_response(template: str, **values: object) -> HTMLResponse:
    """Answer with a template, filled in with these values."""
    return HTMLResponse(render(template, **values), headers=PART_HEADERS)
