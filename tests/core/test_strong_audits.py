"""The influence attack, canaries, the bound on ε, and whether an audit catches a mechanism that is broken."""

import re
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
import torch

from steadyfit import DivergedError
from steadyfit.audits import influence, planted
from steadyfit.audits.audit import audit
from steadyfit.audits.canaries import make_canaries, planted_learner
from steadyfit.audits.epsilon_bound import epsilon_lower_bound
from steadyfit.audits.last_layer import LastLayer
from steadyfit.audits.report import AuditSettings, Estimate
from steadyfit.audits.verdict import judge
from steadyfit.base.steps import Steps
from steadyfit.guarantees.catalog import guarantee_of
from steadyfit.spec.privacy import Privacy
from steadyfit.training.linear import from_vectors
from tests.support import broken
from tests.support.runs import Run, tiny
from tests.support.tables import patients

AUTO = {"model": {"kind": "auto"}, "replicas": {"count": 8}}
DP_SGD = {"replicas": {"count": 8}, "training": {"epochs": 10, "clipping": {"kind": "sample", "max_norm": 1}}}
DIGITS = {"dataset": "digits", "pool_size": 600}
FEW = AuditSettings(targets=4, canaries=6)


@pytest.fixture(scope="module")
def digits():
    return Run({"data": DIGITS | {"pool_size": 400}, "training": {"measure_every": 50}})


def ward(folder, label="outcome", rows=600, **reading):
    patients(rows).assign(patient=np.arange(rows) // 2).to_csv(folder / "ward.csv", index=False)
    columns = {} if "person" in reading else {"patient": "ignored"}
    return {"dataset": folder / "ward.csv", "read": {"label": label, "columns": columns, **reading}}


def sentences(verdict):
    return len(re.findall(r"\.(?: [A-Z]|$)", verdict))


@pytest.mark.slow
def test_influence_beats_lira_and_canaries_pass_a_bound_that_holds_on_average(digits):
    found = audit(digits.ensemble, Privacy(), AuditSettings(targets=64))
    lira, by_influence = found.attacks["lira"].without_noise, found.attacks["influence"].without_noise
    assert by_influence.auc.low > max(lira.auc.high + 0.1, 0.85)
    assert found.without_noise.auc == by_influence.auc
    assert found.with_noise.accuracy.high < found.membership_bound < found.canary.accuracy.low
    assert (found.outcome, found.epsilon_lower_bound, sentences(found.verdict)) == ("within_bound", None, 3)
    assert f"40 canaries, which were planted to stand out, {found.canary.accuracy.value:.1%}" in found.verdict
    assert "use `everyone`" in found.verdict
    allowed = {point.fpr: point.tpr for point in found.allowed_roc}
    assert all(point.tpr <= allowed[point.fpr] for point in found.with_noise.roc)
    assert any(point.tpr > allowed[point.fpr] for point in found.without_noise.roc)
    assert found.pool_test.noise_norm != found.pool_test.noise_norm_with_outlier


@pytest.mark.slow
def test_the_linearized_influences_also_beat_lira(digits, monkeypatch):
    monkeypatch.setattr(influence, "_MOST_RECORDS", 0)
    found = audit(digits.ensemble, Privacy(protects="subset"), AuditSettings(canaries=0))
    assert found.attacks["influence"].without_noise.auc.low > found.attacks["lira"].without_noise.auc.high
    assert found.canary is found.pool_test is None


def test_a_linear_models_outputs_give_back_its_own_weights(digits):
    layer, theta = LastLayer.of(digits.ensemble), torch.from_numpy(digits.theta[:3])
    own = layer.rotated(from_vectors(theta, 10).double().numpy())
    np.testing.assert_allclose(layer.weights(digits.ensemble.scorer.pool_outputs(theta)), own, atol=1e-3)


@pytest.mark.parametrize(
    ("damage", "recipe", "is_table"),
    [
        (broken.quarter_of_the_noise, AUTO, False),
        (broken.no_clipping, DP_SGD, False),
        (broken.no_threshold, AUTO, True),
    ],
    ids=["a quarter of the noise", "no clipping", "no threshold"],
)
@pytest.mark.slow
def test_a_broken_mechanism_is_caught_and_the_sound_one_is_not(damage, recipe, is_table, tmp_path, monkeypatch):
    ensemble = Run({"data": ward(tmp_path) if is_table else DIGITS, **recipe}).ensemble
    sound = audit(ensemble, Privacy(epsilon=1), AuditSettings())
    assert sound.outcome in ("within_bound", "no_signal")
    assert sound.epsilon_lower_bound < 1
    assert "where 1 is promised" in sound.verdict
    damage(monkeypatch)
    found = audit(ensemble, Privacy(epsilon=1), AuditSettings())
    assert (found.outcome, found.canary.accuracy.low > found.membership_bound) == ("bound_exceeded", True)
    assert ("do not release this model" in found.verdict, sentences(found.verdict)) == (True, 3)
    if is_table:
        assert (found.canary.attack, found.canary.accuracy.value) == ("categories", 1)
        assert found.epsilon_lower_bound > 3


@pytest.mark.slow
def test_at_a_large_epsilon_the_canaries_are_found_within_the_bound():
    found = audit(Run({"data": DIGITS, **AUTO}).ensemble, Privacy(epsilon=16), AuditSettings())
    assert (found.outcome, found.canary.accuracy.low > 0.65, found.epsilon_lower_bound > 0) == (
        "within_bound",
        True,
        True,
    )


@pytest.mark.parametrize("recipe", [AUTO, DP_SGD, {"replicas": {"count": 8}}], ids=["auto", "dp-sgd", "record"])
@pytest.mark.parametrize("reading", [{"label": "income", "task": "regression"}, {"person": "patient"}], ids=str)
@pytest.mark.slow
def test_canaries_join_a_copy_of_the_pool_as_records_of_their_own(recipe, reading, tmp_path):
    entry = Privacy(epsilon=8) if "training" in recipe or "model" in recipe else Privacy()
    run = Run({"data": ward(tmp_path, **reading) | {"validation_size": 20}, **recipe, "privacy": [entry.model_dump()]})
    data, before = run.ensemble.data, run.ensemble.data.pool.x.copy()
    longer = planted_learner(run.ensemble, make_canaries(run.ensemble, 6)).data
    assert (longer.pool_size, len(longer.pool)) == (data.pool_size + 6, len(before) + 6)
    np.testing.assert_allclose(longer.pool.x[:-6], before, atol=1e-5)
    np.testing.assert_array_equal(longer.validation.x, data.validation.x)
    assert audit(run.ensemble, entry, FEW).canary.count == 6
    assert (len(data.dataset.train), data.pool.x.tobytes()) == (data.dataset.info.train_rows, before.tobytes())


@pytest.mark.slow
def test_one_mistyped_cell_does_not_make_the_canaries_diverge(tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"dose": rng.normal(50, 10, 400), "arm": rng.choice(["a", "b"], 400), "y": rng.random(400)})
    frame.assign(dose=frame.dose.mask(frame.index == 7, 9999)).to_csv(tmp_path / "trial.csv", index=False)
    run = Run({"data": {"dataset": tmp_path / "trial.csv", "read": {"label": "y", "task": "regression"}}})
    assert audit(run.ensemble, Privacy(), AuditSettings()).canary.count == 40


def test_if_training_diverges_with_canaries_the_rest_stands_and_the_verdict_says_so(monkeypatch):
    run = Run(tiny("linear", replicas={"count": 8}))
    monkeypatch.setattr(planted, "_trained", Mock(side_effect=DivergedError("overflowed")))
    found = audit(run.ensemble, Privacy(protects="subset"), FEW)
    assert (found.canary, "canaries could not be tested" in found.verdict, len(found.attacks)) == (None, True, 2)


@pytest.mark.slow
def test_under_everyone_the_most_exposed_records_can_refute_the_bound(digits):
    found = audit(digits.ensemble, Privacy(protects="subset"), AuditSettings(canaries=0))
    exposed = found.with_noise.model_copy(update={"exposed_accuracy": Estimate(value=0.9, low=0.8, high=0.95)})
    evidence = found.model_copy(update={"with_noise": exposed})
    outcomes = [judge(guarantee_of(entry, digits.spec), evidence) for entry in (Privacy(), Privacy(epsilon=1))]
    assert outcomes == ["within_bound", "bound_exceeded"]


def test_canaries_go_through_the_transforms_that_are_meant_to_tame_them():
    run = Run(tiny("linear", {"transforms": [{"kind": "unit_norm", "scale": 3}]}))
    pool = planted_learner(run.ensemble, make_canaries(run.ensemble, 5)).data.pool
    np.testing.assert_allclose(np.linalg.norm(pool.x, axis=1), 3, rtol=1e-5)


@pytest.mark.slow
def test_an_audit_goes_on_from_its_finished_steps_to_the_same_findings():
    ensemble, saved = Run({"data": DIGITS | {"pool_size": 100}, **AUTO}).ensemble, []
    whole = Steps(on_step=lambda steps: saved.append(steps.to_bytes()))
    found, later = audit(ensemble, Privacy(epsilon=1), FEW, whole), []
    assert whole.done == whole.total == len(saved)
    rest = Steps(safetensors.numpy.load(saved[-3]), lambda steps: later.append(steps.done))
    assert (audit(ensemble, Privacy(epsilon=1), FEW, rest), later) == (found, [whole.total - 1, whole.total])


def test_the_bound_on_epsilon_nears_that_of_randomized_response_from_below():
    def bound(seed, targets):
        rng = np.random.default_rng(seed)
        members = rng.random((targets, 200)) < 0.5
        return epsilon_lower_bound((members ^ (rng.random(members.shape) < 1 / (1 + np.e))) - 0.5, members, 0, 1)

    assert 0.95 < bound(0, 1000) < 1
    assert np.mean([bound(seed, 16) > 1 for seed in range(60)]) < 0.05


def test_guesses_that_all_go_together_show_no_more_than_their_few_targets_do():
    members = np.random.default_rng(0).random((8, 1000)) < 0.5
    is_right = np.array([True] * 7 + [False])[:, None]
    assert epsilon_lower_bound((members == is_right) - 0.5, members, 0, 1) == 0


def test_the_allowed_roc_curve_is_that_of_the_bound(digits):
    for entry in (Privacy(budget=0.1), Privacy(epsilon=2)):
        guarantee = guarantee_of(entry, digits.spec)
        bound = guarantee.membership_bound
        assert guarantee.most_found(1 - bound) == pytest.approx(bound, abs=2e-5)
        assert max(guarantee.most_found(fpr) - fpr for fpr in np.linspace(0.001, 1, 50)) < 2 * bound - 1 + 2e-5
    assert guarantee_of(Privacy(protects="replica"), digits.spec).most_found(0.1) is None
