"""The routes that make, list and download releases."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse
from sqlalchemy import ColumnElement, select
from sqlalchemy.orm import Session, joinedload

from steadyfit.exports.formats import ExportFormat
from steadyfit_app.access import HasLabScope, TokenName
from steadyfit_app.context import TheService
from steadyfit_app.downloads import Download
from steadyfit_app.idempotency import Idempotency
from steadyfit_app.pagination import DEFAULT_LIMIT, Limit, NumberCursor, Page, newest_first
from steadyfit_app.privatizations.replicas import check_replicas_behind
from steadyfit_app.privatizations.views import find_privatization, find_releasable
from steadyfit_app.problems import problem_responses
from steadyfit_app.releases.exporter import TheExporter
from steadyfit_app.releases.preview import refuse_if_refuted
from steadyfit_app.releases.views import Release, find_release, served_model, show_release
from steadyfit_app.work import Id
from steadyfit_store.ledger import add_release, compose_before_adding
from steadyfit_store.tables import PrivatizationRow, ReleaseRow

router = APIRouter(prefix="/v1", tags=["releases"])

_BYTES = "application/octet-stream"
_FORMAT = (
    "`safetensors` is for `steadyfit.load_release`, and `onnx` runs in onnxruntime alone; both hold the certificate. "
    "`csv` is the scorecard of a linear or `auto` model of a table."
)


@router.post("/privatizations/{id}/releases", status_code=202, responses=problem_responses(404, 409))
def release_privatization(
    id: Id, idempotency: Idempotency, service: TheService, token_name: TokenName, response: Response
) -> Release:
    """Make one model with this privatization's noise, from secret randomness, and enter it in the ledger.

    Each call spends the budget again, so send an Idempotency-Key if you may repeat it.
    """
    check_replicas_behind(service.store, id)
    compose_before_adding(service.store.database, id)
    with service.store.database.writing() as session:
        privatization = find_releasable(session, id)
        release_id = idempotency.queue_once(session, None, lambda new: _add(session, new, privatization, token_name))
        release = show_release(find_release(session, release_id, unfinished_too=True))
    service.wake()
    response.headers["Location"] = f"/v1/releases/{release_id}"
    return release


def _add(session: Session, release_id: str, privatization: PrivatizationRow, token_name: str | None) -> None:
    refuse_if_refuted(session, privatization)
    add_release(session, release_id, privatization, token_name)


@router.get("/privatizations/{id}/releases", responses=problem_responses(404))
def list_privatization_releases(
    id: Id, service: TheService, limit: Limit = DEFAULT_LIMIT, cursor: NumberCursor = None
) -> Page[Release]:
    """A privatization's releases, newest first."""
    with service.store.database.reading() as session:
        its_own = ReleaseRow.privatization_id == find_privatization(session, id).id
        return _page(session, limit, cursor, its_own, has_lab_scope=True)


@router.get("/releases")
def list_releases(
    service: TheService, has_lab_scope: HasLabScope, limit: Limit = DEFAULT_LIMIT, cursor: NumberCursor = None
) -> Page[Release]:
    """All releases, newest first. A `release` token sees only those that have succeeded."""
    with service.store.database.reading() as session:
        return _page(session, limit, cursor, ReleaseRow.artifact.is_not(None) | has_lab_scope, has_lab_scope)


@router.get("/releases/{id}", responses=problem_responses(404))
def get_release(id: Id, service: TheService, has_lab_scope: HasLabScope) -> Release:
    """A release's status and certificate."""
    with service.store.database.reading() as session:
        return show_release(find_release(session, id, unfinished_too=has_lab_scope), has_lab_scope=has_lab_scope)


@router.get(
    "/releases/{id}/model",
    response_class=StreamingResponse,
    responses={200: {"content": {_BYTES: {}, "text/csv": {}}}, **problem_responses(404, 409, 410, 507)},
)
async def download_release(
    id: Id,
    service: TheService,
    has_lab_scope: HasLabScope,
    download: Download,
    exporter: TheExporter,
    format: Annotated[Literal["safetensors", ExportFormat], Query(description=_FORMAT)] = "safetensors",
) -> StreamingResponse:
    """The model, from raw rows to predictions. Downloading spends nothing, and the safetensors file never changes.

    The first request for another format makes that file, which for a network can take minutes.
    """
    model = await run_in_threadpool(served_model, service, id, has_lab_scope)
    key = model.key
    if format != "safetensors":
        key = await exporter.stored_export(model, format)
        await run_in_threadpool(served_model, service, id, has_lab_scope)  # it may have been withdrawn meanwhile
    return await run_in_threadpool(download, key, f"release-{id}.{format}", "text/csv" if format == "csv" else _BYTES)


def _page(
    session: Session, limit: int, cursor: int | None, which: ColumnElement[bool], has_lab_scope: bool
) -> Page[Release]:
    query = select(ReleaseRow).where(which).options(joinedload(ReleaseRow.job))
    rows, following = newest_first(session, query, ReleaseRow.number, limit, cursor)
    return Page(items=[show_release(row, has_lab_scope=has_lab_scope) for row in rows], next=following)
