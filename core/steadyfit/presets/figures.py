"""Convert an experiment's result to the measures that the paper reports."""

import math

from steadyfit.experiment.results import Result
from steadyfit.presets.preset import Measure


def figures(result: Result) -> dict[Measure, float]:
    """Return each of the paper's measures that applies to this result."""
    summary = result.summary
    ours: dict[Measure, float] = {
        "deviation": summary.deviation,
        "percent_deviation": summary.percent_deviation,
        "total_deviation": summary.total_deviation,
        # The paper's covariance is not divided by the number of replicas.
        "sqrt_eigenvalue_sum": summary.sqrt_eigenvalue_sum * math.sqrt(result.spec.replicas.count),
    }
    return _accuracies(result) | ours


def _accuracies(result: Result) -> dict[Measure, float]:
    """Return the measures that are accuracies or their differences. A regression has none."""
    first, last = result.curves[0].accuracy, result.summary.accuracy
    if first is None or last is None:
        return {}
    ours: dict[Measure, float] = {"accuracy": last}
    if result.spec.pretrain:
        ours["accuracy_gain"] = last - first
    for private in result.privatizations[:1]:
        assert private.accuracy is not None
        assert private.clean_accuracy is not None
        if result.spec.training.restarts:  # every round was noised, so no model is clean
            ours["accuracy"] = private.accuracy
        else:
            ours["noise_cost"] = private.clean_accuracy - private.accuracy
    return ours
