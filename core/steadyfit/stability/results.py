"""What is measured of an ensemble. The field docstrings are also the HTTP API's descriptions."""

from collections.abc import Sequence

from steadyfit.base.frozen import FrozenModel
from steadyfit.tasks.scores import MetricFields, MetricValues


class CurvePoint(FrozenModel):
    """The replicas' stability and accuracy at the end of one epoch."""

    epoch: int
    """Epochs trained so far; 0 is the shared start."""
    deviation: float
    """Mean Euclidean distance from a replica's parameters to the replicas' mean."""
    percent_deviation: float
    """100 × deviation / mean_norm, or 0 when every parameter is 0."""
    mean_norm: float
    """Mean Euclidean norm of a replica's parameters."""
    sqrt_eigenvalue_sum: float
    """Sum of the square roots of the eigenvalues of the replicas' covariance."""
    accuracy: float | None
    """Fraction of test rows classified correctly, averaged over the replicas; null in regression."""
    accuracy_std: float | None
    """Standard deviation of test accuracy across the replicas."""
    validation_accuracy: float | None
    """Mean accuracy on the validation rows; null when there are none."""
    train_loss: float
    """Mean cross-entropy of a replica on its own subset, without augmentation or weight decay, averaged over
    replicas. For `least_squares`, and in regression, half the squared error; there, of the standardized target."""
    round: int = 0
    """How many times the replicas have been reset to one model: 0 in plain training."""
    total_deviation: float
    """`deviation`, plus the deviation at the end of each earlier round."""
    metrics: MetricValues | None = None
    """The task's metrics on the test rows, each averaged over the replicas, and null if it cannot be computed. A
    classifier has them at the last epoch only."""
    metrics_std: MetricValues | None = None
    """Their standard deviations across the replicas."""
    validation_metrics: MetricValues | None = None
    """The same means on the validation rows; null when there are none."""


# The fields of a curve point that hold one number each, and so are the columns of a curve.
CURVE_FIELDS = tuple(name for name in CurvePoint.model_fields if name not in MetricFields.__annotations__)


def round_deviations(curve: Sequence[CurvePoint]) -> list[float]:
    """The deviation at each round's last point."""
    return list({point.round: point.deviation for point in curve}.values())


class Stability(FrozenModel):
    """How far one vector for each replica lies from their mean."""

    deviation: float
    """Mean Euclidean distance from a replica's vector to the mean of all."""
    percent_deviation: float
    """100 × deviation / mean_norm, or 0 when every vector is 0."""
    mean_norm: float
    """Mean Euclidean norm of a replica's vector."""
    sqrt_eigenvalue_sum: float
    """Sum of the square roots of the eigenvalues."""
    eigenvalues: list[float]
    """Of the vectors' covariance: one fewer than there are replicas, descending."""
