"""Privatizations as the API shows them."""

from collections.abc import Sequence

from sqlalchemy import select
from sqlalchemy.orm import Session, joinedload

from steadyfit.base.errors import SpecError
from steadyfit.guarantees.catalog import guarantee_of
from steadyfit.spec.experiment import Spec
from steadyfit.spec.privacy import Privacy, Protects, Shape
from steadyfit.spec.resolve import privacy_errors
from steadyfit.tasks.scores import MetricValues
from steadyfit_app.experiments.views import find_experiment, replicas_key
from steadyfit_app.problems import Refusal
from steadyfit_app.work import Work, could_be_id, work_fields
from steadyfit_store.datasets import look_up
from steadyfit_store.tables import ExperimentRow, PrivatizationRow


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
    """Mean test accuracy of the noised models, as a fraction. The fields that name accuracy are null in regression."""
    accuracy_std: float | None = None
    """Standard deviation of test accuracy across the noised models."""
    validation_accuracy: float | None = None
    """Their mean accuracy on the validation rows; null when there are none."""
    clean_accuracy: float | None = None
    """Mean test accuracy of the replicas without this noise. With restarts, they have had the earlier rounds'."""
    noise_norm: float | None = None
    """The noise's typical length: the square root of its covariance's trace."""
    membership_bound: float | None = None
    """The best chance, as a fraction, of guessing a record's membership. Null unless under `halves`."""
    guarantee: str | None = None
    """In plain words, what is protected and what is not."""
    metrics: MetricValues | None = None
    """The task's metrics on the test rows, each averaged over the noised models, and null if it cannot be computed."""
    metrics_std: MetricValues | None = None
    """Their standard deviations across the noised models."""
    validation_metrics: MetricValues | None = None
    """The same means on the validation rows; null when there are none."""
    clean_metrics: MetricValues | None = None
    """The test metrics of the replicas without this noise."""
    baseline_metrics: MetricValues | None = None
    """The test metrics of always predicting the pool's class shares, or its mean."""
    warnings: list[str] = []  # noqa: RUF012
    """Reasons to doubt the noised models, such as that they are no better than that baseline."""


def show(row: PrivatizationRow) -> Privatization:
    """A stored privatization as the API shows it."""
    return Privatization(
        id=row.id,
        experiment_id=row.experiment_id,
        created_at=row.created_at,
        **(row.result or row.entry),
        **work_fields([row.job]),
    )


def find_privatization(session: Session, privatization_id: str) -> PrivatizationRow:
    """The privatization with this id, or a 404."""
    query = select(PrivatizationRow).filter_by(id=privatization_id)
    row = session.scalar(query) if could_be_id(privatization_id) else None
    if row is None:
        detail = f"There is no privatization {privatization_id!r}. Each experiment lists its own."
        raise Refusal(404, "not_found", detail)
    return row


def privatizations_where(session: Session, **columns: str | int) -> Sequence[PrivatizationRow]:
    """The privatizations whose `columns` have these values, oldest first."""
    query = select(PrivatizationRow).filter_by(**columns).options(joinedload(PrivatizationRow.job))
    return session.scalars(query.order_by(PrivatizationRow.number)).all()


def find_privatizable(session: Session, experiment_id: str, entry: Privacy) -> ExperimentRow:
    """The experiment, if its stored replicas can support `entry`."""
    experiment = find_experiment(session, experiment_id)
    spec = Spec.model_validate(experiment.spec)
    if errors := privacy_errors(entry, spec, look_up(session, spec.data.dataset)):
        raise SpecError(errors)
    replicas_key(experiment)
    return experiment


def find_releasable(session: Session, privatization_id: str) -> PrivatizationRow:
    """The privatization, if fresh models can be given its noise."""
    row = find_privatization(session, privatization_id)
    guarantee = guarantee_of(Privacy.model_validate(row.entry), Spec.model_validate(row.experiment.spec))
    if reason := guarantee.why_measurement_only:
        raise Refusal(409, "measurement_only", reason)
    if row.result is None:
        remedy = "Wait until it has succeeded" if row.job.finished_at is None else "See its `error`"
        raise Refusal(409, "not_privatized", f"The privatization is {row.job.status}. {remedy}.")
    if not row.result["noise_norm"]:
        detail = "The replicas are all the same, so there is no noise and nothing is hidden. Use smaller subsets."
        raise Refusal(409, "no_noise", detail)
    replicas_key(row.experiment)
    return row
