import dataclasses
import math

import numpy as np
import pytest
from scipy import stats

from steadyfit.audits import replica_game
from steadyfit.audits.audit import audit
from steadyfit.audits.lira import Lira
from steadyfit.audits.rates import estimate, rate_attack
from steadyfit.audits.report import AuditSettings
from steadyfit.base.bounds import guess_bound
from steadyfit.base.randomness import SeededRandomness
from steadyfit.mechanisms.catalog import MECHANISMS, calibrate
from steadyfit.spec.privacy import Privacy
from tests.support.data import blobs, npz
from tests.support.mechanisms import BareEnsemble
from tests.support.runs import Run, tiny

SETTINGS = AuditSettings()


def saved(folder, arrays):
    (folder / "data.npz").write_bytes(npz(arrays))
    return {"dataset": folder / "data.npz"}


@pytest.fixture(scope="module")
def overfitted(tmp_path_factory):
    """As many features as rows, and labels that only memory can get right."""
    arrays = blobs(rows=300, features=300) | {"y_train": np.random.default_rng(1).integers(0, 3, 300)}
    return Run(
        {"data": saved(tmp_path_factory.mktemp("data"), arrays), "training": {"epochs": 30, "learning_rate": 0.02}}
    )


@pytest.mark.slow
def test_record_noise_keeps_the_attack_under_its_bound_where_a_clean_model_leaks(overfitted):
    found = audit(overfitted.ensemble, Privacy(protects="record"), AuditSettings(targets=100))
    assert found.without_noise.accuracy.low > 0.75
    assert found.without_noise.tpr_at_1_percent.low > 0.1
    assert 0.5 < found.with_noise.accuracy.value < found.with_noise.accuracy.high < found.membership_bound
    assert (found.outcome, found.uncovered_share, found.replica_game) == ("within_bound", 0, None)
    assert "stays under the bound of 56.25%" in found.verdict
    assert found.with_noise.tpr_at_01_percent is None


@pytest.mark.slow
def test_eigen_noise_hides_the_index_but_not_a_fresh_models_records(overfitted):
    found = audit(overfitted.ensemble, Privacy(protects="replica"), SETTINGS)
    assert found.with_noise.accuracy.low > 0.7
    assert found.uncovered_share > 0.8
    assert found.replica_game.success.low < found.replica_game.bound < 0.1
    assert found.outcome == "bound_exceeded"
    assert "does not protect the records of a fresh model" in found.verdict


@pytest.mark.slow
def test_noise_too_faint_to_matter_gets_no_credit_and_no_pass():
    run = Run(tiny("linear", {"pool_size": 60}, {"epochs": 50, "learning_rate": 0.1}, replicas={"count": 16}))
    found = audit(run.ensemble, Privacy(protects="replica", budget=1e30), SETTINGS)
    assert found.with_noise.accuracy.value == pytest.approx(found.without_noise.accuracy.value, abs=0.005)
    assert (found.outcome, "membership leaks" in found.verdict) == ("no_bound", True)


@pytest.mark.parametrize(("protects", "words"), [("record", "refutes the bound"), ("replica", "which refutes a bound")])
@pytest.mark.slow
def test_noise_that_is_too_weak_is_found_out(overfitted, protects, words, monkeypatch):
    sound = MECHANISMS[protects].noise_for

    def weakened(replicas, entry):
        return dataclasses.replace(sound(replicas, entry), variances=sound(replicas, entry).variances / 100)

    monkeypatch.setattr(MECHANISMS[protects], "noise_for", staticmethod(weakened))
    found = audit(overfitted.ensemble, Privacy(protects=protects, shape="isotropic"), SETTINGS)
    assert found.outcome == "bound_exceeded"
    assert words in found.verdict


@pytest.mark.slow
def test_a_planted_outlier_is_named_by_its_row_in_the_users_file(tmp_path):
    arrays = blobs(rows=500, features=20)
    x, y = arrays["x_train"], arrays["y_train"]
    x[:, -1], x[123, -1] = 0, 30
    y[123] = (y[123] + 1) % 3
    run = Run({"data": saved(tmp_path, {"x": x, "y": y}) | {"public_size": 20}, "training": {"weight_decay": 0.01}})
    assert 123 in run.data.dataset.source_rows[run.data.pool_rows]
    found = audit(run.ensemble, Privacy(budget=0.05), AuditSettings(targets=64))
    assert (found.exposed_rows[0], len(found.exposed_rows)) == (123, 4)
    assert found.with_noise.exposed_accuracy.low > found.with_noise.accuracy.high


def test_under_random_sampling_members_and_others_weigh_the_same_and_there_is_no_bound(overfitted):
    replicas = {"count": 16, "sampling": {"kind": "random", "size": 60}}
    run = Run(overfitted.spec.model_dump() | {"replicas": replicas, "privacy": []})
    found = audit(run.ensemble, Privacy(protects="subset"), SETTINGS)
    assert found.without_noise.accuracy.low > 0.7
    assert found.with_noise.accuracy.low < 0.5 < found.with_noise.accuracy.high
    assert (found.outcome, found.membership_bound) == ("no_bound", None)


@pytest.mark.parametrize(
    "model", [{"kind": "cnn", "norm": "batch"}, {"kind": "tree", "levels": 2}], ids=lambda m: m["kind"]
)
@pytest.mark.slow
def test_a_network_that_fits_its_rows_is_found_to_leak(model, monkeypatch):
    monkeypatch.setattr(replica_game, "_GAMES", 8)
    training = {"epochs": 3, "batch_size": 6, "learning_rate": 0.01}
    run = Run(tiny(model, {"pool_size": 24, "test_size": 2}, training, replicas={"count": 4}))
    found = audit(
        run.ensemble, Privacy(protects="replica"), AuditSettings(targets=4, canaries=2 * (model["kind"] == "cnn"))
    )
    assert found.without_noise.auc.value > 0.6
    assert ("influence" in found.attacks) == (model["kind"] == "cnn")


def test_the_attack_reaches_the_best_possible_on_gaussian_margins():
    rng = np.random.default_rng(0)
    centres, gaps = rng.normal(size=4000) * 9, 1.5

    def models(members):
        return centres + gaps * members + rng.normal(size=members.shape)

    shadows, targets = rng.permuted(np.tile(np.arange(400)[:, None] < 200, 4000), axis=0), rng.random((16, 4000)) < 0.5
    margins = models(shadows)
    found = rate_attack(Lira.fit(margins, margins, shadows).log_ratios(models(targets)), targets, np.arange(40))
    best = {
        "accuracy": stats.norm.cdf(gaps / 2),
        "auc": stats.norm.cdf(gaps / math.sqrt(2)),
        "tpr_at_1_percent": stats.norm.cdf(gaps + stats.norm.ppf(0.01)),
        "tpr_at_01_percent": stats.norm.cdf(gaps + stats.norm.ppf(0.001)),
    }
    assert {name: getattr(found, name).value for name in best} == pytest.approx(best, abs=0.015)


def test_intervals_cover_the_truth_when_a_targets_guesses_go_together_and_never_shrink_to_a_point():
    rng = np.random.default_rng(0)
    found = [estimate(rng.binomial(1000, rng.normal(0.6, 0.05, 8)) / 1000, 8000) for _ in range(1000)]
    assert 0.93 < np.mean([each.low <= 0.6 <= each.high for each in found]) < 0.98
    assert estimate(np.ones(4), 4).low == pytest.approx(stats.binomtest(4, 4).proportion_ci(method="wilson").low)


@pytest.mark.parametrize("shape", ["eigen", "diagonal", "isotropic"])
def test_between_two_replicas_the_game_is_won_as_often_as_theory_says(shape):
    theta = np.random.default_rng(0).normal(size=(2, 30))
    mechanism = calibrate(BareEnsemble(theta), Privacy(protects="replica", shape=shape, budget=0.2))
    played = replica_game.play_replica_game(mechanism, 0.2, SeededRandomness(1, "game"))
    assert played.success.low < stats.norm.cdf(math.sqrt(2 * 0.2)) < played.success.high < played.bound


@pytest.mark.parametrize("choices", [2, 3, 64])
def test_the_bound_on_a_guess_uses_up_the_budget(choices):
    p = guess_bound(0.3, choices)
    assert stats.entropy([p, 1 - p], [1 / choices, 1 - 1 / choices]) == pytest.approx(0.3)
