"""`PrivateClassifier` and `PrivateRegressor`."""

import pickle
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import safetensors.numpy
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import parametrize_with_checks

import steadyfit
from steadyfit import DataError, InputError, PrivateClassifier, PrivateRegressor
from steadyfit.base.randomness import SeededRandomness
from steadyfit.estimators import base
from steadyfit.mechanisms.catalog import calibrate
from steadyfit.releases import release
from steadyfit.releases.file import read_release
from steadyfit.spec.privacy import Privacy
from tests.support.mechanisms import release_of
from tests.support.runs import Run, tiny
from tests.support.tables import patients

FEW_ROWS = pytest.mark.filterwarnings("ignore:.*too few rows", "ignore:Fewer than 10 rows")
AUTO = {"model": {"kind": "auto"}, "replicas": {"count": 2}}


@pytest.fixture
def repeatable(monkeypatch):
    """Models that can be saved, and yet are the same each time."""
    for module in (base, release):
        monkeypatch.setattr(module, "SecretRandomness", lambda: SeededRandomness(0, "release"))


@pytest.fixture
def path(tmp_path, repeatable):
    return tmp_path / "model.safetensors"


def ward(rows=3000, seed=0):
    """A frame with a column of each sort, and its labels."""
    frame, rng = patients(rows, seed), np.random.default_rng(seed + 100)
    frame = frame.assign(
        patient_id=np.arange(rows),
        town=frame.town.astype("category"),
        weight=frame.weight.mask(rng.random(rows) < 0.1),
        smokes=pd.Series(rng.random(rows) < 0.3, dtype="boolean").mask(rng.random(rows) < 0.1),
        admitted=pd.Timestamp("2021-01-01", tz="Europe/Zurich") + pd.to_timedelta(rng.integers(0, 999, rows), "D"),
    )
    return frame.drop(columns="outcome"), frame.outcome


def numbers(width, rows=3000):
    rng = np.random.default_rng(0)
    hidden = rng.normal(size=(rows, 2))
    return hidden @ rng.normal(size=(2, width)) + 3 + rng.normal(size=(rows, width)) / 10, hidden[:, 0]


@FEW_ROWS
@parametrize_with_checks([PrivateClassifier(), PrivateRegressor()])
@pytest.mark.slow
def test_scikit_learns_checks(estimator, check, monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")  # or one check is skipped
    check(estimator)


def test_a_frame_is_learnt_saved_and_read_back_by_both_loaders(path):
    (x, y), (new, truth) = ward(), ward(500, seed=1)
    model = PrivateClassifier().fit(x, y)
    probabilities = model.predict_proba(new)
    assert roc_auc_score(truth == model.classes_[1], probabilities[:, 1]) > 0.95
    model.save(path)
    loaded, released = PrivateClassifier.load(path), steadyfit.load_release(path)
    np.testing.assert_array_equal(loaded.predict_proba(new), probabilities)
    np.testing.assert_allclose(released.predict_proba(new), probabilities, atol=1e-5)
    assert released.predict(new) == model.predict(new).tolist()
    assert loaded.certificate_ == released.certificate == model.certificate_
    assert (loaded.n_features_in_, model.feature_names_in_.tolist()) == (7, [*x.columns])
    loaded.save(path.with_name("again"))
    assert path.with_name("again").read_bytes() == path.read_bytes()


def test_the_certificate_states_what_was_spent_and_what_is_public():
    certificate = PrivateClassifier(np.float32(2), 1e-6, random_state=0).fit(*ward()).certificate_
    assert (certificate.protects, certificate.standing) == ("everyone", "proved")
    assert (certificate.epsilon, certificate.delta) == (2, 1e-6)
    assert 0 < abs(certificate.pool_size - 3000) < 100
    assert "numbers: 'income', 'dose'" in certificate.public[0]
    assert "dates: 'admitted'" in certificate.public[0]
    assert certificate.guarantee.startswith("This model is for tests")
    assert len(certificate.not_protected) <= 5


def test_a_date_is_a_trend_in_a_regression(path):
    x, _ = ward(4000)
    cost = 1000 + (x.admitted - x.admitted.min()).dt.days
    model = PrivateRegressor().fit(x, cost)
    assert model.score(x, cost) > 0.8
    model.save(path)
    as_text = x.assign(admitted=x.admitted.map(pd.Timestamp.isoformat))
    np.testing.assert_array_equal(PrivateRegressor.load(path).predict(as_text), model.predict(x))
    np.testing.assert_allclose(steadyfit.load_release(path).predict(x), model.predict(x), atol=0.01)


@pytest.mark.parametrize("width", [100, 101], ids=["a table", "features"])
@pytest.mark.parametrize("kind", [PrivateClassifier, PrivateRegressor])
@pytest.mark.slow
def test_an_array_is_a_table_up_to_100_columns(kind, width, path):
    x, y = numbers(width, 2000)
    y = y if kind is PrivateRegressor else np.digitize(y, [-0.5, 0.5])
    model = kind(epsilon=8).fit(x, y)
    assert model.score(x, y) > 0.7
    model.save(path)
    assert (read_release(path)[0].private_encoding is not None) == (width == 100)
    method = "predict" if kind is PrivateRegressor else "predict_proba"
    own, loaded, released = (
        getattr(each, method)(x) for each in (model, kind.load(path), steadyfit.load_release(path))
    )
    np.testing.assert_array_equal(loaded, own)
    np.testing.assert_allclose(released, own, atol=1e-3)


def test_one_none_in_an_array_leaves_it_a_table_of_numbers(path):
    x, y = numbers(2)
    rows = [[None, False, 0], *([each, each > 3, place] for place, each in enumerate(x[1:, 0].tolist(), 1))]
    model = PrivateRegressor().fit(rows, y)
    np.testing.assert_array_equal(model.predict(rows), PrivateRegressor().fit(np.array(rows, float), y).predict(rows))
    model.save(path)
    np.testing.assert_allclose(steadyfit.load_release(path).predict(np.array(rows)), model.predict(rows), atol=1e-4)


@pytest.mark.parametrize("source", ["table", "target", "array", "features"])
def test_it_is_the_services_model_and_loads_the_services_release(source, path):
    kind, read = (PrivateRegressor, {"task": "regression"}) if source == "target" else (PrivateClassifier, {})
    if source in ("table", "target"):
        frame, read["label"] = patients(3000), "outcome" if source == "table" else "income"
        frame.to_csv(file := path.with_name("rows.csv"), index=False)
        x, y = frame.drop(columns=read["label"]), frame[read["label"]]
    else:
        x, y = numbers(6 if source == "array" else 102)
        x, y = x.astype(np.float32), (y > 0).astype(int)
        np.savez(file := path.with_name("rows.npz"), x=x.reshape(len(x), 2, -1), y=y)
    run, entry = Run({"data": {"dataset": file, "read": read}, **AUTO}), Privacy(epsilon=1)
    mechanism = calibrate(run.ensemble, entry)
    [fit] = mechanism.sample(mechanism.release_rows(SeededRandomness(1, "rows")), SeededRandomness(0, "release"))
    own = kind().fit(x, y)
    np.testing.assert_allclose(own._model.weight, fit.model.weight, atol=1e-4)
    path.write_bytes(release_of(run, entry)[0])
    method, x = "predict" if source == "target" else "predict_proba", x if read else x.reshape(len(x), 2, -1)
    loaded, released = kind.load(path), steadyfit.load_release(path)
    np.testing.assert_allclose(getattr(loaded, method)(x), getattr(released, method)(x), rtol=1e-4, atol=1e-4)
    assert own.certificate_.guarantee == loaded.certificate_.guarantee


def test_load_says_what_to_use_for_another_file(path):
    def refused(kind, message):
        with pytest.raises(DataError, match=message) as error:
            kind.load(path)
        assert isinstance(error.value, ValueError)

    refused(PrivateClassifier, "Cannot read")
    PrivateRegressor().fit(*numbers(2)).save(path)
    refused(PrivateClassifier, r"Use PrivateRegressor\.load")
    PrivateClassifier().fit(*ward()).save(path)
    refused(PrivateRegressor, r"Use PrivateClassifier\.load")
    manifest, tensors = read_release(path)
    cut = tensors | {"model.head.weight": tensors["model.head.weight"][:, 1:].copy()}
    safetensors.numpy.save_file(cut, path, {"steadyfit": manifest.model_dump_json()})
    refused(PrivateClassifier, "not a whole steadyfit release")
    path.write_bytes(release_of(Run(tiny()), Privacy(protects="replica"))[0])
    refused(PrivateClassifier, r"`cnn` model.*Use steadyfit\.load_release")


@pytest.mark.parametrize("classes", [(-1, 10), (False, True), (0.0, 2.0), ("10", "9"), ("Yes", "yes")], ids=repr)
def test_labels_keep_their_type(classes, path):
    x, y = numbers(2)
    labels = [classes[int(each > 0)] for each in y]
    PrivateClassifier().fit(x, labels).save(path)
    loaded = PrivateClassifier.load(path)
    assert [*map(repr, loaded.classes_.tolist())] == [*map(repr, classes)]
    assert loaded.score(x, labels) > 0.8
    assert steadyfit.load_release(path).labels == tuple(map(str, classes))


@pytest.mark.parametrize(
    "change",
    [
        lambda x, y: (x, y.tolist()),
        lambda x, y: (x, y.to_frame()),
        lambda x, y: (x, pd.Categorical(y, categories=["rückfällig", "unused", "Geheilt"])),
        lambda x, y: (pa.table(x), pa.chunked_array([y.tolist()])),
        lambda x, y: (x.to_dict("records"), y),
        lambda x, y: (x.convert_dtypes(), y.convert_dtypes()),
        lambda x, y: (x.astype(object).set_axis([7] * len(x)), y),
        lambda x, y: (x.to_numpy(), y),
    ],
    ids=["list", "frame", "categorical", "arrow", "dicts", "nullable", "objects", "array"],
)
@pytest.mark.slow
def test_each_form_of_the_same_rows_gives_the_same_model(change):
    x, y = ward(2500)
    expected, model = (PrivateClassifier(random_state=0).fit(*each) for each in ((x, y), change(x, y)))
    np.testing.assert_array_equal(model.predict_proba(change(x, y)[0]), expected.predict_proba(x))
    assert model.classes_.tolist() == ["Geheilt", "rückfällig"]


@pytest.mark.parametrize("names", [list("abcdefg"), range(7), range(1, 8), [5, 3, 1, 0, 2, 4, -1]], ids=repr)
def test_columns_go_by_name_whatever_their_order(names, path):
    x, y = ward()
    x = x.set_axis(names, axis="columns")
    model = PrivateClassifier().fit(x, y)
    model.save(path)
    expected, other = model.predict_proba(x), x.iloc[:, ::-1].drop(columns=x.columns[4])
    other[99], other[98] = "extra", 0
    np.testing.assert_array_equal(model.predict_proba(other), expected)
    np.testing.assert_array_equal(model.predict_proba(x.to_numpy()), expected)
    np.testing.assert_allclose(steadyfit.load_release(path).predict_proba(other), expected, atol=1e-5)
    with pytest.raises(ValueError, match=f"lacks the column.*'{x.columns[0]}'"):
        model.predict(other.drop(columns=x.columns[0]))
    with pytest.raises(ValueError, match="X has 8 features, but PrivateClassifier is expecting 7"):
        model.predict(other.to_numpy())
    assert model.predict(x[:0]).shape == (0,)


def test_it_works_in_a_pipeline_under_cross_validation():
    pipeline = make_pipeline(FunctionTransformer(lambda x: x.drop(columns="weight")), PrivateClassifier(random_state=0))
    assert min(cross_val_score(pipeline, *ward(4500), cv=3, scoring="roc_auc")) > 0.95


@pytest.mark.parametrize("kind", [PrivateClassifier, PrivateRegressor])
def test_an_odd_row_leaves_no_trace_in_the_pickle_or_the_file(kind, path):
    x, y = ward(2717)
    y = y if kind is PrivateClassifier else x.income.mask(x.index == 5, 987_654_321)
    x = x.assign(town=x.town.cat.add_categories("Atlantis"), dose=x.dose.mask(x.index == 5, 987_654_321))
    x.loc[5, "town"] = "Atlantis"
    model = kind().fit(x, y)
    model.predict(x)
    model.save(path)
    exact = [987_654_321, len(x), x.dose.mean(), x.income.mean()]
    traces = [b"Atlantis", *(np.array(each, dtype).tobytes() for each in exact for dtype in ("<f8", ">f8"))]
    for content in (pickle.dumps(model), path.read_bytes()):
        assert "Genève".encode() in content
        assert [trace for trace in traces if trace in content] == []
        assert not re.search(rb"987654321|\b2,?717\b|M\x9d\x0a", content)  # the last is 2717, pickled
        assert len(content) < 10_000


def test_noise_is_secret_unless_a_seed_is_given_and_then_nothing_is_saved(tmp_path):
    x, y = numbers(2)
    secret, seeded = PrivateRegressor(), PrivateRegressor(random_state=0)
    assert (clone(secret).fit(x, y).predict(x) != clone(secret).fit(x, y).predict(x)).any()
    assert (clone(seeded).fit(x, y).predict(x) == clone(seeded).fit(x, y).predict(x)).all()
    for seed in (0, np.random.RandomState(0), np.random.default_rng(0)):
        model = PrivateRegressor(random_state=seed).fit(x, y).set_params(random_state=None)
        with pytest.raises(InputError, match="fitted with a random_state"):
            pickle.loads(pickle.dumps(model)).save(tmp_path / "model")
    assert [*tmp_path.iterdir()] == []
    with pytest.raises(InputError, match="Cannot write"):
        model.fit(x, y).save(tmp_path)
    with pytest.raises(NotFittedError, match="not fitted"):
        secret.save(tmp_path / "model")


@pytest.mark.parametrize("rows", [2, 40])
def test_too_few_rows_give_a_warning_and_a_model(rows):
    x, _ = ward(rows)
    with pytest.warns(UserWarning, match="too few rows") as caught:
        assert np.isfinite(PrivateRegressor().fit(x, x.income).predict(x)).all()
    assert ["target's scale" in str(each.message) for each in caught] == [True, False]
    assert {each.filename for each in caught} == {__file__}


def test_a_targets_range_stands_in_for_its_scale():
    x, y = numbers(1, 500)
    with pytest.warns(UserWarning, match="too few rows") as caught:
        model = PrivateRegressor(target_range=np.array([997, 1003]), random_state=0).fit(x, y + 1000)
    assert not any("target's scale" in str(each.message) for each in caught)
    assert abs(model.predict(x).mean() - 1000) < 1


def test_a_rare_class_gives_a_warning():
    x, y = ward()
    with pytest.warns(UserWarning, match="Fewer than 10 rows have the class 'typo'"):
        PrivateClassifier().fit(x, y.mask(y.index == 3, "typo"))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("epsilon", value) for value in (0, -1, 101, np.inf, np.nan, "1", None, True)),
        *(("delta", value) for value in (0, 0.01, np.nan, None)),
        *(("random_state", value) for value in (-1, 0.5, "0")),
        *(("target_range", value) for value in ((1, 1), (0, np.inf), (0, 1, 2), 5, ("0", "1"), (0, (1, 2)))),
    ],
    ids=repr,
)
def test_a_bad_parameter_is_refused_by_name(name, value):
    with pytest.raises(InputError, match=f"^{name}=.* cannot be used") as error:
        PrivateRegressor(**{name: value}).fit([[0], [1]], [0, 1])
    assert isinstance(error.value, ValueError)


TWO, COLUMN = [0, 1] * 30, pd.DataFrame({"a": [1.5, 2.5] * 30})


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        (COLUMN[:0], [], "no rows"),
        (COLUMN, ["a"] * 60, "only one class, 'a'"),
        (COLUMN, TWO[1:], "X has 60 rows and y has 59"),
        (COLUMN, ["a", "b", np.nan] * 20, r"y\[2\] \(and 19 more\) is missing"),
        (COLUMN, ["a", 1] * 30, "Unknown label type"),
        (COLUMN, [0, 0.5] * 30, "use PrivateRegressor"),
        (COLUMN, range(60), "would give those values away"),
        (COLUMN.a, TWO, "Reshape your data"),
        ("rows.csv", TWO, "must be a data frame"),
        ([[1, 2], [3]], [0, 1], "rows of one length"),
        (COLUMN.assign(a=[1, 2, 3, 4, 5, "six"] * 10), TWO, "'six' is not a number.*Only an upload has `columns`"),
        (COLUMN.assign(a=["2024-03-31", "2024-03-31", "soon"] * 20), TWO, "'soon' is not a date"),
        (COLUMN.assign(a=pd.Series(["\ud800"] * 60, dtype=object)), TWO, "invalid Unicode"),
        (COLUMN.assign(a=range(60)), TWO, "No column is left"),
        (COLUMN[["a", "a"]], TWO, "both named 'a'"),
        (np.full((60, 2), np.inf), TWO, r"X\[0, 0\] is infinity"),
        (np.full((60, 101), np.nan), TWO, "give it as a data frame"),
        (pd.DataFrame(np.zeros((60, 1001))), TWO, "A data frame may have 1,000"),
        (np.zeros((2, 8193)), [0, 1], "features 8,192"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_rows_are_refused_with_the_remedy(x, y, message):
    with pytest.raises(DataError, match=message) as error:
        PrivateClassifier().fit(x, y)
    assert isinstance(error.value, ValueError)


@pytest.mark.parametrize(
    "y", [["1", "$2"], [0, 1e39], pd.to_datetime(["2024-03-31"] * 2)], ids=["text", "huge", "dates"]
)
def test_a_target_that_is_no_usable_number_is_refused(y):
    with pytest.raises(DataError, match=r"^y"):
        PrivateRegressor().fit([[0], [1]], y)


def test_the_how_to_runs(path, monkeypatch):
    monkeypatch.chdir(path.parent)
    x, y = ward()
    x.assign(outcome=y, cost=x.income / 2).to_csv("ward.csv", index=False)
    x[:5].to_csv("new.csv", index=False)
    page, names = (Path(__file__).parents[2] / "docs/how-to/estimators.md").read_text(), {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), names)
    assert names["risks"].shape == (5,)
    assert PrivateClassifier.load(path).certificate_.epsilon == 1


@pytest.mark.real_data
def test_adult_and_housing_reach_their_floors(real_data):
    train, test = (pd.read_csv(real_data(f"adult-{part}.csv")) for part in ("train", "test"))
    risks = PrivateClassifier(random_state=0).fit(train.drop(columns="income"), train.income).predict_proba(test)[:, 1]
    assert roc_auc_score(test.income, risks) >= 0.905
    assert log_loss(test.income, risks) <= 0.32
    x = pd.read_csv(real_data("housing.csv"))
    y, is_test = x.pop("median_house_value"), x.index % 5 == 4
    assert PrivateRegressor(random_state=0).fit(x[~is_test], y[~is_test]).score(x[is_test], y[is_test]) >= 0.66
