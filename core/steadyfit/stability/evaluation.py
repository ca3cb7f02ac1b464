"""Judge the trained replicas by all of their task's metrics, beside the baseline that ignores the features."""

from dataclasses import dataclass

import torch

from steadyfit.stability.ensemble import Ensemble
from steadyfit.stability.results import CurvePoint
from steadyfit.tasks.diagnostics import DIAGNOSED_MODELS, Diagnostics, diagnose
from steadyfit.tasks.scores import MetricValues


@dataclass(frozen=True)
class Evaluation:
    """What is known of an ensemble once its training has ended."""

    summary: CurvePoint
    """The last curve point, with every metric."""
    baseline_metrics: MetricValues
    baseline_validation_metrics: MetricValues | None
    warnings: list[str]


def evaluate(ensemble: Ensemble, last_point: CurvePoint) -> Evaluation:
    """Score the replicas as they were trained. `last_point` is what the trainer measured at the last epoch."""
    scores, baseline = ensemble.trained_scores, ensemble.scorer.baseline.metric_fields
    return Evaluation(
        summary=last_point.model_copy(update=scores.metric_fields),
        baseline_metrics=baseline["metrics"],
        baseline_validation_metrics=baseline["validation_metrics"],
        warnings=ensemble.scorer.warnings("replicas", scores),
    )


def diagnose_replicas(ensemble: Ensemble) -> Diagnostics:
    """Summarize the test predictions of the first few replicas, as they were trained."""
    first = torch.from_numpy(ensemble.replicas.parameters[:DIAGNOSED_MODELS])
    statistics = None if ensemble.learner.is_stacked else ensemble.own_statistics()
    return diagnose([*ensemble.scorer.test_predictions(first, statistics)], ensemble.data.test.y)
