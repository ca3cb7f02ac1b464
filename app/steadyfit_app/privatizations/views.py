"""Privatizations as the API shows them."""

from collections.abc import Callable, Sequence

from sqlalchemy import select
from sqlalchemy.orm import Session, joinedload

from steadyfit.guarantees.catalog import GUARANTEES, guarantee_of
from steadyfit.guarantees.guarantee import Guarantee, Standing
from steadyfit.spec.experiment import Spec
from steadyfit.spec.privacy import Privacy, Protects, Shape
from steadyfit.tasks.scores import MetricValues
from steadyfit_app.experiments.views import replicas_key
from steadyfit_app.problems import Refusal
from steadyfit_app.work import Work, could_be_id, work_fields
from steadyfit_store.summaries import with_standing
from steadyfit_store.tables import PrivatizationRow


class Privatization(Work):
    """The accuracy left once noise is added to an experiment's replicas. Results are null until it succeeds."""

    experiment_id: str
    """The experiment whose replicas are noised."""
    protects: Protects
    """The secret: whether anyone is in the file, a pool record's membership, the subset, or which replica it is."""
    shape: Shape
    """How the noise is spread over the parameters."""
    budget: float
    """The most that may leak about the secret, in nats. Under `everyone`, the budget whose bound on guessing is that
    of its ε."""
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
    """The best chance, as a fraction, of guessing a record's membership. Null unless under `halves` or for
    `everyone`."""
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
    epsilon: float | None = None
    """Under `everyone`, the ε of (ε, δ) differential privacy; otherwise null."""
    delta: float | None = None
    """Its δ."""
    standing: Standing
    """Whether the bound is proved, exact, or estimated from the replicas."""


def show(row: PrivatizationRow) -> Privatization:
    """A stored privatization as the API shows it."""
    fields = row.result or row.entry
    if row.result is None and GUARANTEES[fields["protects"]].is_differential_privacy:  # it has an ε or a budget
        fields = {**fields, **_guarantee(row).figures}
    return Privatization(
        id=row.id,
        experiment_id=row.experiment_id,
        created_at=row.created_at,
        **with_standing(fields),
        **work_fields([row.job]),
    )


def _guarantee(row: PrivatizationRow) -> Guarantee:
    return guarantee_of(Privacy.model_validate(row.entry), Spec.model_validate(row.experiment.spec))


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


def find_releasable(session: Session, privatization_id: str) -> PrivatizationRow:
    """The privatization, if a model with its noise may be released."""
    return _find_usable(session, privatization_id, lambda guarantee: guarantee.why_not_released)


def find_auditable(session: Session, privatization_id: str) -> PrivatizationRow:
    """The privatization, if fresh models with its noise can be attacked."""
    return _find_usable(session, privatization_id, lambda guarantee: guarantee.why_not_audited)


def _find_usable(
    session: Session, privatization_id: str, why_not: Callable[[Guarantee], str | None]
) -> PrivatizationRow:
    row = find_privatization(session, privatization_id)
    if reason := why_not(_guarantee(row)):
        raise Refusal(409, "measurement_only", reason)
    if row.result is None:
        remedy = "Wait until it has succeeded" if row.job.finished_at is None else "See its `error`"
        raise Refusal(409, "not_privatized", f"The privatization is {row.job.status}. {remedy}.")
    if not row.result["noise_norm"]:
        detail = "The replicas are all the same, so there is no noise and nothing is hidden. Use smaller subsets."
        raise Refusal(409, "no_noise", detail)
    replicas_key(row.experiment)
    return row
