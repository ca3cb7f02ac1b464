"""`header` set to true is refused for a row of data, and holds for every real header."""

import numpy as np
import pandas as pd
import pytest

import steadyfit
from steadyfit.base.errors import DataError
from tests.support.tables import as_csv, as_xlsx, patients, read, signs

REFUSED = "Row 1 was given as the header, but it holds values like those below it"
RNG = np.random.default_rng(0)
ROWS = 120


def words(*choices):
    return np.resize(choices, ROWS)


def fractions(columns):
    return RNG.normal(size=(ROWS, columns)).round(3).T


def counts(columns, below=10):
    return RNG.integers(0, below, (columns, ROWS))


def table(names, *columns):
    return pd.DataFrame(dict(zip(names, columns, strict=True)))


LABELS = words("no", "yes")
DATA = {
    "mixed": (patients(), {}),
    "repeated cells": (signs(), {}),
    "only words": (table("abc", words("red", "blue"), words("s", "m", "l"), words("no", "no", "yes", "no", "yes")), {}),
    "fractions and a class": (table("abcd", *fractions(3), words(0, 1)), {}),
    "falling, as in iris": (table("abc", 5 + fractions(1)[0], 2 + fractions(1)[0] / 9, words(0, 1, 2)), {}),
    "whole numbers": (table("abc", 20 + counts(1, 60)[0], 100 + counts(1, 90)[0], words(1, 0)), {}),
    "a target": (table("abcdefg", *fractions(7)), {"task": "regression"}),
    "dates": (table("abc", pd.date_range("2024-01-05", periods=ROWS), *fractions(2)), {"task": "regression"}),
}
HEADERS = {
    "from 0": table(range(4), *counts(3), words(0, 1, 2, 3)),
    "from 1": table(range(1, 5), *counts(3), words(1, 2, 3, 4)),
    "two columns": table(range(2), *counts(1), words(0, 1)),
    "some positions": table([4, 2, 0], *counts(2), words(0, 1)),
    "positions over fractions": table([17, 42, 0], *(30 * fractions(2)), words(0, 1)),
    "years": table([2019, 2020, 2021, 2022], *counts(3, 5000), words(0, 1)),
    "codes": table([7157, 672, 1956, 1], *fractions(3), words(0, 1)),
    "questions": table([1.1, 1.2, 2.1, 3], *counts(3, 5), words(1, 2, 3)),
    "thresholds": table([0.05, 0.1, 0.5, 0.9], *fractions(3), words(0, 1)),
    "numbers and a label": table([3, 8, 5, "y"], *counts(3), words(0, 1)),
    "a label named as its class": table(["length", "spam"], *counts(1), words("spam", "ham")),
    "several named so": table(
        ["male", "smoker", "town", "spam"],
        *(
            RNG.choice(each, ROWS)
            for each in (["male", "female"], ["smoker", "never"], ["Bern", "Chur"], ["spam", "ham"])
        ),
    ),
    "codes between names": table(["id", 3, 8, 5, 7, 1, 9, 2, 6, "y"], np.arange(ROWS), *counts(8), words(0, 1)),
    "dates as names": table(["2024-01-01", "2024-02-01", 1], *counts(2), words(0, 1)),
}


@pytest.mark.parametrize("case", DATA)
@pytest.mark.parametrize("write", [as_csv, as_xlsx])
def test_a_row_of_data_is_refused_as_a_header(case, write):
    frame, options = DATA[case]
    content = write(frame, header=False)
    with pytest.raises(DataError, match=REFUSED):
        read(content, label="-1", header=True, **options)
    info = read(content, label="-1", header=False, **options).info
    assert info.train_rows + info.test_rows == ROWS


@pytest.mark.parametrize(
    ("first", "below"),
    [
        (">89,Bern,m,3,no", table("abcde", *counts(1, 80), words("Bern", "Chur"), words(*"mf"), *counts(1), LABELS)),
        ("unknown,0.3,-0.7,0.1,0.5,1", table("abcdef", *fractions(5), words(0, 1))),
        ("30,40,50,no", table("abcd", *counts(3, 80), LABELS)),
        ("1,no", table("ab", *fractions(1), LABELS)),
        ("P1000,2.0,no", table("abc", [f"P{n}" for n in range(ROWS)], *fractions(1), LABELS)),
    ],
)
def test_one_odd_cell_or_round_numbers_do_not_make_data_a_header(first, below):
    with pytest.raises(DataError, match=REFUSED):
        read(f"{first}\n".encode() + as_csv(below, header=False), label="-1", header=True)


@pytest.mark.parametrize("case", HEADERS)
def test_a_header_that_looks_somewhat_like_data_holds(case):
    frame = HEADERS[case]
    info = read(as_csv(frame), label="-1", header=True).info
    assert [column.name for column in info.columns] == [*map(str, frame.columns)]
    assert info.train_rows + info.test_rows == ROWS


@pytest.mark.parametrize("part", ["test_file", "public_file"])
def test_a_further_file_is_checked_too(part):
    with pytest.raises(DataError, match=f"{part}: {REFUSED}"):
        read(as_csv(patients()), label="outcome", header=True, **{part: as_csv(patients(seed=1), header=False)})


def test_a_local_run_refuses_it_in_a_file_and_in_a_frame_that_pandas_misread(tmp_path):
    (path := tmp_path / "rows.csv").write_bytes(as_csv(patients(), header=False))
    for dataset, forced in ((str(path), {"header": True}), (pd.read_csv(path), {})):
        with pytest.raises(DataError, match=REFUSED):
            steadyfit.run({"data": {"dataset": dataset, "read": {"label": -1, **forced}}})
