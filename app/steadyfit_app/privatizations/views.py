"""Privatizations as the API shows them."""

from sqlalchemy import select
from sqlalchemy.orm import Session

from steadyfit.spec.privacy import Protects, Shape
from steadyfit_app.problems import Refusal
from steadyfit_app.work import Work, could_be_id, standing
from steadyfit_store.tables import PrivatizationRow


class Privatization(Work):
    """The accuracy left once noise is added to an experiment's replicas. Results are null until it succeeds."""

    experiment_id: str
    """The experiment whose replicas are noised."""
    protects: Protects
    """The secret: a record's membership, the whole subset, or which replica is released."""
    shape: Shape
    """How the noise is spread over the parameters."""
    budget: float
    """The most that may leak about the secret, in nats."""
    draws: int
    """Noised models that are scored."""
    accuracy: float | None = None
    """Mean test accuracy of the noised models, as a fraction."""
    accuracy_std: float | None = None
    """Standard deviation of test accuracy across the noised models."""
    validation_accuracy: float | None = None
    """Their mean accuracy on the validation rows; null when there are none."""
    clean_accuracy: float | None = None
    """Mean test accuracy of the replicas without noise."""
    noise_norm: float | None = None
    """The noise's typical length: the square root of its covariance's trace."""
    membership_bound: float | None = None
    """The best chance, as a fraction, of guessing a record's membership. Null unless under `halves`."""
    guarantee: str | None = None
    """In plain words, what is protected and what is not."""


def show(row: PrivatizationRow) -> Privatization:
    return Privatization(
        id=row.id,
        experiment_id=row.experiment_id,
        created_at=row.created_at,
        **(row.result or row.entry),
        **standing([row.job]),
    )


def find_privatization(session: Session, privatization_id: str) -> PrivatizationRow:
    query = select(PrivatizationRow).filter_by(id=privatization_id)
    row = session.scalar(query) if could_be_id(privatization_id) else None
    if row is None:
        detail = f"There is no privatization {privatization_id!r}. Each experiment lists its own."
        raise Refusal(404, "not_found", detail)
    return row
