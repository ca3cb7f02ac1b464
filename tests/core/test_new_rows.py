"""A release reads a new row as the upload did, whatever is beside it, and predicts once for each row."""

import json

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy

import steadyfit
from steadyfit import DataError
from tests.support.table_releases import released
from tests.support.tables import as_csv, as_xlsx

ROWS = 400
RNG = np.random.default_rng(0)
PARCELS = pd.DataFrame(
    {
        "weight": RNG.integers(1000, 20_000, ROWS) / 1000,
        "share": [f"{n}%" for n in RNG.integers(2, 99, ROWS)],
        "wait": pd.to_timedelta(RNG.integers(0, 300_000, ROWS), "s"),
        "fragile": RNG.choice(np.array([True, False, None]), ROWS),
        "depot": RNG.choice(["007", "012", "130"], ROWS),
        "items": RNG.integers(0, 2, ROWS),
    }
).assign(y=lambda frame: np.where(frame.weight > 10, "van", "bike"))
ROW = PARCELS.iloc[0].to_dict() | {"fragile": True, "depot": "007", "items": 1}
SIZES = pd.DataFrame(
    {"size": ["small", "large"] * 100, "site": np.resize(["a", "b", "c"], 200), "y": ["no", "yes"] * 100}
)


@pytest.fixture(scope="module", params=["replica", "everyone"])
def protects(request):
    return request.param


@pytest.fixture(scope="module")
def model(protects, tmp_path_factory):
    content, folder = as_csv(PARCELS, sep=";", decimal=","), tmp_path_factory.mktemp("parcels")
    return steadyfit.load_release(released(content, folder, protects, columns={"depot": "category"}))


@pytest.fixture(scope="module")
def of_sizes(protects, tmp_path_factory):
    return steadyfit.load_release(released(as_csv(SIZES), tmp_path_factory.mktemp("sizes"), protects))


def features(model, column, *values):
    """The features of the first of the rows that have these values."""
    return model._inputs([ROW | {column: value} for value in values])[0].tolist()


@pytest.mark.parametrize(
    ("column", "value", "batches"),
    [
        ("weight", 7.672, [["7,672"], ["7,672", "14,25"], ["7,672", 14.25], ["7.6720", "14,25"], ["7,672 €"]]),
        ("weight", 7672, [["7.672"], ["7 672,0"], ["7,672.00", "1,5"]]),
        ("share", "45%", [[45], ["45,0 %"], ["45.0%"]]),
        ("wait", 5400, [[pd.Timedelta("90min")], [np.timedelta64(5400, "s"), "?"], ["0 days 01:30:00"], ["1:30:00"]]),
        ("fragile", True, [[1.0, None], [1], ["TRUE"]]),
        ("depot", "007", [[7], [7.0, None], ["07"]]),
        ("items", 1, [[True], ["TRUE", "0"]]),
    ],
)
def test_a_value_has_the_same_features_however_it_comes_and_whatever_is_beside_it(model, column, value, batches):
    assert features(model, column, value) != features(model, column, None)
    for batch in batches:
        assert features(model, column, *batch) == features(model, column, value), batch


def test_signs_of_another_decimal_mark_or_unit_are_not_passed_over(model, tmp_path):
    with pytest.raises(DataError, match=r"Row 1, column 'weight': '7\.672' can be read in two ways"):
        features(model, "weight", "7.672", "14.25")
    (path := tmp_path / "new.csv").write_bytes(as_csv(pd.DataFrame([ROW | {"weight": 7.672, "height": 50.5}])))
    with pytest.raises(DataError, match="others here have another"):
        model.predict(path)
    with pytest.warns(UserWarning, match="'0.45' was read as 0.45%"):
        features(model, "share", 0.45)
    with pytest.raises(DataError, match="'5%' is in %, and the column's values are bare numbers"):
        features(model, "weight", "5%")


def test_a_frame_that_pandas_read_is_predicted_as_its_file(model, tmp_path):
    (path := tmp_path / "new.xlsx").write_bytes(as_xlsx(PARCELS.astype({"wait": str})))
    frame = pd.read_excel(path, engine="calamine")
    assert (frame.fragile.dtype.kind, frame.depot.dtype.kind) == ("f", "i")
    np.testing.assert_array_equal(model.predict_proba(frame), model.predict_proba(path))


@pytest.mark.parametrize(("column", "empty"), [("weight", np.nan), ("weight", "NA"), ("depot", None), ("wait", pd.NaT)])
def test_a_wholly_empty_column_warns(model, column, empty):
    with pytest.warns(UserWarning, match=f"'{column}' have no value in any row"):
        assert len(model.predict(PARCELS[:4].assign(**{column: empty}))) == 4


def test_a_row_of_empty_cells_is_predicted_and_an_empty_line_is_not(of_sizes, tmp_path):
    (path := tmp_path / "new.csv").write_text("size,site\nsmall,a\n,\n\nlarge,b\n,\n\n")
    with pytest.warns(UserWarning, match=r"Row\(s\) 3, 6 hold no value"):
        np.testing.assert_array_equal(of_sizes.predict_proba(path), of_sizes.predict_proba(pd.read_csv(path)))


@pytest.mark.parametrize("units", ["(class),(name)", "[-],", ",-"])
def test_a_row_of_units_is_refused(of_sizes, units, tmp_path):
    (path := tmp_path / "new.csv").write_text(f"size,site\n{units}\nsmall,a\nlarge,b\n")
    for rows, number in ((path, 2), (pd.read_csv(path), 1)):
        with pytest.raises(DataError, match=f"Row {number}, column .* a row of units"):
            of_sizes.predict(rows)


def test_a_single_column_of_words_is_not_parted_at_its_spaces(tmp_path):
    towns = pd.DataFrame({"home town": ["New York", "San Jose"] * 50, "y": ["east", "west"] * 50})
    (path := tmp_path / "new.csv").write_bytes(as_csv(towns[["home town"]][:4]))
    assert steadyfit.load_release(released(as_csv(towns), tmp_path)).predict(path) == ["east", "west"] * 2


def manifest_of(path):
    with safetensors.safe_open(path, "numpy") as file:
        return json.loads(file.metadata()["steadyfit"])


def test_only_durations_need_a_newer_format(tmp_path):
    frames = (PARCELS.drop(columns="wait"), PARCELS)
    assert [manifest_of(released(as_csv(frame), tmp_path))["format"] for frame in frames] == [1, 3]


def test_a_release_of_an_earlier_version_keeps_its_predictions(tmp_path):
    frame = PARCELS[["weight", "wait", "y"]].assign(wait=np.arange(ROWS) % 9)
    path = released(as_csv(frame), tmp_path, columns={"weight": {"decimal": ","}})
    manifest, old = manifest_of(path), tmp_path / "old"
    del manifest["encoding"]["respells"]
    safetensors.numpy.save_file(safetensors.numpy.load_file(path), old, {"steadyfit": json.dumps(manifest)})
    rows = pd.DataFrame({"weight": ["7.672", "14.25"], "wait": np.array([3, 5], "timedelta64[ms]")})
    expected = steadyfit.load_release(path).predict_proba({"weight": [7.672, 14.25], "wait": [3, 5]})
    np.testing.assert_array_equal(steadyfit.load_release(old).predict_proba(rows), expected)


def test_categories_in_another_spelling_warn(of_sizes, protects, tmp_path):
    with pytest.warns(UserWarning, match="column 'size': 'S' is none of the categories"):
        of_sizes.predict({"size": ["S", "L", "small"], "site": ["a", "b", "c"]})
    prices = pd.DataFrame({"price": ["$10.00", "$50.00"] * 200, "y": ["no", "yes"] * 200})
    with pytest.warns(UserWarning, match=r"'\$10' is none of the categories"):
        steadyfit.load_release(released(as_csv(prices), tmp_path, protects)).predict({"price": [*prices.price, "$10"]})


def test_a_last_column_without_a_name_does_not_shift_the_others(tmp_path):
    content = as_csv(pd.DataFrame({"a": range(100), "b": np.arange(100) % 7, "y": ["no"] * 50 + ["yes"] * 50}))
    (path := tmp_path / "new.tsv").write_text("a\tb\n90\t10\t1\n10\t90\t2\n")
    with pytest.raises(DataError, match=r"has 3 cell\(s\) where the header has 2"):
        steadyfit.load_release(released(content, tmp_path, "replica")).predict(path)
