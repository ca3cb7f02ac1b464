"""Serve the empty page and its scripts, which anyone may fetch. They request the data with a token, as clients do."""

import hashlib
from importlib.resources import files

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse

from steadyfit_app.access import PAGES
from steadyfit_app.charts.render_pool import TheRenderPool
from steadyfit_app.problems import Refusal

router = APIRouter(include_in_schema=False)

SECURITY_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'none'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
}
_MEDIA_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}


@router.get("/")
def open_pages() -> RedirectResponse:
    """Redirect the service's root to the pages."""
    return RedirectResponse("ui")


def get_shell(request: Request) -> Response:
    """Serve the same empty page at every page's address. Its script fills it in."""
    return get_file("shell.html", request)


for _page in PAGES:
    router.add_api_route(_page, get_shell)


@router.get("/ui/static/vega.js")
async def get_vega(request: Request, render_pool: TheRenderPool) -> Response:
    """Serve the Vega bundle of the library that also draws the exported charts."""
    return _unless_cached(request, await render_pool.script(), "js")


@router.get("/ui/static/{name}")
def get_file(name: str, request: Request) -> Response:
    """Serve a file of `static/` or `static/vendor/`. The name is only compared, and never made into a path."""
    static = files("steadyfit_app.ui").joinpath("static")
    for file in (*static.iterdir(), *static.joinpath("vendor").iterdir()):
        if file.name == name and (kind := name.rpartition(".")[2]) in _MEDIA_TYPES:
            return _unless_cached(request, file.read_bytes(), kind)
    raise Refusal(404, "not_found", f"The pages have no file {name!r}.")


def _unless_cached(request: Request, content: bytes, kind: str) -> Response:
    """Answer with the content, or with 304. A browser asks each time, so it runs no old script after an upgrade."""
    headers = SECURITY_HEADERS | {"ETag": f'"{hashlib.sha256(content).hexdigest()}"', "Cache-Control": "no-cache"}
    if request.headers.get("if-none-match") == headers["ETag"]:
        return Response(status_code=304, headers=headers)
    return Response(content, headers=headers, media_type=_MEDIA_TYPES[kind])
