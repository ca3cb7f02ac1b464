"""From a data frame to its schema and cells: the fast way beside the plain one, and what one row may not change."""

import dataclasses
import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from steadyfit import DataError
from steadyfit.data.tables.raw_columns import read_raw
from steadyfit.data.tables.typed import read_in_memory
from steadyfit.estimators.frame_schema import infer_frame_columns

ROWS = 150


def typed_columns():
    rng = np.random.default_rng(0)
    gaps, floats = rng.random(ROWS) < 0.2, rng.normal(size=ROWS) * 10.0 ** rng.integers(-9, 30, ROWS)
    small = pd.Series(rng.integers(-5, 30, ROWS))
    times = pd.Series(pd.to_datetime(rng.integers(-(10**17), 2 * 10**18, ROWS))).mask(gaps)
    numbers = {
        "floats": pd.Series(floats).mask(gaps),
        "three decimals": rng.integers(1000, 99_999, ROWS) / 1000,
        "float32": pd.Series(floats, dtype="float32").mask(gaps),
        "float16": rng.normal(size=ROWS).astype(np.float16),
        "whole": small,
        "large": rng.integers(2**62, 2**63 - 1, ROWS).astype(np.uint64) * np.uint64(2),
        "nullable whole": small.astype("Int8").mask(gaps),
        "nullable float": pd.Series(floats, dtype="Float32").mask(gaps),
        "arrow": pd.Series(floats, dtype="double[pyarrow]").mask(gaps),
        "sparse": (small / 7).astype(pd.SparseDtype(float, 0)),
        "decimals": [Decimal(int(each)) / 1000 for each in rng.integers(1000, 9999, ROWS)],
        "constant": np.full(ROWS, 7),
        "income": rng.permutation(10**6)[:ROWS],
    }
    dates = {
        "times": times,
        "seconds": times.dt.as_unit("s"),
        "zoned": times.dt.tz_localize("UTC").dt.tz_convert("America/New_York"),
        "days": times.dt.date,
        "arrow days": pd.Series(pa.array(times.dt.date, pa.date32(), from_pandas=True), dtype="date32[pyarrow]"),
        "as text": times.dt.strftime("%Y-%m-%d"),
        "one day": pd.Timestamp("2024-03-31"),
    }
    categories = {
        "codes": small.astype("category"),
        "bins": pd.cut(small, [0, 10, 20]),
        "booleans": gaps,
        "nullable booleans": (small > 9).astype("boolean").mask(gaps),
        "text": rng.choice(["a", "b", "?"], ROWS),
        "empty": np.nan,
    }
    ignored = {"row": np.arange(ROWS), "visit_id": 2**60 + 3 * np.arange(ROWS), "name": [f"n{n}" for n in range(ROWS)]}
    # R's names of resampled rows, of which just under half are distinct whole numbers.
    ignored["X"] = np.concatenate([np.arange(1, 73), np.arange(1, 69) + 0.1, np.arange(1, 11)])
    return {"number": numbers, "date": dates, "category": categories, None: ignored | {"Unnamed: 0": small}}


def read(frame, as_text=False):
    table = read_in_memory(frame)
    table = dataclasses.replace(table, columns=[*table.columns]) if as_text else table
    columns = infer_frame_columns(frame, table)
    return columns, read_raw([(table, [column.position - 1 for column in columns])], columns)[0]


def test_typed_columns_get_their_kinds_and_the_cells_that_their_text_would_give():
    by_kind = typed_columns()
    frame = pd.DataFrame({name: values for columns in by_kind.values() for name, values in columns.items()})
    (columns, raw), (plain_columns, plain) = read(frame), read(frame, as_text=True)
    kinds = {name: kind for kind, names in by_kind.items() for name in names if kind}
    assert {column.name: column.kind for column in columns if not column.part} == kinds
    assert (columns, raw.spellings) == (plain_columns, plain.spellings)
    np.testing.assert_array_equal(raw.values, plain.values)
    cells = {column.name: values for column, values in zip(columns, raw.values.T, strict=True) if not column.part}
    np.testing.assert_array_equal(cells["zoned"], cells["times"])
    assert set(cells["one day"]) == {366 + 3 * 365 + 90}


def test_numbers_and_times_are_never_written_as_text(monkeypatch):
    by_kind = typed_columns()
    frame = pd.DataFrame({name: (by_kind["number"] | by_kind["date"])[name] for name in ("floats", "whole", "zoned")})
    monkeypatch.setattr("steadyfit.data.tables.typed._series_as_text", None)
    assert read(frame)[1].values.shape == (ROWS, 6)


@pytest.mark.parametrize(
    ("usual", "odd"),
    [
        ([None], 1.5),
        ([None], datetime.datetime(2024, 3, 31, tzinfo=datetime.UTC)),
        ([np.nan], "rare"),
        ([np.nan], True),
        ([0], 1),
        ([1, 2], None),
        ([1, 2], 2.5),
        ([1.234, 2.0], "?"),
        ([1, 2], 10**30),
        ([True, False], None),
        ([True, False], 1.5),
        ([True, False], "maybe"),
        (["a", "b"], b"\xff"),
        (["a", "b", "c", 1.0], 2),
        ([{"a": 1}], {"rare": 2}),
        ([pd.Timestamp("2024-03-31 12:00")], pd.Timestamp("2024-03-31", tz="Asia/Tokyo")),
        ([pd.Timestamp("2024-03-31 12:00")], datetime.date(2020, 1, 1)),
        ([pd.Timestamp("2024-03-31 12:00")], "?"),
    ],
    ids=repr,
)
def test_a_row_that_changes_a_columns_type_changes_neither_its_kind_nor_another_cell(usual, odd):
    values = usual * ROWS
    (columns, raw), (with_odd, more) = (read(pd.DataFrame({"x": each})) for each in (values, [odd, *values]))
    assert columns == with_odd

    def cells(raw):
        return np.array(raw.spellings[0])[raw.codes(0)] if columns[0].kind == "category" else raw.values[:, 0]

    np.testing.assert_array_equal(cells(raw), cells(more)[1:])


def test_a_categoricals_levels_declare_nothing():
    values = pd.Categorical([1.0, 2.0, None] * ROWS, categories=[2.0, "unused", 1.0])
    [column], raw = read(pd.DataFrame({"x": values}))
    assert (column.kind, column.categories, raw.spellings) == ("category", None, (("1", "2", ""),))


@pytest.mark.parametrize(("value", "message"), [(np.inf, "'inf' is not a number"), (1e39, "is too large")])
def test_a_number_that_cannot_be_used_is_refused_as_its_text_would_be(value, message):
    with pytest.raises(DataError, match=f"Row 2, column 'x': .*{message}"):
        read(pd.DataFrame({"x": [0.5, value] + [0.5] * ROWS}))
