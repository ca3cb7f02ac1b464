"""What is measured of a mechanism's private models."""

from steadyfit.base.frozen import FrozenModel
from steadyfit.dp.accounting import Spending
from steadyfit.guarantees.guarantee import Standing
from steadyfit.spec.privacy import Protects, Shape
from steadyfit.tasks.scores import MetricValues


class Privatization(FrozenModel):
    """The scores that are left once noise has been added, and what that noise protects.

    Scores are means over the `draws` noised models. Those that name accuracy are None in regression.
    """

    protects: Protects
    shape: Shape
    budget: float
    draws: int
    accuracy: float | None
    accuracy_std: float | None
    validation_accuracy: float | None
    clean_accuracy: float | None
    noise_norm: float
    membership_bound: float | None
    guarantee: str
    metrics: MetricValues | None = None
    metrics_std: MetricValues | None = None
    validation_metrics: MetricValues | None = None
    clean_metrics: MetricValues | None = None
    baseline_metrics: MetricValues | None = None
    warnings: list[str] = []  # noqa: RUF012
    epsilon: float | None = None
    """Under `everyone`, as it was asked for. No model spent more."""
    delta: float | None = None
    standing: Standing | None = None
    spending: Spending | None = None
    """Under `everyone`, the accounting events of the model that spent the most."""
