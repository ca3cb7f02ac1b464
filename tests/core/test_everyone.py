"""The `everyone` guarantee from a spec to a released file, with `auto` and with DP-SGD."""

import numpy as np
import pytest
from sklearn.metrics import r2_score, roc_auc_score

import steadyfit
from steadyfit import SpecError
from steadyfit.audits.audit import audit
from steadyfit.audits.report import AuditSettings
from steadyfit.base.randomness import SeededRandomness
from steadyfit.guarantees.catalog import guarantee_of
from steadyfit.mechanisms.catalog import calibrate
from steadyfit.mechanisms.privatize import privatize
from steadyfit.releases import release
from steadyfit.releases.file import read_release
from steadyfit.spec.files import parse_spec
from steadyfit.spec.privacy import Privacy, PrivacyRange
from steadyfit.spec.resolve import resolve
from steadyfit.stability.ensemble import Ensemble
from steadyfit.stability.replicas import TrainedReplicas
from tests.support.mechanisms import release_of
from tests.support.runs import Run, tiny
from tests.support.tables import as_csv, patients, read

AUTO = {"model": {"kind": "auto"}, "replicas": {"count": 2}}
CLIPPED = {"clipping": {"kind": "sample", "max_norm": 1}}
LINEAR = {"replicas": {"count": 2}, "training": {"epochs": 10, "learning_rate": 0.5, **CLIPPED}, "privacy": []}
BATCHES = LINEAR | {"training": {"epochs": 2, "batch_size": 200, "learning_rate": 0.3, **CLIPPED}}
ONE = Privacy(epsilon=1, draws=2)


@pytest.fixture(autouse=True)
def _repeatable_releases(monkeypatch):
    monkeypatch.setattr(release, "SecretRandomness", lambda: SeededRandomness(0, "release"))


@pytest.fixture
def table_run(tmp_path):
    def make(frame, recipe, data=None, **reading):
        frame.to_csv(tmp_path / "table.csv", index=False)
        return Run({"data": {"dataset": tmp_path / "table.csv", "read": reading, **(data or {})}, **recipe})

    return make


@pytest.fixture
def released(tmp_path):
    def make(run, entry=ONE):
        (tmp_path / "model.safetensors").write_bytes(release_of(run, entry)[0])
        return steadyfit.load_release(tmp_path / "model.safetensors")

    return make


def costs(rows, seed=0):
    frame = patients(rows, seed).drop(columns="outcome")
    return frame.assign(cost=frame.income / 10 + 3000 * (frame.town == "Genève"))


def features(rows, width, seed=0):
    """Rows near a plane, and a number that is linear in it."""
    rng = np.random.default_rng(seed)
    hidden = rng.normal(size=(rows, 2))
    x = hidden @ np.random.default_rng(1).normal(size=(2, width)) + 3 + rng.normal(size=(rows, width)) / 10
    return x.astype(np.float32), hidden[:, 0]


@pytest.mark.parametrize("recipe", [AUTO, LINEAR, BATCHES], ids=["auto", "full batch", "sampled batches"])
def test_a_table_gives_a_release_that_predicts_as_its_privatization_estimated(recipe, table_run, released):
    run, new = table_run(patients(3000), recipe, label="outcome"), patients(2000, seed=1)
    privatization, model = privatize(run.ensemble, ONE), released(run)
    auc = roc_auc_score(new.outcome == model.labels[1], model.predict_proba(new)[:, 1])
    assert auc > 0.95
    assert privatization.metrics["auc"] == pytest.approx(auc, abs=0.03)
    certificate = model.certificate
    assert (certificate.standing, certificate.delta, privatization.epsilon) == ("proved", 1e-5, 1)
    assert (0.99 if recipe is BATCHES else 1) <= certificate.epsilon <= 1
    assert certificate.membership_bound == pytest.approx(privatization.membership_bound, abs=1e-3)
    assert certificate.pool_size != 3000
    assert abs(certificate.pool_size - 3000) < 200  # the test rows are trained on too


@pytest.mark.parametrize("recipe", [AUTO, LINEAR], ids=["auto", "dp-sgd"])
def test_a_regression_is_released_with_a_private_scale(recipe, table_run, released, tmp_path):
    recipe = recipe if recipe is AUTO else recipe | {"training": {"epochs": 30, **CLIPPED}}
    run, new = table_run(costs(4000), recipe, label="cost", task="regression"), costs(500, seed=1)
    assert privatize(run.ensemble, ONE).metrics["r2"] > 0.8
    assert r2_score(new.cost, released(run).predict(new)) > 0.8
    manifest, _ = read_release(tmp_path / "model.safetensors")
    assert manifest.target.mean == round(manifest.target.mean) != run.data.source.dataset.info.target.mean
    assert (manifest.format, manifest.encoding, manifest.private_encoding.label.mean) == (3, None, None)


@pytest.mark.parametrize("width", [5, 120], ids=["a table", "features"])
@pytest.mark.parametrize("task", ["classification", "regression"])
def test_the_released_file_of_arrays_is_the_model_that_was_sampled(width, task, released, tmp_path):
    x, number = features(3000, width)
    np.savez(tmp_path / "rows.npz", x=x, y=number if task == "regression" else np.digitize(number, [-0.5, 0.5]))
    run = Run({"data": {"dataset": tmp_path / "rows.npz", "read": {"task": task}}, **AUTO})
    mechanism, randomness = calibrate(run.ensemble, ONE), SeededRandomness(0, "release")
    [fit] = mechanism.sample(mechanism.release_rows(randomness), randomness)
    [predicted], model = mechanism.test_predictions(fit, 1), released(run)
    rows = run.data.source.test.x
    if task == "regression":
        np.testing.assert_allclose(model.predict(rows), predicted.values, atol=1e-3)
    else:
        np.testing.assert_allclose(model.predict_proba(rows), predicted.probabilities, atol=1e-4)
    assert mechanism.scores(fit).metric_fields["metrics"]["r2" if task == "regression" else "accuracy"] > 0.6


@pytest.mark.slow
def test_auto_takes_images_and_its_models_can_be_audited(released):
    run = Run({"data": {"dataset": "digits"}, **AUTO, "replicas": {"count": 8}})
    test = run.data.source.test
    assert np.mean(np.array(released(run, Privacy(epsilon=4)).predict(test.x), dtype=int) == test.y) > 0.85
    findings = audit(run.ensemble, Privacy(epsilon=1), AuditSettings(targets=8))
    assert findings.membership_bound == pytest.approx(0.5533, abs=1e-4)
    assert findings.with_noise.accuracy.low < findings.membership_bound


@pytest.mark.slow
def test_a_network_is_released_by_dp_sgd(released):
    training = {"epochs": 1, "batch_size": 700, **CLIPPED}
    run = Run(tiny("cnn", {"public_size": 0, "pool_size": None, "augment": ["flip"]}, training))
    model = released(run)
    assert model.predict_proba(run.data.test.x).shape == (40, 10)
    assert 0.99 <= model.certificate.epsilon <= 1
    assert not np.array_equal(model.model.module.head.weight.detach(), run.replicas.start["head.weight"])


def test_replicas_of_auto_take_its_steps_without_noise_and_keep_their_encoding(table_run, tmp_path):
    run = table_run(
        patients(3000), AUTO | {"replicas": {"count": 2, "sampling": {"kind": "identical"}}}, label="outcome"
    )
    assert [point.epoch for point in run.curve] == list(range(31))
    assert run.curve[0].train_loss == pytest.approx(np.log(2))
    assert (run.curve[-1].deviation, run.curve[-1].accuracy > 0.9) == (0, True)
    (tmp_path / "replicas").write_bytes(run.replicas.to_bytes())
    other_seed = run.spec.model_copy(update={"seed": 5})
    restored = Ensemble.restore(other_seed, run.data.source, TrainedReplicas.load(tmp_path / "replicas"))
    assert restored.clean_scores.accuracy_fields["accuracy"] == run.curve[-1].accuracy


@pytest.mark.parametrize("recipe", [AUTO, BATCHES], ids=["auto", "dp-sgd"])
def test_with_a_person_column_the_count_is_of_persons(recipe, table_run, released):
    frame = patients(4000).assign(patient=np.arange(4000) // 2)
    certificate = released(table_run(frame, recipe, label="outcome", person="patient")).certificate
    assert (certificate.unit, abs(certificate.pool_size - 2000) < 200) == ("person", True)
    assert "knows every other person" in certificate.guarantee


def test_the_certificate_fits_on_half_a_page_and_links_no_two_releases(table_run, released):
    run = table_run(patients(600), AUTO, label="outcome")
    first, second = released(run).certificate, released(run).certificate
    assert len({first.data_id, second.data_id, "data"}) == 3
    assert first.guarantee.count(". ") == 0
    assert "at most 55.30% of the time" in first.guarantee
    assert len(first.not_protected) <= 5
    assert len(" ".join([first.guarantee, *first.public, *first.not_protected]).split()) < 200
    assert "numbers: 'income', 'dose', 'weight'; categories: 'town'" in first.public[0]
    assert first.public[1] == "The classes: 'Geheilt', 'rückfällig'."


def test_the_lab_is_warned_of_a_rare_class_and_of_too_few_rows(table_run):
    frame = patients(200)
    frame.loc[:3, "outcome"] = "Lepra"
    rare, few = privatize(table_run(frame, AUTO, label="outcome").ensemble, ONE).warnings[:2]
    assert "Fewer than 10 rows have the class 'Lepra'" in rare
    assert "too few rows for ε = 1" in few


@pytest.mark.parametrize("size", ["pool_size", "public_size"])
def test_rows_that_are_picked_by_their_places_bar_a_release(size):
    spec = parse_spec({"data": {"dataset": "digits", size: 100}, **AUTO})
    assert f"data.{size} picks rows" in guarantee_of(ONE, spec).why_not_released
    assert guarantee_of(ONE, parse_spec({"data": {"dataset": "digits", "validation_size": 9}})).why_not_released is None


def refusal(fields, dataset=None):
    spec = parse_spec({"privacy": [{"epsilon": 1}], **fields, "data": {"dataset": "digits", **fields.get("data", {})}})
    with pytest.raises(SpecError) as error:
        resolve(spec, lambda name: dataset or steadyfit.data.catalog.BUILTIN[name])
    return str(error.value)


@pytest.mark.parametrize(
    ("fields", "remedy"),
    [
        ({}, "Set training.clipping to {kind: sample"),
        ({"training": {"clipping": {"kind": "batch", "max_norm": 1}}}, "Set training.clipping to {kind: sample"),
        ({"model": {"kind": "least_squares"}}, "Use `auto`, or `linear`"),
        ({"model": {"kind": "cnn", "norm": "batch"}}, "Set model.norm to `group`"),
        ({"data": {"public_size": 50, "transforms": [{"kind": "standardize"}]}, **AUTO}, "with a public_file"),
        ({"training": {"restarts": {"every": 1, "noise": {"epsilon": 1}}}, "privacy": []}, "Remove `restarts`"),
        ({"privacy": [{"epsilon": 1, "shape": "diagonal"}], **AUTO}, "Remove `shape`"),
        ({"privacy": [{"protects": "record"}], **AUTO}, "`auto` takes only `everyone`"),
        ({"training": {"epochs": 7}, **AUTO}, "training.epochs: `auto` has nothing to set"),
        ({"data": {"augment": ["flip"]}, **AUTO}, "data.augment: `auto` has nothing to set"),
    ],
)
def test_what_the_proof_cannot_cover_is_refused_with_the_remedy(fields, remedy):
    assert remedy in refusal(fields)


def test_a_table_that_was_stored_encoded_must_be_uploaded_again():
    stored = read(as_csv(patients()), label="outcome").info.model_copy(update={"table_schema": None})
    for recipe in (AUTO, {"training": CLIPPED}):
        assert "Upload it again" in refusal(recipe, stored)


def test_too_few_rows_for_a_targets_scale_ask_for_its_range(table_run):
    assert '{"range": [0, 500]}' in refusal(AUTO, read(as_csv(costs(300)), label="cost", task="regression").info)
    run = table_run(costs(300), AUTO, label="cost", task="regression", columns={"cost": {"range": [0, 12_000]}})
    assert (run.data.plan.target.mean, run.data.plan.target.std) == (6000, 3000)


def test_a_cost_that_is_mostly_zero_gets_the_scale_of_the_others(table_run):
    frame = costs(12_000)
    frame["cost"] = np.where(frame.income > 78_000, 5000 + frame.weight, 0)
    target = table_run(frame, AUTO, label="cost", task="regression").data.plan.target
    assert (target.mean, 5040 <= target.std <= 5120) == (0, True)


def test_a_resolved_auto_spec_resolves_to_itself():
    lookup = steadyfit.data.catalog.BUILTIN.get
    spec = resolve(parse_spec({"data": {"dataset": "digits"}, "model": {"kind": "auto"}}), lookup)
    assert spec.model_dump()["privacy"] == (
        {"protects": "everyone", "shape": "isotropic", "draws": 5, "delta": 1e-5, "epsilon": 1},
    )
    assert resolve(parse_spec(spec.model_dump()), lookup) == spec


def test_a_budget_stands_for_the_epsilon_with_the_same_bound():
    assert Privacy(protects="everyone", budget=1 / 128).target == pytest.approx((1.19, 1e-5), rel=3e-3)
    assert [entry.epsilon for entry in PrivacyRange(epsilons=[2, 1]).entries()] == [1, 2]


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"epsilon": 0}, "epsilon: Give an epsilon from"),
        ({"epsilon": 1e9}, "epsilon: Give an epsilon from"),
        ({"epsilon": 1, "delta": 0.01}, "delta: Give a delta from"),
        ({"epsilon": 1, "budget": 0.1}, "Give one or the other"),
        ({"protects": "everyone", "budget": 1}, "Give an epsilon"),
        ({"protects": "everyone", "epsilon": None}, "needs a number"),
        ({"protects": "record", "epsilon": 1}, "Only `everyone` has this"),
        ({"budget": None}, "Only `everyone` can do without"),
    ],
)
def test_a_bad_entry_is_refused(entry, message):
    with pytest.raises(SpecError, match=message):
        parse_spec({"data": {"dataset": "digits"}, "privacy": [entry]})
