"""Access control. It runs before routing, so a new route is closed by default, and no stranger's body is read."""

import ipaddress
import re
from typing import Annotated

from fastapi import Depends, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.security import HTTPBearer
from starlette.types import ASGIApp, Receive, Scope, Send

from steadyfit_app.context import Service
from steadyfit_app.problems import Refusal, answer_with_problem
from steadyfit_store import tables, tokens
from steadyfit_store.database import OUTAGE

# The pages' shell and scripts hold no data. That comes from /ui/parts.
PAGES = (
    *("/ui", "/ui/experiments/{id}", "/ui/compare", "/ui/sweeps", "/ui/sweeps/{id}"),
    *("/ui/datasets", "/ui/datasets/{name}", "/ui/upload", "/ui/new", "/ui/presets", "/ui/presets/{name}"),
    *("/ui/releases", "/ui/releases/{id}", "/ui/privatizations/{id}/release"),
)
_SHELL = re.sub(r"\{\w+\}", "[^/]+", "|".join([*PAGES, "/ui/", "/ui/static/{name}"]))
_PUBLIC_PATHS = re.compile(rf"/(health|docs|openapi\.json|static-offline-docs/[\w.-]+)?|{_SHELL}")
_RELEASE_PATHS = re.compile(r"/v1/releases(/[^/]+(/model|/card)?)?|/ui/parts/(menu|releases(/[^/]+)?)")
_HOST = re.compile(r"(?:\[(?P<v6>[^\]]+)\]|(?P<name>[^:]+))(?::\d+)?")

# This only describes the scheme, for Swagger UI's Authorize button.
BEARER = Depends(HTTPBearer(auto_error=False, description="A token from `steadyfit token create`."))


class AccessControl:
    """Middleware that refuses a request unless its path is public or its token's scope allows it."""

    def __init__(self, app: ASGIApp, service: Service) -> None:
        self._app, self._service = app, service

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and not _PUBLIC_PATHS.fullmatch(scope["path"]):
            request = Request(scope)
            try:
                request.state.token_scope, request.state.token_name = await run_in_threadpool(self._authorize, request)
            except (Refusal, *OUTAGE) as error:
                if isinstance(error, Refusal) or (request.method, scope["path"]) != ("GET", "/metrics"):
                    return await (await answer_with_problem(request, error))(scope, receive, send)
                request.state.token_scope = None  # it learns that the database is down, as anyone may from /health
        return await self._app(scope, receive, send)

    def _authorize(self, request: Request) -> tuple[tables.Scope, str | None]:
        """Return the scope that the request has, and its token's name if it needs one. Raises a 401 or a 403."""
        kind, _, secret = request.headers.get("authorization", "").partition(" ")
        with self._service.store.database.reading() as session:
            if self._service.is_on_loopback and not tokens.any_created(session):
                _require_local(request)
                return "lab", None
            token = tokens.find_token(session, secret.strip()) if kind.lower() == "bearer" else None
        if token is None:
            cause = "This token is unknown or revoked." if secret else "This service needs a token."
            remedy = (
                "Send `Authorization: Bearer TOKEN`, with one from `steadyfit token create`. In Swagger UI, press the "
                "Authorize button and paste it there."
            )
            raise Refusal(401, "unauthorized", f"{cause} {remedy}", headers={"WWW-Authenticate": "Bearer"})
        is_reading_releases = request.method == "GET" and _RELEASE_PATHS.fullmatch(request.scope["path"])
        if token.scope == "release" and not is_reading_releases:
            raise Refusal(403, "forbidden", "A `release` token only reads /v1/releases. This takes a `lab` token.")
        return token.scope, tokens.recorded_name(token)


def is_loopback(host: str) -> bool:
    """Return whether a host name or address can only mean this machine."""
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def _require_local(request: Request) -> None:
    """Refuse a request that a foreign web page has made a browser send to a service with no token.

    A page can reach loopback under its own name, by DNS rebinding, or from its own origin.
    """
    host = request.headers.get("host", "")
    parts = _HOST.fullmatch(host)
    if not (parts and is_loopback(parts["v6"] or parts["name"])):
        detail = "With no token created, the service answers only to localhost. Use that name, or create a token."
        raise Refusal(403, "forbidden_host", detail)
    if request.headers.get("origin", f"http://{host}") != f"http://{host}":
        detail = "With no token created, the service answers only its own pages. Open /docs, or create a token."
        raise Refusal(403, "forbidden_origin", detail)


async def _has_lab_scope(request: Request) -> bool:
    return bool(request.state.token_scope == "lab")


async def _token_name(request: Request) -> str | None:
    name: str | None = request.state.token_name
    return name


HasLabScope = Annotated[bool, Depends(_has_lab_scope)]
TokenName = Annotated[str | None, Depends(_token_name)]
