"""What a loaded release predicts, in Python and through `steadyfit predict`."""

import csv
import io
import json
from functools import cache

import numpy as np
import pandas as pd
import pytest
import safetensors
from sklearn import metrics
from typer.testing import CliRunner

import steadyfit
from steadyfit.guarantees.catalog import guarantee_of
from steadyfit.releases.certificate import certify
from steadyfit.releases.release import make_release
from steadyfit.spec.privacy import Privacy
from steadyfit_cli.main import app
from tests.support.data import digits
from tests.support.runs import Run, tiny

FAINT = Privacy(protects="replica", shape="isotropic", budget=1e30)
DOSE = np.random.default_rng(0).normal(size=200).round(3)
ROWS = pd.DataFrame({"dose": DOSE, "ward": ["east", "west"] * 100})
TARGETS = {
    "number": 30_000 * DOSE - 50_000,
    "signs": np.where(DOSE > 0, 1, -1),
    "formulas": np.where(DOSE > 0, "=1+1", "-well"),
}


def release(spec, path):
    """Gives the test rows, and the metrics that the release came with."""
    run = Run(spec)
    certificate = certify("release", "data", guarantee_of(FAINT, run.spec), run.data.dataset.info)
    made = make_release(run.ensemble, FAINT, certificate)
    content, scores = made.content, made.scores
    path.write_bytes(content)
    return run.data.dataset.test, scores.metric_fields["metrics"]


@pytest.fixture(scope="module")
def model_file(tmp_path_factory):
    """Gives the file of a release of the digits, or of `ROWS` with one of the `TARGETS`."""
    folder = tmp_path_factory.mktemp("releases")

    @cache
    def make(name):
        spec = digits(privacy=[])
        if name != "digits":
            ROWS.assign(y=TARGETS[name]).to_csv(folder / "rows.csv", index=False)
            task = "regression" if name == "number" else "classification"
            data = {"dataset": str(folder / "rows.csv"), "read": {"label": "y", "task": task}}
            spec |= {"data": data, "training": {"epochs": 100}}
        release(spec, folder / name)
        return folder / name

    return make


def predict(*arguments, status=0):
    done = CliRunner().invoke(app, ["predict", *map(str, arguments)], catch_exceptions=False)
    assert done.exit_code == status, done.output
    done.rows = list(csv.reader(io.StringIO(done.stdout)))
    return done


def manifest_of(path):
    with safetensors.safe_open(path, "numpy") as file:
        return json.loads(file.metadata()["steadyfit"])


@pytest.mark.slow
@pytest.mark.parametrize(
    "model", ["linear", {"kind": "tree", "hierarchy": [[0, 1, 2], [3, 4, 5, 6, 7, 8, 9]]}], ids=str
)
def test_the_probabilities_are_those_that_the_releases_metrics_came_from(model, tmp_path):
    test, reported = release(tiny(model, {"test_size": None}, training={"epochs": 1}), tmp_path / "model")
    loaded = steadyfit.load_release(tmp_path / "model")
    probabilities = loaded.predict_proba(test.x)
    assert (probabilities.dtype, probabilities.shape) == (np.float64, (len(test), 10))
    assert metrics.log_loss(test.y, probabilities, labels=range(10)) == pytest.approx(reported["log_loss"], rel=1e-5)
    assert np.mean(np.array(loaded.predict(test.x), dtype=int) == test.y) == reported["accuracy"]
    assert loaded.predict_proba(test.x[:0]).shape == (0, 10)


def test_a_regression_predicts_in_the_labels_units(model_file):
    model = steadyfit.load_release(model_file("number"))
    assert model.predict(ROWS) == pytest.approx(TARGETS["number"], abs=300)
    assert model(ROWS)[:, 0].tolist() == pytest.approx(model.predict(ROWS))
    with pytest.raises(steadyfit.InputError, match="predicts a number"):
        model.predict_proba(ROWS)


def test_only_a_regression_takes_the_newer_format(model_file):
    classifier, regression = manifest_of(model_file("signs")), manifest_of(model_file("number"))
    assert (classifier["format"], "target" in classifier) == (1, False)
    assert (regression["format"], regression["labels"], list(regression["target"])) == (2, [], ["mean", "std"])


def test_the_second_label_is_predicted_from_the_threshold_on(model_file):
    model = steadyfit.load_release(model_file("signs"))
    tenth = np.sort(model.predict_proba(ROWS)[:, 1])[-10]
    assert [model.predict(ROWS, threshold=each).count("1") for each in (0, tenth, np.nextafter(tenth, 1))] == [
        200,
        10,
        9,
    ]
    for bad in (-0.1, 20, float("nan"), "0.5", True):
        with pytest.raises(steadyfit.InputError, match="from 0 to 1"):
            model.predict(ROWS, threshold=bad)
    for name, cause in [("digits", "has 10 classes"), ("number", "predicts a number")]:
        with pytest.raises(steadyfit.InputError, match=cause):
            steadyfit.load_release(model_file(name)).predict(ROWS, threshold=0.5)


@pytest.fixture
def new(tmp_path):
    (tmp_path / "new.csv").write_text("ward,dose\neast,-1\nwest,2\n")
    return tmp_path / "new.csv"


def test_the_command_writes_what_the_model_predicts_with_negative_numbers_intact(model_file, new):
    header, *rows = predict(model_file("signs"), new).rows
    assert (header, [row[0] for row in rows]) == (["prediction", "probability_-1", "probability_1"], ["-1", "1"])
    assert [[*map(float, row[1:])] for row in rows] == steadyfit.load_release(model_file("signs")).predict_proba(
        new
    ).tolist()
    assert [row[0] for row in predict(model_file("signs"), new, "--threshold", 0).rows[1:]] == ["1", "1"]
    header, *rows = predict(model_file("number"), new).rows
    assert (header, [float(value) for [value] in rows]) == (["prediction"], pytest.approx([-80_000, 10_000], abs=300))


def test_blank_rows_keep_their_lines(model_file, new, tmp_path):
    model = model_file("number")
    frame = pd.DataFrame({"ward": [None, "east", None, "west"], "dose": [None, -1, None, 2]})
    missing, east, _, west = steadyfit.load_release(model).predict(frame)

    def predicted(path):
        return [round(float(row[0])) if row else None for row in predict(model, path).rows[1:]]

    new.write_text('Title\n\nward,dose,note\n,,\neast,-1,"two\n\nparagraphs"\n\nwest,2,\n,,\n\n\n')
    assert predicted(new) == pytest.approx([missing, east, None, west, missing], abs=1)
    assert "Row(s) 4, 10 hold no value" in predict(model, new).stderr
    frame.to_excel(tmp_path / "new.xlsx", index=False)
    frame.to_parquet(tmp_path / "new.parquet")
    for name in ("new.xlsx", "new.parquet"):
        assert predicted(tmp_path / name) == pytest.approx([missing, east, missing, west], abs=1)


def test_no_label_can_pass_for_a_formula(model_file, new):
    assert [row[0] for row in predict(model_file("formulas"), new).rows[1:]] == ["'-well", "'=1+1"]


def test_the_command_replaces_no_file_unasked_and_warns_of_a_new_category(model_file, new, tmp_path):
    new.write_text("ward,dose\nnorth,1\n")
    printed, output = predict(model_file("signs"), new), tmp_path / "out.csv"
    assert "'north' is none of the categories" in printed.stderr
    output.write_text("mine")
    assert "add --overwrite" in predict(model_file("signs"), new, "-o", output, status=2).stderr
    assert output.read_text() == "mine"
    assert predict(model_file("signs"), new, "-o", output, "--overwrite").stdout == ""
    assert output.read_bytes() == printed.stdout_bytes


def test_other_models_take_arrays(model_file, new, tmp_path):
    model, x = model_file("digits"), np.random.default_rng(0).integers(17, size=(3, 8, 8))
    np.save(tmp_path / "x.npy", x)
    np.savez(tmp_path / "lone.npz", x)
    np.savez(tmp_path / "pair.npz", y=[1, 2, 3], x=x)
    for name in ("x.npy", "lone.npz", "pair.npz"):
        assert [row[0] for row in predict(model, tmp_path / name).rows[1:]] == steadyfit.load_release(model).predict(x)

    np.savez(tmp_path / "split.npz", x_train=x, x_test=x)
    np.save(tmp_path / "objects.npy", x.astype(object))
    np.save(tmp_path / "nan.npy", np.where(np.arange(3)[:, None, None] == 1, np.nan, x))
    (tmp_path / "cut.npz").write_bytes((tmp_path / "pair.npz").read_bytes()[:200])
    (tmp_path / "empty.npy").touch()
    refused = {"split.npz": "as `x`", "objects.npy": "no array of numbers", "nan.npy": "Row 2", "cut.npz": "damaged"}
    for name, cause in (refused | {"empty.npy": "damaged", "absent.npy": "Cannot read", new.name: "not PNG"}).items():
        assert cause in predict(model, tmp_path / name, status=2).stderr
