import io
import zipfile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from steadyfit import DataError
from steadyfit.data.dataset import Dataset
from steadyfit.data.npz import read_npz
from tests.support.data import blobs, npz

GOOD = blobs()


def read(content):
    return read_npz(io.BytesIO(content if isinstance(content, bytes) else npz(content)))


def changed(change, prefix):
    return {name: change(array) if name.startswith(prefix) else array for name, array in GOOD.items()}


def with_value(name, row, value):
    array = GOOD[name].astype(np.float64)
    array[row] = value
    return GOOD | {name: array}


def test_features_are_kept_as_they_are():
    dataset = read(GOOD)
    np.testing.assert_array_equal(dataset.train.x, GOOD["x_train"])
    np.testing.assert_array_equal(dataset.test.y, GOOD["y_test"])
    info = dataset.info
    assert (info.train_rows, info.test_rows, info.shape, info.classes, info.pixels) == (120, 60, (6,), 3, None)


@pytest.mark.parametrize(
    "content",
    [
        pytest.param(npz(GOOD, np.savez_compressed), id="compressed"),
        pytest.param({name.replace("x_", "X_"): array for name, array in GOOD.items()}, id="capital X"),
        pytest.param(changed(lambda x: x.astype(">f8"), "x"), id="big-endian float64"),
        pytest.param(changed(np.asfortranarray, "x"), id="Fortran order"),
        pytest.param(changed(lambda y: y[:, None].astype(np.uint8), "y"), id="label column"),
        pytest.param(changed(lambda y: y.astype(np.float32), "y"), id="float labels"),
    ],
)
def test_the_same_values_saved_another_way_are_the_same_data_set(content, tmp_path):
    dataset = read(content)
    assert dataset.info == read(GOOD).info
    (tmp_path / "stored").write_bytes(dataset.to_bytes())
    np.testing.assert_array_equal(Dataset.load(tmp_path / "stored", dataset.info).train.x, GOOD["x_train"])


def test_one_changed_value_changes_the_hash():
    assert read(with_value("x_test", 0, 1)).info.sha256 != read(GOOD).info.sha256


@pytest.mark.parametrize("names", [[-1, 2, 10], ["ant", "bee", "Éland"], [b"ant", b"bee", b"cat"]])
def test_labels_are_numbered_in_sorted_order(names):
    dataset = read(changed(lambda y: np.array(names)[y], "y"))
    assert dataset.info.labels == tuple(name.decode() if isinstance(name, bytes) else str(name) for name in names)
    np.testing.assert_array_equal(dataset.train.y, GOOD["y_train"])


def test_x_and_y_are_split_and_each_training_row_can_be_traced():
    x, y = GOOD["x_train"], GOOD["y_train"]
    dataset = read({"x": x, "y": y, "x_public": GOOD["x_test"], "y_public": GOOD["y_test"]})
    assert (dataset.info.train_rows, dataset.info.test_rows, dataset.info.public_rows) == (96, 24, 60)
    np.testing.assert_array_equal(dataset.train.x, x[dataset.source_rows])
    np.testing.assert_array_equal(dataset.test.x, np.delete(x, dataset.source_rows, axis=0))


def test_images_get_their_channels_first():
    images = np.random.default_rng(0).integers(0, 256, (10, 3, 5, 7), dtype=np.uint8)
    y = np.arange(10) % 2
    for saved, expected in [(images, images), (images.transpose(0, 2, 3, 1), images), (images[:, 0], images[:, :1])]:
        dataset = read({"x_train": saved, "y_train": y, "x_test": saved, "y_test": y})
        np.testing.assert_array_equal(dataset.train.x, expected)
        assert len(dataset.info.pixels.mean) == expected.shape[1]


def huge_header():
    file, header = io.BytesIO(), {"descr": "<f8", "fortran_order": False, "shape": (10**9, 10**9)}
    with zipfile.ZipFile(file, "w") as archive:
        for name in ("x.npy", "y.npy"):
            with archive.open(name, "w") as member:
                np.lib.format.write_array_header_1_0(member, header)
    return file.getvalue()


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (changed(lambda y: y.astype(object), "y"), "y_train is an object array"),
        (with_value("x_train", 7, np.nan), r"x_train\[7\] holds NaN"),
        (with_value("x_test", 2, 1e300), r"x_test\[2\] .* too large"),
        (with_value("y_train", 5, np.nan), r"y_train\[5\] is nan"),
        (with_value("y_train", 5, 0.5), r"y_train\[5\] is 0.5"),
        (with_value("y_test", 4, 9), r"y_test\[4\] is 9, a class that y_train lacks"),
        (GOOD | {"y_train": GOOD["y_train"][:-1]}, "120 rows but y_train has 119"),
        (GOOD | {"x_test": GOOD["x_test"][:, :5]}, r"shape \(5,\).*shape \(6,\)"),
        (GOOD | {"y_test": GOOD["y_test"].astype(str)}, "text and the other numbers"),
        (GOOD | {"x_test": GOOD["x_test"][:0]}, "at least one row"),
        (GOOD | {"x_pubic": GOOD["x_test"]}, "x_pubic"),
        (GOOD | {"x_public": GOOD["x_test"]}, "Save exactly"),
        (changed(lambda y: np.eye(3)[y], "y"), "one-hot"),
        (changed(lambda y: y * 0, "y"), "only one class"),
        (changed(lambda x: x.astype(complex), "x"), "real numbers"),
        (changed(lambda x: np.zeros((len(x), 8, 8, 4), np.uint8), "x"), "alpha"),
        ({"x": GOOD["x_train"], "y": np.arange(120).clip(10)}, "not measurements"),
        ({"x": GOOD["x_train"][:4], "y": [0, 0, 1, 1]}, "three rows"),
        (changed(lambda y: np.array(["a", "b", None])[y].astype(str), "y"), "is 'None', which is how a missing"),
        (changed(lambda y: np.array(["a", "b", np.nan])[y], "y"), "is 'nan'"),
        (npz(GOOD)[:-30], "cut off"),
        (npz(GOOD)[:1000], "cut off"),
        (b"", "not a whole .npz"),
        (b"a,b\n1,2\n", "another format"),
        (huge_header(), "memory"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_with_its_cause(content, words):
    with pytest.raises(DataError, match=words):
        read(content)


@settings(max_examples=400)
@given(st.sampled_from([np.savez, np.savez_compressed]), st.integers(0, 10**6), st.integers(1, 255))
@pytest.mark.slow
def test_a_damaged_byte_is_refused_or_harmless_and_never_misread(save, position, flip):
    arrays = {name: array[:9] for name, array in GOOD.items()}
    content = bytearray(npz(arrays, save))
    content[position % len(content)] ^= flip
    try:
        info = read(bytes(content)).info
    except DataError:
        return
    assert info == read(arrays).info
