"""Releases as the API shows them."""

from sqlalchemy import select
from sqlalchemy.orm import Session

from steadyfit.releases.certificate import Certificate
from steadyfit.tasks.scores import MetricValues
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
    """This noised model's own test accuracy, as a fraction; null until it succeeds, and in regression."""
    metrics: MetricValues | None
    """All of its test metrics; null until it succeeds."""
    model_sha256: str | None
    """The hash of the model's file; null until it succeeds."""


def show_release(row: ReleaseRow) -> Release:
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
    )


def find_release(session: Session, release_id: str, *, unfinished_too: bool) -> ReleaseRow:
    """Return a release's row, or raise a 404 `Refusal`. One with no model is found only with `unfinished_too`.

    Why a release failed may reveal something of the private rows, so outside the lab only finished ones exist.
    """
    row = session.scalar(select(ReleaseRow).filter_by(id=release_id)) if could_be_id(release_id) else None
    if row is None or not (row.artifact or unfinished_too):
        raise Refusal(404, "not_found", f"There is no release {release_id!r}. GET /v1/releases lists them.")
    return row
