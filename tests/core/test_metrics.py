import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as sk

import steadyfit
from steadyfit.spec.privacy import Privacy
from steadyfit.tasks.classification import Classification, LeastSquaresClassification
from steadyfit.tasks.regression import Regression
from steadyfit.tasks.scores import Scores, score
from steadyfit.tasks.warnings import score_warnings
from tests.support.data import digits, npz
from tests.support.mechanisms import release_of
from tests.support.runs import Run

seeds = st.integers(0, 2**32)


def classification_reference(probabilities, y):
    predicted, classes = probabilities.argmax(axis=1), probabilities.shape[1]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "y_pred contains classes not in y_true|The number of unique classes")
        positives = [1] if classes == 2 else np.unique(y)
        return {
            "accuracy": sk.accuracy_score(y, predicted),
            "balanced_accuracy": sk.balanced_accuracy_score(y, predicted),
            "auc": np.mean([sk.roc_auc_score(y == label, probabilities[:, label]) for label in positives]),
            "log_loss": sk.log_loss(y, probabilities, labels=range(classes)),
        }


def scores_of(task, y, *outputs):
    return Scores(score([task.predictions(np.array(each, dtype=float)) for each in outputs], y, task.metrics), {})


@given(seeds, st.integers(2, 6), st.integers(2, 60), st.sampled_from([1, 1000]))
@pytest.mark.slow
def test_classification_metrics_equal_scikit_learns_with_ties_certainty_and_absent_classes(seed, classes, rows, scale):
    rng, task = np.random.default_rng(seed), Classification(classes)
    y, logits = np.append(rng.integers(0, classes, rows - 2), [0, 1]), scale * rng.integers(-2, 3, (rows, classes))
    expected = classification_reference(task.predictions(logits * 1.0).probabilities, y)
    assert scores_of(task, y, logits).metric_fields["metrics"] == pytest.approx(expected)


def test_auc_of_several_classes_is_scikit_learns_one_against_the_rest():
    rng, task = np.random.default_rng(0), Classification(4)
    y, logits = rng.choice(4, 200, p=[0.6, 0.2, 0.15, 0.05]), rng.normal(size=(200, 4))
    expected = sk.roc_auc_score(y, task.predictions(logits).probabilities, multi_class="ovr")
    assert scores_of(task, y, logits).test["auc"] == pytest.approx([expected])


@given(seeds, st.floats(1e-3, 1e6))
def test_regression_metrics_equal_scikit_learns_in_the_targets_own_units(seed, std):
    rng = np.random.default_rng(seed)
    y, outputs = 7 + std * rng.normal(size=30), rng.normal(size=(30, 1))
    predicted = 7 + std * outputs[:, 0]
    references = {"r2": sk.r2_score, "rmse": sk.root_mean_squared_error, "mae": sk.mean_absolute_error}
    expected = {name: reference(y, predicted) for name, reference in references.items()}
    assert scores_of(Regression(7, std), y, outputs).metric_fields["metrics"] == pytest.approx(expected)


def warnings_of(task, y, pool, *outputs):
    y = np.array(y)
    baseline = Scores(score([task.baseline(np.array(pool), len(y))], y, task.metrics), {})
    return score_warnings("models", scores_of(task, y, *outputs), baseline, task, ("no", "yes"))


GOOD, ALWAYS_NO = [[2, 0], [2, 0], [2, 0], [0, 2]], [[2, 0], [2, 0], [2, 0], [0.1, 0]]


def test_a_model_that_beats_the_baseline_gets_no_warning():
    assert warnings_of(Classification(2), [0, 0, 0, 1], [0, 0, 1], GOOD) == []


def test_a_warning_names_each_metric_that_is_no_better_than_the_baselines_and_the_one_class():
    assert warnings_of(Classification(2), [0, 0, 0, 1], [0, 0, 1], ALWAYS_NO) == [
        "On the test rows the models are no better than always predicting the class shares, by accuracy (75.00% "
        "against 75.00%) and balanced accuracy (50.00% against 50.00%).",
        "The models predict one class for every test row: 'no'.",
    ]
    assert warnings_of(Classification(2), [0, 0, 0, 1], [0, 0, 1], GOOD, ALWAYS_NO) == [
        "1 of the 2 models predicts one class for every test row: 'no'."
    ]
    [warning] = warnings_of(Regression(0, 1), [1.0, 3.0], [2.0], [[3], [1]])
    assert warning.endswith("the mean, by R² (-3 against 0), RMSE (2 against 1) and MAE (2 against 1).")


def test_a_metric_that_is_lost_to_an_overflow_is_null_and_says_so():
    overflowed = [[np.inf, 0], *GOOD[1:]]
    metrics = scores_of(Classification(2), np.array([0, 0, 0, 1]), GOOD, overflowed).metric_fields["metrics"]
    assert metrics == {"accuracy": 1, "balanced_accuracy": 1, "auc": None, "log_loss": None}
    assert warnings_of(Classification(2), [0, 0, 0, 1], [0, 0, 1], overflowed) == [
        "The outputs of the models overflow on the test rows, so they have no AUC and log loss."
    ]


def test_r2_is_null_for_a_constant_target():
    assert "R² cannot be computed, since all test rows have the same target. Use more test rows." in warnings_of(
        Regression(0, 1), [1.0, 1.0], [2.0], [[1], [1]]
    )


def test_test_rows_of_one_class_give_no_auc_and_a_warning(tmp_path):
    x, y = np.random.default_rng(0).normal(size=(90, 3)), np.arange(90) % 2
    (tmp_path / "a.npz").write_bytes(
        npz({"x_train": x[:80], "y_train": y[:80], "x_test": x[80:], "y_test": y[:10] * 0})
    )
    result = steadyfit.run({"data": {"dataset": tmp_path / "a.npz"}, "training": {"epochs": 2}})
    for own, said in ((result.summary, result.warnings), (result.privatizations[0], result.privatizations[0].warnings)):
        assert [name for name, value in own.metrics.items() if value is None] == ["auc"]
        assert "AUC cannot be computed, since the test rows hold one class. Use more test rows." in said


def test_a_result_has_every_metric_at_its_last_epoch_beside_the_baselines():
    result = steadyfit.run(digits(data={"dataset": "digits", "validation_size": 100}))
    summary, [private] = result.summary, result.privatizations
    assert [point.metrics for point in result.curves] == [None] * (len(result.curves) - 1) + [summary.metrics]
    for own in (summary, private):
        assert list(own.metrics) == list(own.validation_metrics) == ["accuracy", "balanced_accuracy", "auc", "log_loss"]
        accuracies = own.metrics["accuracy"], own.metrics_std["accuracy"], own.validation_metrics["accuracy"]
        assert accuracies == (own.accuracy, own.accuracy_std, own.validation_accuracy)
    assert (private.clean_metrics, private.baseline_metrics) == (summary.metrics, result.baseline_metrics)
    expected = {"accuracy": 0.1, "balanced_accuracy": 0.1, "auc": 0.5, "log_loss": np.log(10)}
    assert result.baseline_metrics == pytest.approx(expected, abs=0.01)


def test_least_squares_gives_a_rare_class_about_its_share_in_its_metrics_and_its_release(tmp_path):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2000, 3))
    y = (x[:, 0] + rng.normal(size=2000) > 1.8).astype(int)
    (tmp_path / "rare.npz").write_bytes(npz({"x": x, "y": y}))
    run = Run({"data": {"dataset": tmp_path / "rare.npz"}, "model": {"kind": "least_squares"}})
    assert run.ensemble.trained_scores.test["log_loss"].max() < 0.8 * run.ensemble.scorer.baseline.test["log_loss"][0]
    (tmp_path / "model").write_bytes(release_of(run, Privacy(protects="replica", budget=1e30))[0])
    probabilities = steadyfit.load_release(tmp_path / "model").predict_proba(x)[:, 1]
    # This holds for each of the 16 replicas that may be released. A softmax would be off by about 0.2.
    assert probabilities.mean() == pytest.approx(y.mean(), abs=0.04)
    assert len(np.unique(probabilities)) > 1990


def test_least_squares_has_probabilities_however_far_noise_moves_its_outputs():
    outputs = np.array([[0.75, 0.25], [-1e9, -2e9], [3e9, 1e9]])
    probabilities = LeastSquaresClassification(2).predictions(outputs).probabilities
    np.testing.assert_allclose(probabilities, [[0.75, 0.25], [1, 0], [0.75, 0.25]], atol=1e-6)
