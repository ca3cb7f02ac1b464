"""The routes that make, list and download releases."""

from fastapi import APIRouter, Response
from fastapi.responses import StreamingResponse
from sqlalchemy import ColumnElement, select
from sqlalchemy.orm import Session, joinedload

from steadyfit_app.access import HasLabScope
from steadyfit_app.context import TheService
from steadyfit_app.downloads import Download
from steadyfit_app.idempotency import Idempotency
from steadyfit_app.pagination import DEFAULT_LIMIT, Limit, NumberCursor, Page, newest_first
from steadyfit_app.privatizations.replicas import check_replicas_behind
from steadyfit_app.privatizations.views import find_privatization, find_releasable
from steadyfit_app.problems import Refusal, problem_responses
from steadyfit_app.releases.views import Release, find_release, show_release
from steadyfit_app.work import Id
from steadyfit_store.evaluations import refuting_audit
from steadyfit_store.ledger import add_release
from steadyfit_store.tables import PrivatizationRow, ReleaseRow

router = APIRouter(prefix="/v1", tags=["releases"])


@router.post("/privatizations/{id}/releases", status_code=202, responses=problem_responses(404, 409))
def release_privatization(id: Id, idempotency: Idempotency, service: TheService, response: Response) -> Release:
    """Make one model with this privatization's noise, from secret randomness, and enter it in the ledger.

    Each call spends the budget again, so send an Idempotency-Key if you may repeat it.
    """
    check_replicas_behind(service.store, id)
    with service.store.database.writing() as session:
        privatization = find_releasable(session, id)
        release_id = idempotency.queue_once(session, None, lambda new: _add(session, new, privatization))
        release = show_release(find_release(session, release_id, unfinished_too=True))
    service.wake()
    response.headers["Location"] = f"/v1/releases/{release_id}"
    return release


def _add(session: Session, release_id: str, privatization: PrivatizationRow) -> None:
    """Enter a release in the ledger. Raises `Refusal` if an audit has refuted the privatization's bound."""
    if audit_id := refuting_audit(session, privatization):
        detail = f"The audit {audit_id} has refuted this noise's bound. Run the spec with more replicas."
        raise Refusal(409, "bound_refuted", detail)
    add_release(session, release_id, privatization)


@router.get("/privatizations/{id}/releases", responses=problem_responses(404))
def list_privatization_releases(
    id: Id, service: TheService, limit: Limit = DEFAULT_LIMIT, cursor: NumberCursor = None
) -> Page[Release]:
    """A privatization's releases, newest first."""
    with service.store.database.reading() as session:
        return _page(session, limit, cursor, ReleaseRow.privatization_id == find_privatization(session, id).id)


@router.get("/releases")
def list_releases(
    service: TheService, has_lab_scope: HasLabScope, limit: Limit = DEFAULT_LIMIT, cursor: NumberCursor = None
) -> Page[Release]:
    """All releases, newest first. A `release` token sees only those that have succeeded."""
    with service.store.database.reading() as session:
        return _page(session, limit, cursor, ReleaseRow.artifact.is_not(None) | has_lab_scope)


@router.get("/releases/{id}", responses=problem_responses(404))
def get_release(id: Id, service: TheService, has_lab_scope: HasLabScope) -> Release:
    """A release's status and certificate."""
    with service.store.database.reading() as session:
        return show_release(find_release(session, id, unfinished_too=has_lab_scope))


@router.get(
    "/releases/{id}/model",
    response_class=StreamingResponse,
    responses={200: {"content": {"application/octet-stream": {}}}, **problem_responses(404, 409)},
)
def download_release(id: Id, service: TheService, has_lab_scope: HasLabScope, download: Download) -> StreamingResponse:
    """The model, its transforms and its certificate, as safetensors for `steadyfit.load_release`. It never changes."""
    with service.store.database.reading() as session:
        row = find_release(session, id, unfinished_too=has_lab_scope)
        if row.artifact is None:
            remedy = "Wait until it has succeeded" if row.job.finished_at is None else "Make a new release"
            raise Refusal(409, "not_released", f"The release has no model: it is {row.job.status}. {remedy}.")
    return download(row.artifact, f"release-{id}.safetensors")


def _page(session: Session, limit: int, cursor: int | None, which: ColumnElement[bool]) -> Page[Release]:
    query = select(ReleaseRow).where(which).options(joinedload(ReleaseRow.job))
    rows, following = newest_first(session, query, ReleaseRow.number, limit, cursor)
    return Page(items=[show_release(row) for row in rows], next=following)
