"""Which tables have the same content, and which have most of another's rows."""

import dataclasses
import itertools

import numpy as np
import pandas as pd
import pytest

from steadyfit.data.tables.cell_hashes import CellHashes, ColumnValues
from steadyfit.data.tables.sketch import SAMPLE_ROWS, RowMatcher, Sketch
from steadyfit.data.tables.stored_cells import read_cell_hashes
from tests.support.tables import as_csv, as_xlsx, patients, read, signs

ALL = patients(400)
STORED = ALL[:200]


def hashes(content, label="outcome", **fields):
    content = content if isinstance(content, bytes) else as_csv(content)
    return read(content, label=label, **fields).cell_hashes["file"]


def hashes_of(array):
    columns = (np.unique(column.astype(float), return_inverse=True) for column in array.T)
    return CellHashes.of(ColumnValues(f"c{at}", values, {}, codes) for at, (values, codes) in enumerate(columns))


def share(stored, upload, is_deleted=False):
    sketch = Sketch.from_bytes(Sketch.of(stored).to_bytes())
    return RowMatcher(upload).compare(sketch, lambda: None if is_deleted else stored).share


def content(frame):
    return read(as_csv(frame), label="outcome").info.origin.content


@pytest.mark.parametrize("values", [(-1, 1), (1, 10), (0.5, 5), ("A+", "A-"), ("<=50K", ">50K"), ("+", "-")])
def test_unrelated_tables_of_two_values_differ_in_content(values):
    first, second = (signs(seed=seed).replace(dict(zip((-1, 1), values, strict=True))) for seed in range(2))
    assert content(first) == content(first.iloc[::-1, ::-1]) != content(second)


def test_tables_with_the_same_columns_in_other_rows_differ_in_content():
    assert content(STORED) != content(STORED.assign(dose=np.roll(STORED.dose, 1)))


NEXT_MONTH = {
    "more rows": lambda: hashes(ALL),
    "a few of the rows": lambda: hashes(STORED[:25]),
    "sorted, as a workbook": lambda: hashes(as_xlsx(ALL.sort_values("dose").iloc[:, ::-1])),
    "decimal commas": lambda: hashes(as_csv(ALL, sep=";", decimal=",")),
    "float32": lambda: hashes(ALL.astype({"dose": "float32"}).astype({"dose": "float64"}).to_parquet()),
    "no header, and other places": lambda: hashes(as_csv(ALL.iloc[:, ::-1], header=False), label="1"),
    "other names": lambda: hashes(ALL.set_axis([*"abcde"], axis=1), label="e"),
    "read otherwise": lambda: hashes(ALL, "income", task="regression", columns={"dose": "ignored"}),
    "a column more": lambda: hashes(ALL.assign(height=np.arange(400) % 47)),
    "a running number": lambda: hashes(ALL[::-1].assign(number=range(400))),
    "a data frame's index": lambda: hashes(as_csv(ALL.set_axis(np.arange(400) ** 2), index=True)),
    "the day of its export": lambda: hashes(ALL.assign(day="2025-02-01", batch="February")),
}


@pytest.mark.parametrize("how", NEXT_MONTH)
@pytest.mark.slow
def test_a_table_with_the_rows_of_another_is_recognised_even_from_its_sketch(how):
    stored = hashes(STORED.assign(number=range(200), day="2025-01-01", batch="January"))
    assert share(stored, NEXT_MONTH[how](), is_deleted=True) == 1


def test_a_dropped_or_recoded_column_takes_the_stored_cells():
    for upload in (ALL.drop(columns=["town", "weight"]), ALL.assign(town=ALL.town.str.len())):
        assert (share(hashes(STORED), hashes(upload)), share(hashes(STORED), hashes(upload), True)) == (1, None)


@pytest.mark.parametrize(("start", "expected"), [(98, 0.51), (100, None), (200, None)])
def test_most_is_more_than_half(start, expected):
    assert share(hashes(STORED), hashes(ALL[start : start + 200])) == expected


def test_a_large_table_is_judged_by_its_sample_unless_the_upload_is_small():
    rows = np.random.default_rng(0).integers(0, 1000, (100_000, 4))
    sketch = Sketch.of(stored := hashes_of(rows[:50_000]))
    assert len(sketch.hashes) == SAMPLE_ROWS

    def judged(upload):
        return RowMatcher(hashes_of(upload)).compare(sketch, lambda: pytest.fail("The cells were loaded")).share

    assert judged(rows[15_000:65_000]) == pytest.approx(0.7, abs=0.05)
    assert judged(rows[30_000:80_000]) is judged(rows[98_000:]) is None
    assert share(stored, hashes_of(rows[49_970:50_010])) == 0.75


@pytest.mark.slow
def test_unrelated_tables_of_yes_and_no_never_match_however_many_rows_they_share():
    rng = np.random.default_rng(0)
    sizes, chances = [(40, 40), (3000, 3000), (300, 6000)], [(0.5, 0.5), (0.1, 0.1), (0.3, 0.2), (0.2, 0.3)]
    for width, size, chance in itertools.product(range(2, 20), sizes, chances):
        first, second = (
            np.column_stack([np.arange(rows), rng.random((rows, width)) < yes])
            for rows, yes in zip(size, chance, strict=True)
        )
        assert share(hashes_of(first), hashes_of(second)) is None, (width, size, chance)


def test_a_table_of_signs_with_enough_columns_matches_its_successor():
    assert share(hashes(signs(300, 20)[:280]), hashes(signs(300, 20))) == 1


@pytest.mark.parametrize(
    "fields",
    [{}, {"label": "income", "task": "regression"}, {"test_file": as_csv(patients(seed=1).assign(cost=1, ward=20))}],
    ids=["classes", "regression", "test file"],
)
def test_the_hashes_of_a_table_stored_without_them_are_recovered_from_its_encoding(fields, tmp_path):
    cost = np.where(np.arange(200) % 3, 0, STORED.income * 7.31).round(2)
    table = STORED.assign(cost=cost, weight=STORED.weight.mask(cost > 4e5), ward=pd.Series([1, 20, None] * 70)[:200])
    dataset = read(as_csv(table), **{"label": "outcome", "columns": {"ward": "category"}, **fields})
    for stored in (dataset, dataclasses.replace(dataset, cell_hashes={})):
        (tmp_path / "arrays").write_bytes(stored.to_bytes())
        found, made = read_cell_hashes(tmp_path / "arrays", dataset.info, "file"), dataset.cell_hashes["file"]
        assert sorted(found.cells.T.tolist()) == sorted(made.cells.T.tolist())
        assert (found.names.tolist(), found.histograms.tolist()) == (made.names.tolist(), made.histograms.tolist())
