"""A table's release as ONNX and as a scorecard."""

import csv
import io
import json
import re
from itertools import product

import numpy as np
import onnx
import pandas as pd
import pytest

import steadyfit
from steadyfit import InputError, PrivateClassifier, PrivateRegressor
from steadyfit.dp.encoding import bin_count
from steadyfit.exports.date_graph import place_in_cycle
from steadyfit.exports.graph import Graph
from steadyfit.exports.onnx import needs_torch
from steadyfit.exports.scorecard import scorecard_fault, scorecard_of
from steadyfit.exports.scorecard_csv import scorecard_csv
from steadyfit.releases.file import read_release, release_bytes
from steadyfit.spec.dates import CYCLES, TREND_START
from steadyfit.spec.schema import Bins, EncodedPair
from tests.support.exports import (
    EVERYONE,
    FAINT,
    MANUAL,
    WARDS,
    assert_predicts_as,
    new_visits,
    onnx_of,
    run_onnx,
    run_scorecard,
    table_release,
    visits,
)

AUTO = {"model": {"kind": "auto"}}
LINEAR = {"training": {"epochs": 10, "learning_rate": 0.5, "clipping": {"kind": "sample", "max_norm": 1}}}
LEAST_SQUARES = {"model": {"kind": "least_squares"}}
AFFINE = [{"kind": "standardize"}, {"kind": "pca", "components": 7, "whiten": True}]
CODED = {"@dose": {"missing": [-999]}}


@pytest.mark.parametrize(
    ("target", "recipe", "entry", "transforms"),
    [
        pytest.param("two", AUTO, EVERYONE, [], id="auto"),
        pytest.param("three", AUTO, EVERYONE, [], id="auto, three classes"),
        pytest.param("number", AUTO, EVERYONE, [], id="auto, regression"),
        pytest.param("two", LINEAR, EVERYONE, [], id="DP-SGD"),
        pytest.param("three", LINEAR, FAINT, [], id="linear"),
        pytest.param("number", LINEAR, FAINT, AFFINE, id="linear regression after transforms"),
        pytest.param("three", LEAST_SQUARES, FAINT, AFFINE[::-1], id="least squares"),
    ],
)
@pytest.mark.slow
def test_onnx_and_the_scorecard_predict_as_the_release(target, recipe, entry, transforms, tmp_path):
    frame, targets = visits(800)
    path = table_release(tmp_path, frame, targets[target], recipe, entry, transforms, CODED)
    model, rows, release = steadyfit.load_release(path), new_visits(), read_release(path)
    assert not needs_torch(release[0])
    assert_predicts_as(run_onnx(onnx_of(path), rows), model, rows)
    assert_predicts_as(run_scorecard(scorecard_csv(scorecard_of(*release)), rows), model, rows)


@pytest.mark.parametrize("kind", ["unit_norm", "quantize"])
def test_a_transform_that_is_not_linear_has_onnx_and_no_scorecard(kind, tmp_path):
    frame, targets = visits(300)
    path, rows = table_release(tmp_path, frame, targets["two"], LINEAR, FAINT, [{"kind": kind}], CODED), new_visits()
    assert_predicts_as(run_onnx(onnx_of(path), rows), steadyfit.load_release(path), rows)
    assert f"`{kind}`" in scorecard_fault(read_release(path)[0])
    with pytest.raises(InputError, match=r"no scorecard.*Export it as ONNX"):
        scorecard_of(*read_release(path))


@pytest.fixture(scope="module")
def fitted():
    frame, targets = visits(1000)
    return PrivateClassifier(epsilon=8).fit(frame, targets["two"])


def exported(estimator, folder):
    estimator.to_onnx(folder / "model.onnx")
    return (folder / "model.onnx").read_bytes()


def scorecard(estimator, folder):
    estimator.to_scorecard(folder / "model.csv")
    return (folder / "model.csv").read_text(encoding="utf-8")


def test_the_file_describes_its_inputs_and_carries_the_certificate(fitted, tmp_path):
    model = onnx.load_from_string(exported(fitted, tmp_path))
    described = {each.name: onnx.helper.printable_type(each.type) for each in (*model.graph.input, *model.graph.output)}
    assert described == {
        "age": "DOUBLE, rows",
        "@dose": "DOUBLE, rows",
        "ward": "STRING, rows",
        "smokes": "STRING, rows",
        "probabilities": "DOUBLE, rowsx2",
        "label": "STRING, rows",
    }
    metadata = {each.key: json.loads(each.value) for each in model.metadata_props}
    assert metadata == {"certificate": fitted.certificate_.model_dump(), "labels": ["ill", "well"]}


def test_an_estimators_file_is_that_of_its_release_and_takes_any_number_of_rows(fitted, tmp_path):
    fitted.save(tmp_path / "model.safetensors")
    content, rows = exported(fitted, tmp_path), new_visits()
    assert content == onnx_of(tmp_path / "model.safetensors")
    assert_predicts_as(run_onnx(content, rows[1:2]), fitted, rows[1:2])
    assert run_onnx(content, rows[:0])["probabilities"].shape == (0, 2)


def test_the_manuals_lines_predict_as_the_estimator(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame, targets = visits(600)
    names = {"model": PrivateClassifier(epsilon=8).fit(frame[["age", "ward"]], targets["two"])}
    exec("".join(re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL)), names)
    np.testing.assert_allclose(names["probabilities"], names["model"].predict_proba(names["rows"]))


def test_no_text_in_a_scorecard_is_a_formula_and_all_of_it_can_be_recovered(fitted, tmp_path):
    header, *lines = csv.reader(io.StringIO(scorecard(fitted, tmp_path)))
    assert header == [
        "variable",
        "kind",
        "category",
        "at",
        "points_ill",
        "points_well",
        "above",
        "up_to",
        "variable_2",
        "category_2",
        "above_2",
        "up_to_2",
    ]
    assert {line[0] for line in lines} == {"", "age", "'@dose", "ward", "smokes"}
    wards = {line[2] for line in lines if line[:2] == ["ward", "category"]}
    assert wards == {"Heart unit", "Genève", "'=SUM(A1)", "''quoted", "-1", "2.5"}
    assert {ward.removeprefix("'") for ward in wards} == set(WARDS)
    assert {line[4] for line in lines[1:]} == {"0.0"}  # so the other class's points are log-odds


@pytest.mark.parametrize("classes", [[3, 10], [False, True], [1.0, 2.0]], ids=["int", "bool", "float"])
def test_a_label_has_the_type_that_predict_gives(classes, tmp_path):
    frame, targets = visits(300)
    estimator = PrivateClassifier(epsilon=8).fit(frame, np.array(classes)[(targets["two"] == "ill").astype(int)])
    outputs = run_onnx(exported(estimator, tmp_path), frame)
    assert outputs["label"].dtype == estimator.classes_.dtype
    assert_predicts_as(outputs, estimator, frame)


def test_a_column_keeps_its_name_even_if_an_output_or_a_step_would_have_it(tmp_path):
    frame, targets = visits(300)
    frame.columns = ["value", "_0", "value_", "größe [cm]"]
    estimator = PrivateRegressor(epsilon=8).fit(frame, targets["number"])
    outputs = run_onnx(exported(estimator, tmp_path), frame)
    assert_predicts_as({"value": outputs["value__"]}, estimator, frame)


def test_a_name_that_is_also_an_unnamed_columns_position_is_refused(tmp_path):
    frame, targets = visits(200)
    frame.columns = ["2", "", "ward", "smokes"]
    path = table_release(tmp_path, frame, targets["two"], LINEAR, FAINT, columns={"-4": "number"})
    with pytest.raises(InputError, match="two of its inputs would have the name '2'"):
        onnx_of(path)


@pytest.mark.parametrize(("recipe", "entry"), [(AUTO, EVERYONE), (LINEAR, FAINT)], ids=["everyone", "PAC"])
def test_an_amount_is_given_without_its_unit_and_a_boolean_also_as_a_number(recipe, entry, tmp_path):
    frame, targets = visits(400)
    bare = frame.assign(age=frame["age"].fillna(50), smokes=(frame["smokes"] == "yes").astype(float))
    written = bare.assign(age=bare["age"].map("{}%".format), smokes=bare["smokes"].astype(bool))
    path = table_release(tmp_path, written, targets["two"], recipe, entry, columns=CODED)
    assert_predicts_as(run_onnx(onnx_of(path), bare), steadyfit.load_release(path), written)


def test_a_column_with_no_category_left_gives_no_points(tmp_path):
    frame, targets = visits(600)
    frame = frame.assign(rare=pd.Categorical(frame.index.astype(str)))
    estimator = PrivateRegressor(epsilon=8).fit(frame, targets["number"])
    assert_predicts_as(run_onnx(exported(estimator, tmp_path), frame), estimator, frame)
    assert_predicts_as(run_scorecard(scorecard(estimator, tmp_path), frame), estimator, frame)


def dated_visits(rows):
    frame, targets = visits(rows)
    seen = pd.Timestamp("2023-03-01") + pd.to_timedelta(((targets["number"] - 1000) * 1000).round(), "min")
    return frame.assign(seen=seen.where(frame.index % 9 > 0)), targets["two"]


@pytest.mark.parametrize(("recipe", "entry"), [(AUTO, EVERYONE), (LINEAR, FAINT)], ids=["everyone", "PAC"])
def test_a_date_is_one_input_and_gives_all_its_parts(recipe, entry, tmp_path):
    frame, y = dated_visits(400)
    columns = {"seen": {"missing": ["1900-01-01 00:00:00", "unknown", "NaT"]}}
    path, rows = table_release(tmp_path, frame, y, recipe, entry, columns=columns), frame[:100].copy()
    if entry == EVERYONE:  # 10:00 is no number of days that a double holds, and each side of it must get its bin
        rows.loc[2:4, "seen"] = pd.Timestamp("2023-03-01 10:00") + pd.to_timedelta([-1, 0, 1], "s")
        cut = (pd.Timestamp("2023-03-01 10:00").timestamp() / 86_400) - TREND_START
        trend = Bins(column=4, cuts=(cut, 1300)), Bins(column=4, cuts=(np.nextafter(cut, 0),))
        with_pairs(path, [(trend[0], Bins(column=6)), (Bins(column=7), trend[1])])
    model, text = steadyfit.load_release(path), scorecard_csv(scorecard_of(*read_release(path)))
    assert all(f"\n{part}(seen)," in text for part in ("seconds", "month", "weekday", "hour"))
    assert_predicts_as(run_scorecard(text, rows), model, rows)
    rows.loc[1, "seen"] = pd.Timestamp("1900-01-01")
    assert_predicts_as(run_onnx(onnx_of(path), rows), model, rows.astype({"seen": str}))


def test_every_day_of_400_years_has_its_month_weekday_and_hour():
    times = pd.DataFrame({"t": pd.date_range("1800-01-01", "2200-12-31", freq="1439min", unit="s")})
    graph = Graph(["t"])
    seconds = graph.input("t", np.float64)
    for cycle in CYCLES:
        graph.output(cycle, place_in_cycle(graph, seconds, cycle), np.int64)
    found, calendar = run_onnx(graph.to_bytes({}), times), times["t"].dt
    np.testing.assert_array_equal([*found.values()], [calendar.month - 1, calendar.day_of_week, calendar.hour])


def test_a_column_with_the_name_of_a_dates_part_leaves_no_scorecard(tmp_path):
    frame, y = dated_visits(300)
    estimator = PrivateClassifier(epsilon=8).fit(frame.rename(columns={"age": "month(seen)"}), y)
    with pytest.raises(ValueError, match=r"two of its variables would have the name 'month\(seen\)'"):
        estimator.to_scorecard(tmp_path / "model.csv")


def test_a_narrow_array_is_a_table_and_a_wide_one_is_x(tmp_path):
    x = np.random.default_rng(0).normal(size=(400, 101)).astype(np.float32)
    narrow, wide = (PrivateClassifier(epsilon=20).fit(rows, x[:, 0] > 0) for rows in (x[:, :2], x))
    assert_predicts_as(
        run_onnx(exported(narrow, tmp_path), pd.DataFrame(x[:, :2], columns=["1", "2"])), narrow, x[:, :2]
    )
    assert_predicts_as(run_onnx(exported(wide, tmp_path), x), wide, x)
    with pytest.raises(ValueError, match="no scorecard: it takes arrays"):
        wide.to_scorecard(tmp_path / "model.csv")


@pytest.mark.parametrize("method", ["to_onnx", "to_scorecard"])
def test_an_estimator_is_exported_only_where_it_could_be_saved(method, fitted, tmp_path):
    frame, targets = visits(300)
    seeded = PrivateClassifier(epsilon=8, random_state=0).fit(frame, targets["two"])
    for estimator, path, words in [
        (seeded, tmp_path / "model", "random_state"),
        (PrivateClassifier(), tmp_path / "model", "not fitted"),
        (fitted, tmp_path, "Cannot write"),
    ]:
        with pytest.raises(InputError, match=words):
            getattr(estimator, method)(path)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("target", ["two", "three", "number"])
def test_each_cell_of_each_kind_of_pair_gives_its_points(target, tmp_path):
    frame, targets = visits(800)
    path = table_release(tmp_path, frame, targets[target], AUTO, EVERYONE, columns=CODED)
    age, dose = Bins(column=0, cuts=(40, 50.1, 60)), Bins(column=1, cuts=(30.3,))
    ward, smokes = Bins(column=2), Bins(column=3)
    with_pairs(path, [(age, dose), (dose, ward), (smokes, age), (ward, smokes)])
    values = [[20, 40, 50.1, 50.2, 90, np.nan], [30.3, 31, -999], [*WARDS, "Nowhere", None], ["yes", "no", None]]
    rows, model = pd.DataFrame(product(*values), columns=frame.columns), steadyfit.load_release(path)
    assert_predicts_as(run_onnx(onnx_of(path), rows), model, rows)
    assert_predicts_as(run_scorecard(scorecard_csv(scorecard_of(*read_release(path))), rows), model, rows)
    assert len(next(iter(run_onnx(onnx_of(path), rows[:0]).values()))) == 0


def with_pairs(path, pairs):
    """Give a release these pairs in place of its own, with random points and weights."""
    (manifest, tensors), rng = read_release(path), np.random.default_rng(0)
    encoding, weight = manifest.private_encoding, tensors["model.head.weight"]
    made = [
        EncodedPair(
            first=a, second=b, points=rng.normal(size=(bin_count(a, encoding), bin_count(b, encoding), 2)).tolist()
        )
        for a, b in pairs
    ]
    own = weight[:, : sum(column.width for column in encoding.columns)]
    weight = np.hstack([own, rng.normal(0, 0.3, (len(weight), 2 * len(pairs))).astype(np.float32)])
    changes = {
        "private_encoding": encoding.model_copy(update={"pairs": tuple(made)}),
        "model_input_shape": weight.shape[1:],
    }
    layer = {"head.weight": weight, "head.bias": tensors["model.head.bias"]}
    path.write_bytes(release_bytes(manifest.model_copy(update=changes), layer, []))
