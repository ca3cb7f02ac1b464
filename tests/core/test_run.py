"""`steadyfit.run`, from spec to results."""

import math

import numpy as np
import pytest
import torch

import steadyfit
from tests.support.data import blobs, digits, npz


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
