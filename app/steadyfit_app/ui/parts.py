"""The HTML fragments that fill the pages' shell: the page at /ui/PATH shows /ui/parts/PATH.

Each is rendered from what the API's routes answer. None changes anything: for that, the pages call the API.
"""

from fastapi import APIRouter
from fastapi.responses import HTMLResponse

from steadyfit_app.access import HasLabScope
from steadyfit_app.ui import dataset_parts, experiment_parts, release_parts, spec_parts
from steadyfit_app.ui.responses import PARTS, html_response

router = APIRouter(include_in_schema=False)
for _module in (dataset_parts, experiment_parts, release_parts, spec_parts):
    router.include_router(_module.router)


@router.get(f"{PARTS}/menu")
def menu_part(has_lab_scope: HasLabScope) -> HTMLResponse:
    """Render the links to the sections that the token can open."""
    return html_response("menu.html", has_lab_scope=has_lab_scope)
