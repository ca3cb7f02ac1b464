"""The summaries behind the ROC, calibration and predicted-value charts equal scikit-learn's figures."""

import numpy as np
import pytest
from sklearn.calibration import calibration_curve
from sklearn.metrics import precision_score, recall_score, roc_curve

from steadyfit.tasks.classification import Classification
from steadyfit.tasks.diagnostics import THRESHOLDS, diagnose
from steadyfit.tasks.predictions import Predictions


def classifiers(y, classes, has_ties):
    rng = np.random.default_rng(0)
    logits = np.eye(classes)[y] + rng.normal(size=(3, len(y), classes))
    return [Classification(classes).predictions(own) for own in (logits.round() if has_ties else logits)]


@pytest.mark.parametrize("has_ties", [False, True])
@pytest.mark.parametrize(("classes", "present", "rows"), [(2, 2, 400), (2, 2, 7), (4, 3, 233)])
def test_the_curves_are_scikit_learns(classes, present, rows, has_ties):
    y = np.arange(rows) % present
    models = classifiers(y, classes, has_ties)
    found = diagnose(models, y)

    positives = [1] if classes == 2 else range(present)
    curves = [roc_curve(y == label, each.probabilities[:, label])[:2] for each in models for label in positives]
    expected = np.mean([np.interp(found.roc.false_positive_rates, *curve) for curve in curves], axis=0)
    assert found.roc.true_positive_rates == pytest.approx(expected)

    happened = np.concatenate([y == 1 if classes == 2 else y == each.values for each in models])
    given = np.concatenate([m.probabilities[:, 1] if classes == 2 else m.probabilities.max(axis=1) for m in models])
    observed, probability = calibration_curve(happened, given, n_bins=10)
    assert [each.observed for each in found.calibration] == pytest.approx(observed)
    assert [each.probability for each in found.calibration] == pytest.approx(probability)
    assert sum(each.count for each in found.calibration) == 3 * rows

    assert [point.threshold for point in found.operating_points] == ([*THRESHOLDS] if classes == 2 else [])
    for point in found.operating_points:
        chosen = given >= point.threshold
        assert point.recall == pytest.approx(recall_score(happened, chosen))
        assert point.precision == (pytest.approx(precision_score(happened, chosen)) if chosen.any() else None)


def test_what_cannot_be_computed_is_left_out_with_its_cause():
    y = np.zeros(5, dtype=int)
    found = diagnose([Predictions(y, np.tile([0.75, 0.25], (5, 1)))], y)
    assert (found.problem, found.roc, len(found.calibration)) == ("one_class", None, 1)
    assert [(point.recall, point.precision) for point in found.operating_points[1:3]] == [(None, 0), (None, None)]
    for overflowed in (Predictions(y, np.full((5, 2), np.nan)), Predictions(np.full(5, np.inf))):
        found = diagnose([overflowed], y)
        assert (found.problem, found.calibration, found.predicted_values) == ("overflow", [], [])


def test_a_regression_keeps_a_bounded_sample_of_single_models_predictions():
    y = np.arange(2000.0)
    points = diagnose([Predictions(y + 1), Predictions(y - 1)], y).predicted_values
    assert [point.true for point in points] == [*range(0, 2000, 5)]
    assert [point.predicted - point.true for point in points] == [1, -1] * 200
