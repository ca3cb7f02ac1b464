"""A label with many classes of a few rows each is refused, since a release would list them all."""

import numpy as np
import pandas as pd
import pytest

from steadyfit.base.errors import DataError
from tests.support.data import npz
from tests.support.tables import as_csv, as_zip, encoded, read

PIXEL = encoded(np.zeros((1, 1), np.uint8))


def table(y, **fields):
    return read(as_csv(pd.DataFrame({"x": np.arange(len(y)) % 7, "y": y})), label="y", **fields)


def arrays(y, **fields):
    return read(npz({"x": np.arange(len(y)) % 7.0, "y": y}), **fields)


def archive(y, **fields):
    return read(as_zip({f"{label}/{row}.png": PIXEL for row, label in enumerate(y)}), **fields)


def labels(counts):
    return np.repeat(np.arange(len(counts)) * 100, counts)


each_format = pytest.mark.parametrize("read_as", [table, arrays, archive])


@each_format
@pytest.mark.parametrize("as_text", [False, True])
@pytest.mark.parametrize("counts", [[1] * 60, [500] + [1] * 11, [4] * 50, [50] * 30 + [9] * 21], ids=len)
def test_many_rare_classes_are_refused_with_the_remedies(read_as, as_text, counts):
    y = np.strings.add("case ", labels(counts).astype(str)) if as_text else labels(counts)
    with pytest.raises(DataError, match=f"has {len(counts)} different values.*`task=regression`.*`categories`"):
        read_as(y)


@each_format
@pytest.mark.parametrize("counts", [[3, 1], [30] + [2] * 10, [9] * 20, [10] * 25], ids=len)
def test_a_few_rare_classes_and_many_common_ones_are_accepted(read_as, counts):
    assert read_as(labels(counts)).info.classes == len(counts)


@each_format
def test_declared_classes_may_be_rare_and_keep_their_order(read_as):
    y, declared = labels([4] * 30), [7, *range(2900, -1, -100)]
    dataset = read_as(y, columns={"y": {"categories": declared}})
    assert dataset.info.labels == tuple(map(str, declared))
    assert sorted(declared[number] for number in dataset.train.y) == labels([3] * 30).tolist()
    with pytest.raises(DataError, match=r"none of the (declared )?classes"):
        read_as(y, columns={"y": {"categories": declared[:-1]}})
    with pytest.raises(DataError, match=r"listed once|one twice"):
        read_as(y, columns={"y": {"categories": [7, *declared]}})


@each_format
def test_declaring_the_classes_changes_neither_the_ledger_nor_the_split(read_as):
    plain, declared = read_as(labels([9, 6])), read_as(labels([9, 6]), columns={"y": {"categories": [100, 0]}})
    assert declared.train.y.tolist() == (1 - plain.train.y).tolist()
    assert declared.info.origin == plain.info.origin


def test_a_value_in_many_rows_of_one_person_is_rare():
    who = np.arange(360) // 12
    content = as_csv(pd.DataFrame({"who": who, "x": np.arange(360) % 7, "salary": 50_000 + 70 * who}))
    with pytest.raises(DataError, match="30 of them with fewer than 3 persons"):
        read(content, label="salary", person="who")


def test_spellings_of_one_class_count_together():
    y = [spelling for number in range(25) for spelling in [f"ward {number}", f"Ward {number}"] * 5]
    assert table(y).info.classes == 25


def test_house_prices_are_refused_as_classes_and_wine_grades_are_not(real_data):
    with pytest.raises(DataError, match=r"'median_house_value' has 3,842 different values.*`task=regression`"):
        read(real_data("housing.csv").read_bytes(), label="median_house_value")
    assert read(real_data("winequality-red.csv").read_bytes(), label="quality").info.classes == 6


def test_rare_classes_that_a_public_file_names_give_nothing_away():
    private, public = (pd.DataFrame({"x": np.arange(200) % 7 + start, "y": labels([8] * 25)}) for start in (0, 1000))
    assert read(as_csv(private), label="y", public_file=as_csv(public)).info.classes == 25
