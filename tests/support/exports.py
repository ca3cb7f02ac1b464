"""Releases to export, and ways to use their exports that know nothing of steadyfit."""

import csv
import io
import re
import sqlite3
import warnings
from contextlib import closing
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pandas as pd

from steadyfit.exports.onnx import onnx_bytes
from steadyfit.releases.file import read_release
from steadyfit.spec.privacy import Privacy
from tests.support.mechanisms import release_of
from tests.support.runs import Run

FAINT = Privacy(protects="replica", shape="isotropic", budget=1e30)
EVERYONE = Privacy(epsilon=8)
WARDS = ["Heart unit", "Genève", "=SUM(A1)", "'quoted", "-1", "2.5"]

MANUAL = (Path(__file__).parents[2] / "docs/how-to/hand-over.md").read_text(encoding="utf-8")
_SCORES = re.search(r"```sql\n(WITH .*?)```", MANUAL, re.DOTALL)[1]


def visits(rows, seed=0):
    """Columns with missing values, a code for one, and categories that a spreadsheet would run."""
    rng = np.random.default_rng(seed)
    age, dose, ward = rng.normal(50, 15, rows).round(1), rng.gamma(2, 30, rows).round(2), rng.choice(WARDS, rows)
    risk = (age - 50) / 15 + np.minimum(dose, 60) / 40 + (ward == "Genève") + rng.normal(size=rows) / 2
    frame = pd.DataFrame({"age": age, "@dose": dose, "ward": ward, "smokes": rng.choice(["yes", "no"], rows)})
    frame.loc[rng.random(rows) < 0.1, "age"] = np.nan
    frame.loc[rng.random(rows) < 0.1, "@dose"] = -999
    frame.loc[rng.random(rows) < 0.1, "ward"] = None
    grade = np.array(["low", "mid", "high"])[np.digitize(risk, [0.7, 1.8])]
    return frame, {"two": np.where(risk > 1, "ill", "well"), "three": grade, "number": 1000 + 200 * risk}


def new_visits():
    """Rows with an unknown category, numbers beyond all knots, and no value at all."""
    frame = visits(60, seed=1)[0]
    frame.loc[0], frame.loc[1] = [-30, 400, "Nowhere", "yes"], [np.nan, np.nan, None, None]
    return frame


def table_release(folder, frame, y, recipe, entry, transforms=(), columns=None):
    frame.assign(y=y).to_csv(folder / "table.csv", index=False)
    task = "regression" if y.dtype.kind == "f" else "classification"
    read = {"label": "y", "task": task, "columns": columns or {}}
    data = {
        "dataset": folder / "table.csv",
        "read": read,
        "transforms": transforms,
        "public_size": 60 * bool(transforms),
    }
    return release_file(folder, {"data": data, "replicas": {"count": 2}, **recipe}, entry)


def release_file(folder, spec, entry=FAINT):
    (folder / "model.safetensors").write_bytes(release_of(Run(spec), entry)[0])
    return folder / "model.safetensors"


def onnx_of(path):
    content = onnx_bytes(*read_release(path))
    onnx.checker.check_model(content, full_check=True)
    return content


def run_onnx(content, rows):
    """The outputs by name, for an array or a data frame."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
    if isinstance(rows, pd.DataFrame):
        inputs = {each.name: _input(rows[each.name], each.type) for each in session.get_inputs()}
    else:
        inputs = {"x": np.asarray(rows, np.float32)}
    return dict(zip([each.name for each in session.get_outputs()], session.run(None, inputs), strict=True))


def _input(column, onnx_type):
    if onnx_type == "tensor(string)":
        return np.array(["" if pd.isna(cell) else str(cell) for cell in column], dtype=object)
    if column.dtype.kind == "M":
        return (column - pd.Timestamp("1970-01-01", tz=column.dt.tz and "UTC")).dt.total_seconds().to_numpy()
    return column.to_numpy(np.float64)


def run_scorecard(text, frame):
    """What ONNX would give, from the scorecard's file and the manual's query in SQLite."""
    header, link, *lines = csv.reader(io.StringIO(text))
    card = [[cell.removeprefix("'") for cell in line] for line in lines]
    numbers = {name for name, kind, *_ in card if kind == "missing"}
    frame = pd.DataFrame({name: part for own in frame for name, part in _variables(frame[own]).items()})
    cells = [
        (row, name, None, cell) if name in numbers else (row, name, cell, None)
        for name in frame
        for row, cell in enumerate(_input(frame[name], "tensor(string)" * (name not in numbers)))
    ]
    points = [name for name in header if name.startswith("points")]
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute(f"CREATE TABLE card ({', '.join(f'[{name}] TEXT' for name in header)})")
        database.execute("CREATE TABLE cells (id, variable, category, number)")
        database.executemany(f"INSERT INTO card VALUES ({', '.join('?' * len(header))})", card)
        database.executemany("INSERT INTO cells VALUES (?, ?, ?, ?)", cells)
        queries = [_SCORES.replace("points_yes", f'"{each}"') for each in points]
        scores = np.array([[score for _, score in database.execute(query)] for query in queries]).T
    if link[2] == "identity":
        return {"value": scores[:, 0]}
    weights = {"softmax": np.exp(scores), "softplus": np.logaddexp(0, 50 * scores)}[link[2]]
    labels = np.array([name.removeprefix("points_") for name in points])
    return {"probabilities": weights / weights.sum(axis=1, keepdims=True), "label": labels[scores.argmax(axis=1)]}


def _variables(column):
    """A column by its names in a scorecard."""
    if column.dtype.kind != "M":
        return {column.name: column}
    hours = column.dt.strftime("%H").str.removeprefix("0")
    parts = {"seconds": column, "month": column.dt.strftime("%b"), "weekday": column.dt.strftime("%a"), "hour": hours}
    return {f"{part}({column.name})": values for part, values in parts.items()}


def assert_predicts_as(outputs, model, rows):
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # of unknown categories
        predicted = np.array(model.predict(rows))
        assert np.isfinite(first := next(iter(outputs.values()))).all()
        assert np.ptp(first, axis=0).max() > 1e-3 or len(first) == 1  # a model that ignores its input shows nothing
        if "value" in outputs:
            assert list(outputs) == ["value"]
            np.testing.assert_allclose(outputs["value"], predicted, rtol=1e-5, atol=1e-5)
        else:
            assert list(outputs) == ["probabilities", "label"]
            np.testing.assert_allclose(outputs["probabilities"], model.predict_proba(rows), rtol=0, atol=1e-5)
            assert outputs["label"].tolist() == predicted.tolist()
