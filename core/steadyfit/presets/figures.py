"""Convert an experiment's result to the measures that the paper reports."""

import math

from steadyfit.experiment.results import Result
from steadyfit.presets.preset import Measure


def figures(result: Result) -> dict[Measure, float]:
    """Return each of the paper's measures that applies to this result."""
    summary = result.summary
    ours: dict[Measure, float] = {
        "accuracy": summary.accuracy,
        "deviation": summary.deviation,
        "percent_deviation": summary.percent_deviation,
        "total_deviation": summary.total_deviation,
        # The paper's covariance is not divided by the number of replicas.
        "sqrt_eigenvalue_sum": summary.sqrt_eigenvalue_sum * math.sqrt(result.spec.replicas.count),
    }
    if result.spec.pretrain:
        ours["accuracy_gain"] = summary.accuracy - result.curves[0].accuracy
    if result.privatizations and result.spec.training.restarts:  # every round was noised, so no model is clean
        ours["accuracy"] = result.privatizations[0].accuracy
    elif result.privatizations:
        ours["noise_cost"] = result.privatizations[0].clean_accuracy - result.privatizations[0].accuracy
    return ours
