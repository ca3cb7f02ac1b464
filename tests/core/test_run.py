"""`steadyfit.run`, from spec to results."""

import math

import numpy as np
import pytest
import torch
from sklearn.datasets import load_digits

import steadyfit
from steadyfit.base.random_streams import stream
from steadyfit.data.splits import fixed_order
from steadyfit.stability.sampling import draw_subsets
from tests.support.data import blobs, digits, npz
from tests.support.reference import plan, predict, train_linear


@pytest.fixture
def save(tmp_path):
    def saved(arrays):
        (tmp_path / "mine.npz").write_bytes(npz(arrays))
        return str(tmp_path / "mine.npz")

    return saved


def test_the_default_digits_experiment_stays_useful_when_privatized():
    result = steadyfit.run({"data": {"dataset": "digits"}})
    start, [private] = result.curves[0], result.privatizations
    assert [point.epoch for point in result.curves] == list(range(51))
    assert (start.deviation, start.percent_deviation, start.train_loss) == (0, 0, pytest.approx(math.log(10)))
    assert result.summary == result.curves[-1]
    assert sum(map(math.sqrt, result.eigenvalues)) == pytest.approx(result.summary.sqrt_eigenvalue_sum)
    assert 0.80 <= private.accuracy < private.clean_accuracy == result.summary.accuracy


def test_the_seed_alone_decides_the_results_and_no_global_generator_is_used():
    spec = digits(training={"epochs": 2, "batch_size": 100})
    state = torch.get_rng_state()
    first = steadyfit.run(spec)
    assert torch.equal(state, torch.get_rng_state())
    assert steadyfit.run(steadyfit.Spec(**spec)) == first
    assert steadyfit.run(spec | {"name": "renamed"}).curves == first.curves
    assert steadyfit.run(spec | {"seed": 1}).summary.deviation != first.summary.deviation


def test_measuring_less_often_changes_no_point():
    every, some = (steadyfit.run(digits(training={"epochs": 7, "measure_every": n})).curves for n in (1, 3))
    assert some == [every[0], every[3], every[6], every[7]]


def test_identical_sampling_has_no_deviation():
    result = steadyfit.run(digits(replicas={"count": 5, "sampling": {"kind": "identical", "size": 300}}))
    assert {(point.deviation, point.accuracy_std) for point in result.curves} == {(0, 0)}
    assert (result.eigenvalues, result.privatizations) == ([0] * 4, [])
    assert result.summary.accuracy > 0.7


def test_subsets_that_are_the_whole_pool_get_a_guarantee_that_admits_to_no_noise():
    [private] = steadyfit.run(digits(replicas={"sampling": {"kind": "random", "size": 1438}})).privatizations
    assert (private.noise_norm, private.accuracy) == (0, private.clean_accuracy)
    assert private.guarantee.startswith("The replicas are all the same, so no noise is added")


def test_accuracy_falls_from_clean_to_chance_as_the_budget_shrinks():
    budgets = [{"budget": budget} for budget in (1e30, 1e-2, 1e-30)]
    result = steadyfit.run(digits(data={"dataset": "digits", "validation_size": 200}, privacy=budgets))
    free, middle, none = result.privatizations
    assert (free.accuracy, free.accuracy_std, free.validation_accuracy) == pytest.approx(
        (result.summary.accuracy, result.summary.accuracy_std, result.summary.validation_accuracy)
    )
    assert free.accuracy > middle.accuracy > none.accuracy == pytest.approx(0.1, abs=0.03)
    assert none.validation_accuracy == pytest.approx(0.1, abs=0.03)


def test_privatized_and_validation_accuracy_match_a_plain_computation(save):
    arrays = blobs(rows=160)
    data = {"dataset": save(arrays), "validation_size": 40}
    result = steadyfit.run(
        digits(data=data, privacy=[{"protects": "replica", "shape": "isotropic", "budget": 0.25, "draws": 45}])
    )

    pool, validation = np.split(fixed_order(160), [120])
    x, y = arrays["x_train"], arrays["y_train"]
    subsets, sgd = draw_subsets(result.spec.replicas, 120, seed=0), result.spec.training
    theta = np.stack([train_linear(x[pool], y[pool], 3, sgd, plan(subsets, r, sgd, 0)) for r in range(8)])
    spread = math.sqrt(theta.var(axis=0).sum() / (2 * 0.25))
    noised = theta[np.arange(45) % 8] + spread * stream(0, "noise").standard_normal((45, 21))

    for reported, models in [(result.summary, theta), (result.privatizations[0], noised)]:
        on_test = [(predict(m, arrays["x_test"], 3).argmax(axis=1) == arrays["y_test"]).mean() for m in models]
        on_validation = [(predict(m, x[validation], 3).argmax(axis=1) == y[validation]).mean() for m in models]
        assert (reported.accuracy, reported.accuracy_std, reported.validation_accuracy) == pytest.approx(
            (np.mean(on_test), np.std(on_test), np.mean(on_validation))
        )
    assert result.privatizations[0].noise_norm == pytest.approx(spread * math.sqrt(21), rel=1e-5)


@pytest.mark.slow
def test_grey_images_on_black_train_stably_with_every_default(save):
    images, labels = load_digits(return_X_y=True)
    large = np.pad(np.kron(images.reshape(-1, 8, 8) * 15, np.ones((2, 2))), [(0, 0), (6, 6), (6, 6)])
    result = steadyfit.run({"data": {"dataset": save({"x": large.astype(np.uint8), "y": labels})}})
    assert result.warnings == []
    assert result.summary.train_loss < 0.3


def test_unscaled_features_get_a_warning_that_training_was_unstable(save):
    arrays = blobs()
    unscaled = arrays | {name: arrays[name] * 30 + 100 for name in ("x_train", "x_test")}
    warning = steadyfit.run(digits(data={"dataset": save(unscaled)})).warnings[0]
    assert "unstable: the loss rose from 1.1 to" in warning


def test_record_noise_counts_only_the_pools_records():
    data = {"dataset": "digits", "public_size": 100, "validation_size": 38, "pool_size": 900}
    record, subset = steadyfit.run(digits(data=data, privacy=[{}, {"protects": "subset"}])).privatizations
    assert subset.noise_norm / record.noise_norm == pytest.approx(30)


def test_a_data_set_is_found_by_path_or_by_name(save, tmp_path, monkeypatch):
    by_path = steadyfit.run(digits(data={"dataset": save(blobs())}))
    monkeypatch.setenv("STEADYFIT_DATA_DIR", str(tmp_path))
    assert steadyfit.run(digits(data={"dataset": "mine"})).curves == by_path.curves


def test_a_pool_so_small_that_a_replica_has_no_row_still_gives_numbers():
    result = steadyfit.run(digits(data={"dataset": "digits", "pool_size": 1}))
    assert 0 <= result.summary.train_loss < math.log(10)


@pytest.mark.parametrize("measure_every", [1, 1000])
def test_overflow_ends_as_diverged_with_the_curve_so_far(measure_every):
    training = {"learning_rate": 100, "weight_decay": 10, "measure_every": measure_every}
    with pytest.raises(steadyfit.DivergedError, match=r"epoch 1\d.*learning_rate.*weight_decay") as failure:
        steadyfit.run(digits(training=training))
    epochs = [point.epoch for point in failure.value.curves]
    assert epochs == [0] if measure_every > 1 else epochs[:10] == list(range(10))


@pytest.mark.parametrize("option", ["learning_rate", "weight_decay"])
def test_a_setting_beyond_float32_diverges_and_does_not_crash(option):
    with pytest.raises(steadyfit.DivergedError):
        steadyfit.run(digits(training={option: 1e300}))


@pytest.mark.parametrize("clipping", [{"kind": "sample"}, {"kind": "group", "group_size": 5}])
def test_a_norm_that_overflows_is_not_taken_for_a_clipped_gradient(save, clipping):
    arrays = blobs()
    path = save(arrays | {"x_train": arrays["x_train"] * np.float32(1e25)})
    with pytest.raises(steadyfit.DivergedError, match="scale the features"):
        steadyfit.run(digits(data={"dataset": path}, training={"clipping": clipping | {"max_norm": 1}}))


def test_progress_counts_each_stage_to_its_end():
    seen = []
    steadyfit.run(digits(), on_progress=seen.append)
    expected = [("training", epoch, 4) for epoch in range(5)] + [("privatizing", 1, 1)]
    assert [(progress.stage, progress.done, progress.total) for progress in seen] == expected
