"""A data frame gives the data set that its CSV file gives."""

import io
import json

import numpy as np
import pandas as pd
import pytest

import steadyfit
from steadyfit.base.folders import Folders
from steadyfit.data.local import LocalDatasets, take_frames
from steadyfit.data.tables.new_rows import encode_new_rows
from steadyfit.spec.columns import Encoding
from steadyfit.spec.files import parse_spec
from tests.support.tables import as_csv, patients, read


def mixed(rows=60, seed=0):
    def cycle(values, dtype=object):
        return pd.Series([values[row % len(values)] for row in range(rows)], dtype=dtype)

    frame = patients(rows, seed).assign(
        ward=cycle(["north", None, "south"], "category"),
        grade=cycle([1, 2, 3, None], "category"),
        smokes=cycle([True, False], bool),
        drinks=cycle([True, None, False], "boolean"),
        visits=cycle([1, None, 3, 2000], "Int64"),
        small=cycle([0.1, np.nan, 1.234], "float32"),
        codes=cycle([1, "b", None, True, "c", "d"]),
        numbers=cycle([1, "2", 2.5, np.nan, pd.NA]),
        remark=cycle(['say "no"', "a,b", "two\nlines", " x ", ""]),
        seen=pd.date_range("2024-01-01", periods=rows),
    )
    return frame.rename(columns={"dose": 7, "weight": ("a", 1)}).set_axis(np.arange(rows)[::-1] // 2 + 5)


def local(dataset, **options):
    fields, frames = take_frames({"data": {"dataset": dataset, "read": options}})
    data = parse_spec(fields).data
    return LocalDatasets(Folders(), lambda _: None, data, frames).load(data.dataset)


@pytest.mark.parametrize("fields", [{"label": "outcome"}, {"label": "smokes"}, {"label": 7, "task": "regression"}])
def test_frames_of_every_type_are_read_as_their_files_are(fields):
    others = {"test_file": mixed(20, 1), "public_file": mixed(30, 2)}
    files = {part: as_csv(frame) for part, frame in others.items()}
    assert local(mixed(), **others, **fields).info == read(as_csv(mixed()), header=True, **files, **fields).info


def test_a_release_reads_the_frame_as_the_upload_did():
    dataset = local(mixed(), label="outcome")
    x = encode_new_rows(mixed(), Encoding.of(dataset.info.columns, True))
    assert np.array_equal(x[dataset.source_rows], dataset.train.x)


def test_numbered_columns_go_by_their_names_and_are_never_a_row(tmp_path):
    frame = patients(50).set_axis(range(5), axis="columns")
    dataset = local(frame, label=4)
    assert dataset.info.sha256 == read(as_csv(patients(50)), label="outcome").info.sha256
    assert local(frame, label=5, header=False).info.sha256 == dataset.info.sha256
    (path := tmp_path / "rows.csv").write_bytes(as_csv(patients(80, 1), header=False))
    assert local(path, label=5, test_file=frame).info.test_rows == 50
    path.write_bytes(as_csv(frame))
    assert len(encode_new_rows(path, Encoding.of(dataset.info.columns, True))) == 50


def test_no_text_in_a_frame_is_taken_for_a_separator():
    frame = pd.DataFrame({"a;b;c": ["p;q;r", "s;t;u"] * 10, "y": ["no", "yes"] * 10})
    assert local(frame, label="y").info.columns[0].categories == ("p;q;r", "s;t;u")


def test_a_run_on_frames_equals_one_on_files_and_its_spec_is_json(tmp_path):
    def spec(dataset, test_file):
        data = {"dataset": dataset, "read": {"label": "outcome", "test_file": test_file}}
        return {"data": data, "replicas": {"count": 4}, "training": {"epochs": 3}}

    train, test = patients(), patients(30, 1)
    train.to_csv(tmp_path / "train.csv", index=False)
    test.to_csv(tmp_path / "test.csv", index=False)
    fields = spec(train, test)
    result = steadyfit.run(fields)
    assert result.summary == steadyfit.run(spec(tmp_path / "train.csv", tmp_path / "test.csv")).summary
    assert fields["data"]["dataset"] is train
    assert fields["data"]["read"]["test_file"] is test
    assert json.loads(result.model_dump_json())["spec"]["data"]["dataset"] == "<data frame>"
    with pytest.raises(steadyfit.SpecError, match="was a data frame"):
        steadyfit.run(result.spec)


@pytest.mark.parametrize("value", [np.ones((3, 2)), pd.Series([1]), [{"a": 1}], {"a": [1]}, io.BytesIO(), b"a,b"])
def test_what_is_neither_a_path_nor_a_frame_is_refused(value):
    words = f"path or a pandas data frame, not a value of type {type(value).__name__}"
    with pytest.raises(steadyfit.SpecError, match=f"data.dataset: .*{words}"):
        steadyfit.run({"data": {"dataset": value}})
    with pytest.raises(steadyfit.SpecError, match=f"data.read.test_file: .*{words}"):
        steadyfit.run({"data": {"dataset": patients(), "read": {"test_file": value}}})


@pytest.mark.parametrize(
    ("frame", "words"),
    [
        (patients()[:0], "has 0 rows"),
        (patients().assign(town=pd.Series(["\ud800"] * 120, dtype=object)), "not valid Unicode"),
        (patients().rename(columns={"town": "dose"}), "both named 'dose'"),
    ],
)
def test_a_frame_that_is_no_table_is_refused(frame, words):
    with pytest.raises(steadyfit.DataError, match=words):
        local(frame, label="outcome")
