"""The pairs of columns that `auto` adds to a large table's model."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import r2_score

import steadyfit
from steadyfit import PrivateClassifier, PrivateRegressor
from steadyfit.base.randomness import SeededRandomness
from steadyfit.data.raw import RawColumns
from steadyfit.dp.encoding import encode
from steadyfit.estimators import base
from steadyfit.releases.file import read_release
from steadyfit.spec.columns import Feature
from steadyfit.spec.schema import Bins, EncodedColumn, EncodedPair, PrivateEncoding


@pytest.fixture
def saved(tmp_path, monkeypatch):
    """Fits an estimator with repeatable noise, and returns it with its release and the names of its pairs."""
    monkeypatch.setattr(base, "SecretRandomness", lambda: SeededRandomness(0, "release"))

    def fit(estimator, x, y):
        estimator.fit(x, y).save(path := tmp_path / "model.safetensors")
        encoding = read_release(path)[0].private_encoding
        names = [{encoding.columns[bins.column].name for bins in (pair.first, pair.second)} for pair in encoding.pairs]
        return estimator, steadyfit.load_release(path), names

    return fit


def trial(rows, seed=0):
    """A drug whose dose helps in one arm and harms in the other, so that neither column tells anything alone."""
    rng = np.random.default_rng(seed)
    x = pd.DataFrame({"age": rng.normal(50, 9, rows), "arm": rng.choice(["a", "b"], rows), "dose": rng.random(rows)})
    effect = np.where(x.arm == "a", 1, -1) * (x.dose - 0.5)
    return x.assign(dose=x.dose.mask(rng.random(rows) < 0.02)), effect


@pytest.mark.parametrize(("edges", "least"), [([0], 0.9), ([-0.2, 0.2], 0.75)], ids=["two classes", "three"])
def test_a_classifier_finds_two_columns_that_tell_only_together(edges, least, saved):
    (x, effect), (new, new_effect) = trial(8000), trial(1000, seed=1)
    estimator, model, names = saved(PrivateClassifier(1), x, np.digitize(effect, edges))
    assert names[0] == {"arm", "dose"}
    assert estimator.score(new, np.digitize(new_effect, edges)) > least
    new.loc[:5, "arm"] = ["c", None, "a", "B", "", "b"]
    np.testing.assert_allclose(model.predict_proba(new), estimator.predict_proba(new), atol=1e-5)
    assert model.certificate.epsilon == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize("rows", [8000, 90_000], ids=["on all rows", "on a sample"])
def test_so_does_a_regressor(rows, saved):
    (x, effect), (new, new_effect) = trial(rows), trial(1000, seed=1)
    _, model, names = saved(PrivateRegressor(1), x, 100 + 40 * effect)
    assert names[0] == {"arm", "dose"}
    assert r2_score(100 + 40 * new_effect, model.predict(new)) > 0.8


def test_pairs_that_find_nothing_change_little(saved):
    x, _ = trial(8000)
    estimator, _, names = saved(PrivateClassifier(1), x, np.random.default_rng(1).random(8000) < 0.3)
    assert names
    assert estimator.predict_proba(x)[:, 1].std() < 0.05  # the single columns alone give 0.02


@pytest.mark.parametrize(("rows", "columns"), [(4000, ["arm", "dose"]), (8000, ["dose"])], ids=["rows", "columns"])
def test_with_too_few_the_whole_budget_goes_to_the_single_columns(rows, columns, saved):
    x, effect = trial(rows)
    _, model, names = saved(PrivateClassifier(1), x[columns], effect > 0)
    assert (names, model.certificate.epsilon) == ([], pytest.approx(1, abs=1e-5))


def test_a_value_at_a_cut_is_in_the_bin_below_and_a_missing_or_unknown_one_in_the_last():
    columns = (
        EncodedColumn(name="dose", position=1, kind="number", knots=(1, 2, 3)),
        EncodedColumn(name="arm", position=2, kind="category", categories=("a", "b")),
    )
    points = np.add.outer(10 * np.arange(4), np.arange(3))[..., None].tolist()
    pair = EncodedPair(first=Bins(column=0, cuts=(1, 3)), second=Bins(column=1), points=points)
    label = Feature(name="y", position=3, kind="label")
    encoding = PrivateEncoding(columns=columns, pairs=(pair,), label=label, width=3, has_header=True)
    raw = RawColumns(np.array([[1, 0], [1.5, 1], [3, 2], [4, 3], [np.nan, 1]]), ((), ("a", "b", "c", "")))
    assert encode(raw, encoding)[:, -1].tolist() == [0, 11, 12, 22, 31]
