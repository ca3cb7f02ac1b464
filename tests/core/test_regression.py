"""A number as the target, through both engines, the mechanisms, audits and DP-SGD."""

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn import metrics as sk
from sklearn.linear_model import Ridge

import steadyfit
from steadyfit.audits.audit import audit
from steadyfit.audits.report import AuditSettings
from steadyfit.baselines.dp_baseline import dp_baseline
from steadyfit.baselines.report import DpSettings, resolve_dp
from steadyfit.mechanisms.privatize import privatize
from steadyfit.spec.privacy import Privacy
from steadyfit.stability.deviation import measure_stability
from steadyfit.stability.input_stability import measure_input_stability
from tests.core.test_dp import trained_with_dp
from tests.support.data import npz
from tests.support.runs import Run, tiny

CLIPPINGS = {
    "none": None,
    "batch": {"kind": "batch", "max_norm": 0.2},
    "group": {"kind": "group", "max_norm": 0.4, "group_size": 4},
    "sample": {"kind": "sample", "max_norm": 0.6},
}


def saved(folder, x, y):
    (folder / "prices.npz").write_bytes(npz({"x": x, "y": y}))
    return {"dataset": folder / "prices.npz", "read": {"task": "regression"}}


@pytest.fixture(scope="module")
def prices(tmp_path_factory):
    """Dollars, far from 0 and 1, that are a noisy linear function of the features."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(500, 6))
    return saved(tmp_path_factory.mktemp("prices"), x, 2e5 + 3e4 * (x @ rng.normal(size=6) + rng.normal(size=500)))


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    x = np.random.default_rng(0).integers(0, 256, (250, 8, 8), dtype=np.uint8)
    return saved(tmp_path_factory.mktemp("images"), x, x[:, :4].mean(axis=(1, 2)))


@pytest.fixture(scope="module")
def run(prices):
    return Run({"data": prices | {"validation_size": 50}, "training": {"epochs": 30}})


@pytest.mark.parametrize("clipping", CLIPPINGS)
@pytest.mark.parametrize("model", ["linear", "cnn"])
def test_both_engines_match_a_plain_loop_on_half_the_squared_error(model, clipping, prices, images):
    training = {"clipping": CLIPPINGS[clipping], "batch_size": 8, "epochs": 2 if model == "linear" else 1}
    run = Run(tiny(model, prices if model == "linear" else images, training))
    assert run.ensemble.learner.is_stacked == (model == "linear")
    models = run.plain_replicas()
    run.assert_matches(models)
    pool, members = run.data.pool, run.subsets.membership(len(run.data.pool))
    losses = [
        m.loss(m.inputs(pool)[own], torch.from_numpy(pool.y[own])).item()
        for m, own in zip(models, members, strict=True)
    ]
    assert run.curve[-1].train_loss == pytest.approx(np.mean(losses), rel=1e-3)


def test_least_squares_is_scikit_learns_ridge_and_is_scored_in_dollars(prices):
    run = Run(tiny("least_squares", prices, {"weight_decay": 0.1}))
    pool, test, target = run.data.pool, run.data.test, run.data.dataset.info.target
    x, x_test = (np.column_stack([rows.x, np.ones(len(rows))]) for rows in (pool, test))
    expected = []
    for vector, own in zip(run.theta, run.subsets.membership(len(pool)), strict=True):
        ridge = Ridge(0.1 * own.sum(), fit_intercept=False).fit(x[own], (pool.y[own] - target.mean) / target.std)
        np.testing.assert_allclose(vector, ridge.coef_, atol=1e-6)
        dollars = target.mean + target.std * ridge.predict(x_test)
        expected.append([f(test.y, dollars) for f in (sk.r2_score, sk.root_mean_squared_error, sk.mean_absolute_error)])
    assert list(run.curve[-1].metrics.values()) == pytest.approx(np.mean(expected, axis=0), rel=1e-5)


def test_a_result_has_its_metrics_at_every_epoch_and_no_accuracy(prices):
    result = steadyfit.run({"data": prices | {"validation_size": 50}, "training": {"epochs": 20}})
    assert {(*point.metrics, point.accuracy, point.validation_accuracy) for point in result.curves} == {
        ("r2", "rmse", "mae", None, None)
    }
    assert result.curves[0].metrics["r2"] == pytest.approx(result.baseline_metrics["r2"], abs=0.02)
    assert result.summary.metrics["r2"] > 0.6 > 0 >= result.baseline_metrics["r2"]
    assert (result.warnings, len(result.eigenvalues), result.privatizations[0].accuracy) == ([], 15, None)


@pytest.mark.parametrize("protects", ["record", "subset", "replica"])
def test_each_guarantee_costs_more_at_a_smaller_budget_and_names_the_targets_scale(protects, run):
    faint, heavy = (privatize(run.ensemble, Privacy(protects=protects, budget=budget)) for budget in (1e4, 1e-7))
    assert faint.metrics == pytest.approx(faint.clean_metrics, rel=1e-2)
    assert (faint.warnings, heavy.metrics["r2"] < 0) == ([], True)
    assert "no better than always predicting the mean" in heavy.warnings[0]
    assert "The target's scale (its mean and standard deviation) comes from the private rows" in faint.guarantee


def test_the_inputs_stability_is_that_of_each_subsets_means_of_x_and_of_z_times_x(run):
    pool, target = run.data.pool, run.data.dataset.info.target
    both = np.column_stack([pool.x, pool.x * ((pool.y - target.mean) / target.std)[:, None]])
    means = np.stack([both[own].mean(axis=0) for own in run.subsets.membership(len(pool))])
    assert measure_input_stability(run.spec, run.data).deviation == pytest.approx(measure_stability(means).deviation)


def test_an_audit_finds_members_by_their_residuals_and_noise_stops_it(tmp_path):
    rng = np.random.default_rng(0)
    data = saved(tmp_path, rng.normal(size=(300, 200)), rng.normal(size=300))
    run = Run({"data": data, "training": {"epochs": 30, "learning_rate": 0.05}})
    found = audit(run.ensemble, Privacy(), AuditSettings(targets=32))
    assert found.without_noise.accuracy.low > 0.75
    assert (found.outcome, found.with_noise.accuracy.high < found.membership_bound) == ("within_bound", True)


@pytest.mark.parametrize("pruning", [None, {"amount": 0.3}], ids=["ghost", "rows"])
def test_dp_sgd_without_noise_is_our_per_sample_clipping(pruning, prices):
    training = {"clipping": CLIPPINGS["sample"], "pruning": pruning}
    run = Run(tiny("linear", prices, training, replicas={"count": 2, "sampling": {"kind": "identical"}}))
    moved = np.linalg.norm(run.theta[0] - run.replicas.initial)
    assert np.linalg.norm(trained_with_dp(run) - run.theta[0]) < 1e-3 * moved


def test_a_dp_baseline_reports_the_tasks_metrics(run):
    settings = resolve_dp(DpSettings(budget=0.25, runs=1, epochs=10), run.spec, len(run.data.pool))
    for comparison in dp_baseline(run.ensemble, settings):
        assert (comparison.accuracy, comparison.warnings, comparison.validation_metrics["r2"] > 0.3) == (None, [], True)


@pytest.mark.slow
def test_the_default_rate_is_stable_on_many_columns_that_say_the_same(tmp_path):
    rng = np.random.default_rng(0)
    y = rng.normal(size=300)
    frame = pd.DataFrame(y[:, None] + 0.1 * rng.normal(size=(300, 60))).add_prefix("x").assign(y=y)
    frame.to_csv(tmp_path / "wide.csv", index=False)
    data = {"dataset": tmp_path / "wide.csv", "read": {"label": "y", "task": "regression"}}
    result = steadyfit.run({"data": data, "privacy": []})
    assert (result.spec.training.learning_rate, result.summary.metrics["r2"] > 0.99) == (0.016, True)
    with pytest.raises(steadyfit.DivergedError):
        steadyfit.run({"data": data, "training": {"learning_rate": 0.1}})


def test_a_tree_net_is_refused(images):
    with pytest.raises(steadyfit.SpecError, match="a regression has none"):
        steadyfit.run(tiny("tree", images))
