"""Summaries of a few models' predictions that are small enough to store, and from which their plots are drawn.

This module loads no torch, so that the API can read it.
"""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from steadyfit.base.arrays import Array, Floats, Mask
from steadyfit.base.frozen import FrozenModel
from steadyfit.tasks.predictions import Predictions

# Each model costs another pass over the test rows.
DIAGNOSED_MODELS = 4
THRESHOLDS = (0.1, 0.2, 0.3, 0.5, 0.7, 0.9)
_ROC_STEPS, _CALIBRATION_BINS, _SAMPLED_ROWS = 100, 10, 400


class RocCurve(FrozenModel):
    """An ROC curve, read off at evenly spaced false positive rates."""

    false_positive_rates: list[float]
    true_positive_rates: list[float]
    """The mean over the models and, with more than two classes, over each class against the rest."""


class CalibrationBin(FrozenModel):
    """The predictions, of all the models together, whose probability lies in one tenth of [0, 1].

    The probability is that of the second class, or with more than two classes that of the predicted one.
    """

    probability: float
    """The mean of those probabilities."""
    observed: float
    """The share of those predictions whose row has that class."""
    count: int


class OperatingPoint(FrozenModel):
    """What the models together find if they predict the second class wherever its probability reaches `threshold`."""

    threshold: float
    recall: float | None
    """None if no row has that class."""
    precision: float | None
    """None if no probability reaches the threshold."""


class PredictedValue(FrozenModel):
    """One row's target, and one model's prediction of it."""

    true: float
    predicted: float


class Diagnostics(FrozenModel):
    """How some models' predictions of the test rows relate to the truth. What does not apply to a task is empty."""

    models: int
    rows: int
    problem: Literal["overflow", "one_class"] | None = None
    """Why something that applies is missing. An overflow leaves nothing, and rows of one class leave no ROC curve."""
    roc: RocCurve | None = None
    calibration: list[CalibrationBin] = []  # noqa: RUF012
    operating_points: list[OperatingPoint] = []  # noqa: RUF012
    predicted_values: list[PredictedValue] = []  # noqa: RUF012


def diagnose(models: Sequence[Predictions], y: Array) -> Diagnostics:
    """Summarize these models' predictions of the targets `y` [n]."""
    outputs = np.stack([each.values if each.probabilities is None else each.probabilities for each in models])
    count, rows = len(models), len(y)
    if not np.isfinite(outputs).all():
        return Diagnostics(models=count, rows=rows, problem="overflow")
    if models[0].probabilities is None:
        return Diagnostics(models=count, rows=rows, predicted_values=_predicted_values(outputs, y))
    if outputs.shape[2] == 2:
        probabilities, outcomes = outputs[:, :, 1].ravel(), np.tile(y == 1, count)
        operating_points = [_operating_point(probabilities, outcomes, threshold) for threshold in THRESHOLDS]
    else:
        classes = np.stack([each.values for each in models])
        probabilities, outcomes = np.take_along_axis(outputs, classes[:, :, None], 2).ravel(), (classes == y).ravel()
        operating_points = []
    roc = _roc_curve(outputs, y)
    return Diagnostics(
        models=count,
        rows=rows,
        problem=None if roc else "one_class",
        roc=roc,
        calibration=_calibration(probabilities, outcomes),
        operating_points=operating_points,
    )


def _roc_curve(probabilities: Floats, y: Array) -> RocCurve | None:
    """The mean ROC curve of the probabilities [models, n, classes], or None if the rows hold one class."""
    present = np.flatnonzero(np.bincount(y))
    if len(present) < 2:
        return None
    positives = [1] if probabilities.shape[2] == 2 else present
    rates = [_true_positive_rates(own[:, label], y == label) for own in probabilities for label in positives]
    return RocCurve(
        false_positive_rates=(np.arange(_ROC_STEPS + 1) / _ROC_STEPS).tolist(),
        true_positive_rates=[*np.mean(rates, axis=0).tolist(), 1.0],
    )


def _true_positive_rates(scores: Floats, is_positive: Mask) -> Floats:
    """The height of the ROC curve at each step of the false positive rate below 1.

    A rate allows so many negative rows, and the next one's score is the threshold. The positive rows above it are
    found. Of those that tie with it, the same share is found as of the tied negative rows.
    """
    positives, negatives = np.sort(-scores[is_positive]), np.sort(-scores[~is_positive])
    allowed = np.arange(_ROC_STEPS) * len(negatives) / _ROC_STEPS
    thresholds = negatives[allowed.astype(np.intp)]
    above, reaching = negatives.searchsorted(thresholds, "left"), negatives.searchsorted(thresholds, "right")
    found, with_ties = positives.searchsorted(thresholds, "left"), positives.searchsorted(thresholds, "right")
    rates: Floats = (found + (with_ties - found) * (allowed - above) / (reaching - above)) / len(positives)
    return rates


def _calibration(probabilities: Floats, outcomes: Mask) -> list[CalibrationBin]:
    """The bins that hold any of the probabilities [k] of events, given whether each event happened."""
    bins = np.linspace(0, 1, _CALIBRATION_BINS + 1)[1:-1].searchsorted(probabilities)
    sums = zip(np.bincount(bins, probabilities), np.bincount(bins, outcomes), np.bincount(bins).tolist(), strict=True)
    return [
        CalibrationBin(probability=expected / count, observed=happened / count, count=count)
        for expected, happened, count in sums
        if count
    ]


def _operating_point(probabilities: Floats, is_positive: Mask, threshold: float) -> OperatingPoint:
    """The recall and the precision of predicting the positive class from this probability up."""
    is_predicted = probabilities >= threshold
    found, positive, predicted = (int(mask.sum()) for mask in (is_predicted & is_positive, is_positive, is_predicted))
    return OperatingPoint(
        threshold=threshold,
        recall=found / positive if positive else None,
        precision=found / predicted if predicted else None,
    )


def _predicted_values(values: Floats, y: Array) -> list[PredictedValue]:
    """Evenly spaced rows, each with the prediction of one of the models [models, n] in turn.

    A mean over the models would cancel much of their noise, and so flatter them.
    """
    count = min(len(y), _SAMPLED_ROWS)
    rows = np.arange(count) * len(y) // count
    predicted = values[np.arange(count) % len(values), rows]
    return [PredictedValue(true=true, predicted=value) for true, value in zip(y[rows], predicted, strict=True)]
