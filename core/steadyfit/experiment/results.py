"""What an experiment reports. The field docstrings are also the HTTP API's descriptions."""

from steadyfit.base.frozen import FrozenModel
from steadyfit.mechanisms.results import Privatization
from steadyfit.spec.experiment import Spec
from steadyfit.stability.results import CurvePoint, Stability
from steadyfit.tasks.scores import MetricValues


class Result(FrozenModel):
    """Everything that `steadyfit.run` measured."""

    spec: Spec
    """The spec as it ran, with every default filled in."""
    summary: CurvePoint
    """The last curve point."""
    curves: list[CurvePoint]
    """One point for each measured epoch."""
    eigenvalues: list[float]
    """The spectrum of the replicas' covariance at the last epoch, descending."""
    privatizations: list[Privatization]
    """One for each entry of the spec's `privacy`, in order; or one for the noise of its restarts."""
    round_deviations: list[float]
    """The deviation at the end of each round. Without restarts there is one round."""
    input_stability: Stability
    """The same measures for the transformed data itself: a subset's vector is its class means."""
    warnings: list[str]
    """Reasons to doubt the recipe, such as unstable training, or replicas that are no better than the baseline."""
    baseline_metrics: MetricValues | None = None
    """The test metrics of always predicting the pool's class shares, or its mean."""
    baseline_validation_metrics: MetricValues | None = None
    """The same on the validation rows; null when there are none."""
