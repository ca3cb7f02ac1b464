"""Tables and `.npz` files read with `task=regression`."""

import numpy as np
import pandas as pd
import pytest

import steadyfit
from steadyfit.base.errors import DataError
from steadyfit.data.tables.new_rows import encode_new_rows
from steadyfit.spec.columns import Encoding
from tests.support.data import npz
from tests.support.tables import as_csv, as_xlsx, as_zip, edited, pictures, read


def homes(rows=100, seed=0):
    rng = np.random.default_rng(seed)
    area, rooms = rng.integers(300, 2000, rows) / 10, rng.integers(1, 5, rows)
    price = 3000 * area + 9000 * rooms + rng.normal(0, 5000, rows)
    return pd.DataFrame({"area": area, "price": price, "rooms": rooms, "town": rng.choice(["Bern", "Thun"], rows)})


HOMES = homes()
X, Y = HOMES[["area"]].to_numpy(), HOMES["rooms"].to_numpy()


def regression(content, **fields):
    return read(content, **{"label": "price", "task": "regression", **fields})


def test_a_target_keeps_every_digit_and_is_scaled_by_its_training_rows():
    dataset = regression(as_csv(HOMES))
    info, prices = dataset.info, HOMES["price"].to_numpy()[dataset.source_rows]
    assert dataset.train.y.dtype == np.float64
    assert dataset.train.y.tolist() == prices.tolist()
    assert (info.task, info.classes, info.labels, info.train_rows, info.test_rows) == ("regression", 0, None, 80, 20)
    assert dict(info.target) == {
        "mean": prices.mean(),
        "std": prices.std(),
        "is_from_private_rows": True,
        "range": None,
    }
    label = info.columns[1]
    assert (label.kind, label.mean, label.categories, label.from_private_rows) == (
        ("label", prices.mean(), None, ("scale",))
    )


def test_a_declared_scale_comes_before_the_public_rows_and_neither_is_private():
    public = homes(30, seed=1)
    fitted = regression(as_csv(HOMES), public_file=as_csv(public)).info
    declared = regression(as_csv(HOMES), public_file=as_csv(public), columns={"price": {"mean": 4e5, "std": 1e5}}).info
    assert (fitted.target.mean, fitted.target.std) == pytest.approx((public.price.mean(), public.price.std(ddof=0)))
    assert (declared.target.mean, declared.target.std) == (4e5, 1e5)
    assert fitted.sha256 != declared.sha256
    for info in (fitted, declared):
        assert (info.target.is_from_private_rows, info.columns[1].from_private_rows) == (False, ())


@pytest.mark.parametrize(
    "saved",
    [
        lambda frame: as_csv(frame, sep=";", decimal=","),
        lambda frame: as_csv(frame.assign(price=frame.price.map("{:,.2f}".format))),
        lambda frame: as_csv(frame.assign(price=frame.price.map("{:,.2f}".format).str.replace(",", "'"))),
        lambda frame: frame.to_parquet(),
        as_xlsx,
    ],
)
def test_a_target_is_the_same_however_its_numbers_are_written(saved):
    cents = HOMES.round(2)
    assert regression(saved(cents)).info.sha256 == regression(as_csv(cents)).info.sha256


@pytest.mark.parametrize(
    ("cell", "words"),
    [
        ("ask", "'ask' is text.*leave out `task`"),
        ("120000 sqm", "'120000 sqm' is text.*without units"),
        ("", "an empty cell stands for a missing target.*delete such rows"),
        ("NaN", "'NaN' stands for a missing target"),
        ("-1.0", "'-1.0' stands for a missing target"),
        ("-inf", "'-inf' is infinite"),
        ("1e999", "'1e999' is too large"),
    ],
)
@pytest.mark.parametrize("part", ["file", "test_file"])
def test_a_bad_target_is_refused_with_its_row_and_value(cell, words, part):
    files = {"file": as_csv(HOMES), part: edited(homes(seed=1), 7, "price", cell)}
    with pytest.raises(DataError, match=f"^{'test_file: ' * (part != 'file')}Row 7, column 'price': {words}"):
        regression(files.pop("file"), **files, columns={"price": {"missing": [-1]}})


@pytest.mark.parametrize(
    ("frame", "fields", "words"),
    [
        (HOMES.assign(price=0.1), {}, "'price' is 0.1 in all 80 training rows"),
        (HOMES, {"public_file": as_csv(homes(9, 1).assign(price=5))}, "is 5 in all 9 public rows.*declare its `mean`"),
        (HOMES, {"columns": {"price": {"categories": [1, 2]}}}, "gives it `categories`. Remove"),
        (HOMES, {"columns": {"price": "ignored"}}, "gives it the kind `ignored`"),
        (HOMES, {"columns": {"price": {"mean": 0, "std": 1e-40}}}, "too far from its mean"),
        (HOMES, {"task": "classification", "columns": {"price": "number"}}, "set `task=regression`"),
        (HOMES[:2], {}, "lacks the three rows"),
    ],
)
def test_a_target_that_cannot_be_learnt_is_refused(frame, fields, words):
    with pytest.raises(DataError, match=words):
        regression(as_csv(frame), **fields)


def test_an_archive_of_images_has_no_target():
    with pytest.raises(DataError, match=r"`task` cannot be regression.*\.npz"):
        read(as_zip(pictures(3)), task="regression")


def test_a_fifth_of_the_persons_is_held_out_whole():
    who = np.arange(100) // 4
    dataset = regression(as_csv(HOMES.assign(who=who)), person="who")
    assert (dataset.info.persons, dataset.info.test_rows) == (20, 20)
    assert set(np.bincount(who[dataset.source_rows])) == {0, 4}


@pytest.mark.parametrize(
    ("content", "fields", "is_split_alike"),
    [
        (as_csv(HOMES), {"label": "rooms"}, False),
        (as_csv(HOMES), {"label": "rooms", "test_file": as_csv(homes(20, 1))}, True),
        (npz({"x": X, "y": Y}), {}, False),
        (npz({"x": X, "y": Y.astype("float32"), "x_public": X[:9] + 1, "y_public": Y[:9]}), {}, False),
        (npz({"x_train": X[:70], "y_train": Y[:70], "x_test": X[70:], "y_test": Y[70:]}), {}, True),
    ],
    ids=range(5),
)
def test_both_tasks_have_one_ledger_and_share_an_arrangement_only_with_the_same_rows(content, fields, is_split_alike):
    classes, numbers = read(content, **fields), read(content, task="regression", **fields)
    assert classes.info.sha256 != numbers.info.sha256
    assert classes.info.origin.content == numbers.info.origin.content
    assert np.array_equal(classes.source_rows, numbers.source_rows) == is_split_alike
    assert (classes.info.origin.arrangement == numbers.info.origin.arrangement) == is_split_alike


@pytest.mark.parametrize("has_header", [True, False])
def test_new_rows_may_have_the_target_or_lack_it(has_header):
    dataset = regression(as_csv(HOMES, header=has_header), label=2, header=has_header)
    encoding = Encoding.model_validate_json(Encoding.of(dataset.info.columns, has_header).model_dump_json())
    for rows in (HOMES, HOMES.assign(price="unknown"), HOMES.drop(columns="price")):
        assert np.array_equal(encode_new_rows(rows, encoding)[dataset.source_rows], dataset.train.x)


def test_an_npz_of_images_has_a_target_whose_scale_can_be_declared():
    images = np.random.default_rng(0).integers(0, 256, (100, 4, 4), dtype=np.uint8)
    content = npz({"x": images, "y": HOMES[["price"]].to_numpy()})
    fitted = read(content, task="regression")
    declared = read(content, task="regression", columns={"y": {"mean": 4e5, "std": 1e5}}).info
    assert (fitted.info.shape, fitted.info.pixels.max_value, fitted.info.classes) == ((1, 4, 4), 255, 0)
    assert fitted.train.y.tolist() == HOMES.price[fitted.source_rows].tolist()
    assert (fitted.info.target.mean, fitted.info.target.is_from_private_rows) == (fitted.train.y.mean(), True)
    assert dict(declared.target) == {"mean": 4e5, "std": 1e5, "is_from_private_rows": False, "range": None}
    assert declared.origin == fitted.info.origin


@pytest.mark.parametrize(
    ("y", "fields", "words"),
    [
        (np.where(np.arange(100) == 4, "ask", Y.astype(str)), {}, r"y\[4\] is the text 'ask'"),
        (np.where(np.arange(100) == 4, np.nan, Y), {}, r"y\[4\] is nan.*finite"),
        (np.where(np.arange(100) == 4, np.inf, Y), {}, r"y\[4\] is inf.*finite"),
        (np.ones(100), {}, "y is 1 in all 80 training rows"),
        (np.ones((100, 2)), {}, "one target a row"),
        (Y, {"columns": {"y": {"categories": [1, 2, 3, 4]}}}, "gives it `categories`"),
        (Y, {"columns": {"x": "ignored"}}, "except for an entry `y`"),
        (Y + 0.5, {"task": "classification"}, "set `task=regression`"),
    ],
)
def test_a_bad_target_in_an_npz_is_refused(y, fields, words):
    with pytest.raises(DataError, match=words):
        read(npz({"x": X, "y": y}), **{"task": "regression", **fields})


def test_a_local_run_takes_the_task_in_data_read(tmp_path):
    (path := tmp_path / "homes.csv").write_bytes(as_csv(HOMES))
    data = {"dataset": str(path), "read": {"label": "price", "task": "regression"}}
    assert steadyfit.run({"data": data, "replicas": {"count": 4}}).summary.metrics["r2"] > 0.9
