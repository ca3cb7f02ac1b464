"""The metrics that models are judged by. Each equals scikit-learn's, at a small part of its cost for a call.

A new metric is one function here and one entry of `METRICS`. Results, filters, rankings, pages and commands take
their metrics from that. This module loads no torch, so that the API can read it.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from steadyfit.base.arrays import Array, Floats, Mask
from steadyfit.spec.tables import TaskName
from steadyfit.tasks.predictions import Predictions


@dataclass(frozen=True)
class Metric:
    """One number that says how good a model is on some rows."""

    name: str
    """Its key in results."""
    label: str
    """Its name inside a sentence."""
    task: TaskName
    compute: Callable[[Predictions, Array], float]
    """Takes a model's predictions and the true targets. Gives NaN if the metric is not defined on these rows."""
    is_loss: bool = False
    """Whether less is better."""
    is_percentage: bool = False
    """Whether people read it as one. Its value is always a fraction."""

    def gain(self, value: float) -> float:
        """The value, signed so that more is better."""
        return -value if self.is_loss else value

    def text(self, value: float) -> str:
        """The value as people read it."""
        return f"{value:.2%}" if self.is_percentage else f"{value:,.0f}" if 1e3 <= abs(value) < 1e12 else f"{value:.4g}"


def _accuracy(predicted: Predictions, y: Array) -> float:
    """The share of rows whose class is predicted."""
    return float((predicted.values == y).mean())


def _balanced_accuracy(predicted: Predictions, y: Array) -> float:
    """The mean, over the classes that have rows, of the share of their rows that is predicted."""
    rows = np.bincount(y)
    return float((np.bincount(y, predicted.values == y)[rows > 0] / rows[rows > 0]).mean())


def _auc(predicted: Predictions, y: Array) -> float:
    """The area under the ROC curve. With more than two classes, the mean of each against the rest, if it has rows."""
    probabilities, present = predicted.probabilities, np.flatnonzero(np.bincount(y))
    assert probabilities is not None
    if len(present) < 2 or np.isnan(probabilities).any():
        return math.nan
    positives = [1] if probabilities.shape[1] == 2 else present
    return sum(_area_under_roc(probabilities[:, label], y == label) for label in positives) / len(positives)


def _area_under_roc(scores: Floats, is_positive: Mask) -> float:
    """The chance that a positive row scores above a negative one. A tie counts half."""
    positives, negatives = np.sort(scores[is_positive]), np.sort(scores[~is_positive])
    twice_below = negatives.searchsorted(positives, "left") + negatives.searchsorted(positives, "right")
    return int(twice_below.sum()) / (2 * len(positives) * len(negatives))


def _log_loss(predicted: Predictions, y: Array) -> float:
    """The mean of -ln p for the true class's probability p, which is kept float64's ε away from 0 and 1."""
    assert predicted.probabilities is not None
    least = np.finfo(np.float64).eps
    return float(-np.log(predicted.probabilities[np.arange(len(y)), y].clip(least, 1 - least)).mean())


def _r2(predicted: Predictions, y: Array) -> float:
    """One less the squared error over the targets' variance."""
    return float(1 - np.square(predicted.values - y).mean() / y.var()) if y.min() < y.max() else math.nan


def _rmse(predicted: Predictions, y: Array) -> float:
    """The root mean square error, in the target's units."""
    return math.sqrt(np.square(predicted.values - y).mean())


def _mae(predicted: Predictions, y: Array) -> float:
    """The mean absolute error, in the target's units."""
    return float(np.abs(predicted.values - y).mean())


ACCURACY = Metric("accuracy", "accuracy", "classification", _accuracy, is_percentage=True)

# A task's first metric is the one that its sweeps are ranked by, unless another is asked for.
METRICS = {
    metric.name: metric
    for metric in (
        ACCURACY,
        Metric("balanced_accuracy", "balanced accuracy", "classification", _balanced_accuracy, is_percentage=True),
        Metric("auc", "AUC", "classification", _auc),
        Metric("log_loss", "log loss", "classification", _log_loss, is_loss=True),
        Metric("r2", "R²", "regression", _r2),
        Metric("rmse", "RMSE", "regression", _rmse, is_loss=True),
        Metric("mae", "MAE", "regression", _mae, is_loss=True),
    )
}


# What each task's baseline does, for warnings and charts.
BASELINE_WORDS: dict[TaskName, str] = {
    "classification": "always predicting the class shares",
    "regression": "always predicting the mean",
}


def metrics_of(*tasks: TaskName) -> list[Metric]:
    """The metrics of these tasks, in the order of `METRICS`."""
    return [metric for metric in METRICS.values() if metric.task in tasks]
