"""Releases as the API shows them."""

from datetime import datetime
from typing import NamedTuple

from sqlalchemy import select
from sqlalchemy.orm import Session

from steadyfit.releases.certificate import Certificate
from steadyfit.tasks.scores import MetricValues
from steadyfit_app.context import Service
from steadyfit_app.problems import Refusal
from steadyfit_app.work import Work, could_be_id, work_fields
from steadyfit_store.tables import ReleaseRow


class Release(Certificate, Work):
    """A noised model that may leave the lab, and its certificate."""

    experiment_id: str
    """The experiment whose recipe it was trained by."""
    privatization_id: str
    """The privatization whose noise it has."""
    accuracy: float | None
    """This noised model's own test accuracy, as a fraction; null until it succeeds, in regression, and under
    `everyone`, where the test rows may have been trained on."""
    metrics: MetricValues | None
    """All of its test metrics; null until it succeeds, and under `everyone`."""
    model_sha256: str | None
    """The hash of the model's file; null until it succeeds."""
    created_by: str | None
    """The name of the token that asked for it; null if the service needed none, or did not yet record it."""
    withdrawn_at: datetime | None
    """When it was withdrawn, or null. Its model and card are then served no more, and its budget stays spent."""
    withdrawn_by: str | None
    """The name of the token that withdrew it."""
    withdrawal_reason: str | None
    """Why it was withdrawn. It may speak of the private data, so it is null for a `release` token."""


class StoredModel(NamedTuple):
    """The key of a release's safetensors file among the artifacts, and the hash that it must have."""

    key: str
    sha256: str


def show_release(row: ReleaseRow, *, has_lab_scope: bool = True) -> Release:
    """Build the API's view of a release from its row."""
    return Release(
        **row.certificate,
        **work_fields([row.job]),
        created_at=row.created_at,
        experiment_id=row.experiment_id,
        privatization_id=row.privatization_id,
        accuracy=row.accuracy,
        metrics=row.metrics,
        model_sha256=row.model_sha256,
        created_by=row.created_by,
        withdrawn_at=row.withdrawn_at,
        withdrawn_by=row.withdrawn_by,
        withdrawal_reason=row.withdrawal_reason if has_lab_scope else None,
    )


def find_release(session: Session, release_id: str, *, unfinished_too: bool) -> ReleaseRow:
    """Return a release's row, or raise a 404 `Refusal`. One with no model is found only with `unfinished_too`.

    Why a release failed may reveal something of the private rows, so outside the lab only finished ones exist.
    """
    row = session.scalar(select(ReleaseRow).filter_by(id=release_id)) if could_be_id(release_id) else None
    if row is None or not (row.artifact or unfinished_too):
        raise Refusal(404, "not_found", f"There is no release {release_id!r}. GET /v1/releases lists them.")
    return row


def served_model(service: Service, release_id: str, has_lab_scope: bool) -> StoredModel:
    """Return the model of a release whose files may be served, or raise a `Refusal` that says why they may not."""
    with service.store.database.reading() as session:
        row = find_release(session, release_id, unfinished_too=has_lab_scope)
        status, is_finished = row.job.status, row.job.finished_at is not None
    if row.withdrawn_at:
        why = f" The reason: {row.withdrawal_reason}" if has_lab_scope else " Ask the lab why, and for another."
        when = f"{row.withdrawn_at:%Y-%m-%d %H:%M} UTC"
        raise Refusal(410, "withdrawn", f"The release was withdrawn on {when}, and is served no more.{why}")
    if row.artifact is None or row.model_sha256 is None:
        remedy = "Make a new release" if is_finished else "Wait until it has succeeded"
        raise Refusal(409, "not_released", f"The release has no model: it is {status}. {remedy}.")
    return StoredModel(row.artifact, row.model_sha256)
