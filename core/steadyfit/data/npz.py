"""Read a user's `.npz` file into a data set, or say exactly what is wrong with it."""

import math
import tokenize
import zipfile
from pathlib import Path
from typing import IO

import numpy as np

from steadyfit.base.arrays import Array
from steadyfit.base.errors import DataError
from steadyfit.base.hashing import content_hash
from steadyfit.base.messages import printable
from steadyfit.data.dataset import UPLOADED_PIXELS, Dataset, Examples, named_arrays
from steadyfit.data.files import ARCHIVE_ERRORS
from steadyfit.data.splits import hold_out_test
from steadyfit.spec.dataset_info import DatasetInfo

_LAYOUTS = (
    {"x", "y"},
    {"x", "y", "x_public", "y_public"},
    {"x_train", "y_train", "x_test", "y_test"},
    {"x_train", "y_train", "x_test", "y_test", "x_public", "y_public"},
)
# What astype(str) makes of a missing value.
_MISSING_LABELS = ("", "nan", "None", "<NA>")
# NumPy's header parser raises the last three on bytes that make no sense.
_READ_ERRORS = (*ARCHIVE_ERRORS, tokenize.TokenError, SyntaxError, TypeError)


def read_npz(source: Path | IO[bytes], max_bytes: float = math.inf) -> Dataset:
    """Read the data set in an `.npz` file. Nothing is unpickled, and at most `max_bytes` are unpacked.

    Raises `DataError`.
    """
    arrays = _read_arrays(source, max_bytes)
    suffixes = [suffix for suffix in ("", "_train", "_test", "_public") if f"x{suffix}" in arrays]
    inputs = {suffix: _inputs(f"x{suffix}", arrays[f"x{suffix}"]) for suffix in suffixes}
    labels = {suffix: _labels(f"y{suffix}", arrays[f"y{suffix}"]) for suffix in suffixes}
    main = suffixes[0]
    classes = _classes(f"y{main}", labels[main])

    parts = {}
    for suffix in suffixes:
        _check_agreement(suffix, main, inputs, labels)
        parts[suffix] = Examples(inputs[suffix], np.searchsorted(classes, labels[suffix]).astype(np.int64))

    source_rows = None
    if "" in parts:
        source_rows, test_rows = hold_out_test(parts[""].y)
        if not len(test_rows):
            raise DataError(
                "No class in y has the three rows that a test split needs. Add rows, or save x_train, y_train, "
                "x_test and y_test."
            )
        parts["_train"], parts["_test"] = parts[""].take(source_rows), parts[""].take(test_rows)
    train, test, public = parts["_train"], parts["_test"], parts.get("_public")
    info = DatasetInfo(
        sha256=content_hash(named_arrays(train, test, public)),
        train_rows=len(train),
        test_rows=len(test),
        public_rows=len(public) if public else 0,
        shape=train.x.shape[1:],
        classes=len(classes),
        labels=tuple(printable(str(label)) for label in classes),
        pixels=UPLOADED_PIXELS[train.x.shape[1]] if train.x.dtype == np.uint8 else None,
    )
    return Dataset(info, train, test, public, source_rows)


def _read_arrays(source: Path | IO[bytes], max_bytes: float) -> dict[str, Array]:
    """Return the file's arrays by lower-case name, if the names are one of `_LAYOUTS`."""
    try:
        with zipfile.ZipFile(source) as archive:
            members = archive.namelist()
            names = [member.lower().removesuffix(".npy") for member in members]
            if len(set(names)) < len(names) or set(names) not in _LAYOUTS:
                raise DataError(
                    f"The file holds: {printable(', '.join(names)[:300]) or 'nothing'}. Save exactly x_train, "
                    "y_train, x_test and y_test, or x and y to have them split, by name, as in "
                    "numpy.savez(path, x=x, y=y). x_public and y_public may be added."
                )
            # zipfile reads no more of a member than its header declares.
            if (unpacked := sum(member.file_size for member in archive.infolist())) > max_bytes:
                raise DataError(
                    f"The arrays unpack to {unpacked:,} bytes, past the limit of {max_bytes:,}. Save fewer rows, "
                    "features as float32, or images as uint8."
                )
            return {name: _read_array(archive, member) for name, member in zip(names, members, strict=True)}
    except MemoryError:
        raise DataError("The arrays do not fit in memory. Save fewer rows or features.") from None
    except _READ_ERRORS as error:
        raise DataError(
            f"This is not a whole .npz file ({printable(str(error))[:200]}). It may be cut off or damaged, or "
            "of another format. Save it with numpy.savez and try again."
        ) from None


def _read_array(archive: zipfile.ZipFile, member: str) -> Array:
    with archive.open(member) as file:
        try:
            array = np.lib.format.read_array(file, allow_pickle=False)
        except ValueError as error:
            if "allow_pickle" not in str(error):
                raise
            raise DataError(
                f"{member.removesuffix('.npy')} is an object array, which could run code when read. Convert "
                "it to numbers with astype('float32'), or labels to text with astype(str), and save again."
            ) from None
        # zipfile checks the checksum only once it reaches the member's end.
        if file.read(1):
            raise ValueError(f"{member} is longer than its header says")
        return array


def _inputs(name: str, x: Array) -> Array:
    """Return `x` as uint8 images [n, channels, height, width], or else as float32 features [n, ...]."""
    if x.dtype.kind not in "biuf":
        raise DataError(f"{name} holds values of type {x.dtype}. Encode them as real numbers.")
    if x.ndim == 0 or x.size == 0:
        raise DataError(f"{name} has the shape {x.shape}. Give it at least one row and one feature.")
    if x.dtype == np.uint8 and x.ndim in (3, 4):
        return _channels_first(name, x)
    with np.errstate(over="ignore", invalid="ignore"):
        features = (x[:, None] if x.ndim == 1 else x).astype(np.float32, copy=False)
    if (row := _first_row(~np.isfinite(features))) is not None:
        raise DataError(
            f"{name}[{row}] holds NaN, infinity or a value too large for float32. Fill in or drop such rows."
        )
    return features


def _channels_first(name: str, images: Array) -> Array:
    if images.ndim == 3:
        return images[:, None]
    if images.shape[1] in UPLOADED_PIXELS:
        return images
    if images.shape[3] in UPLOADED_PIXELS:
        return images.transpose(0, 3, 1, 2)
    raise DataError(
        f"{name} is a uint8 array of shape {images.shape}, and images need 1 or 3 channels, first or last. "
        "Drop any alpha channel, or save it as float32 to use the values as they are."
    )


def _labels(name: str, y: Array) -> Array:
    """Return `y` as one whole number or one text for each row, of shape [n]."""
    if y.ndim == 2 and y.shape[1] == 1:
        y = y[:, 0]
    if y.ndim != 1:
        raise DataError(f"{name} has the shape {y.shape}. Give one label a row; for one-hot rows, argmax(axis=1).")
    if y.dtype.kind in "SU":
        text = np.strings.decode(y, "utf-8", "backslashreplace") if y.dtype.kind == "S" else y
        if (row := _first_row(np.isin(text, _MISSING_LABELS))) is not None:
            raise DataError(
                f"{name}[{row}] is '{text[row]}', which is how a missing value reads as text. Drop such rows, or "
                "if it is a class, give it another name."
            )
        return text
    if y.dtype.kind not in "biuf":
        raise DataError(f"{name} holds values of type {y.dtype}. Labels must be whole numbers or text.")
    with np.errstate(invalid="ignore"):
        whole = y.astype(np.int64)
    if (row := _first_row(whole != y)) is not None:
        raise DataError(
            f"{name}[{row}] is {y[row]}. Labels must be whole numbers or text, never NaN: fix or drop such rows."
        )
    return whole


def _classes(name: str, labels: Array) -> Array:
    """Return the distinct labels, sorted, unless they are too few or look like measurements."""
    classes, counts = np.unique(labels, return_counts=True)
    if len(classes) < 2:
        raise DataError(f"{name} holds only one class. A classifier needs rows of at least two.")
    if len(classes) > 20 and np.median(counts) < 3:
        raise DataError(
            f"{name} has {len(classes)} different values, most of them in only one or two rows. Labels must be "
            "classes, not measurements or ids: group them into classes."
        )
    return classes


def _check_agreement(suffix: str, main: str, inputs: dict[str, Array], labels: dict[str, Array]) -> None:
    """Check that one part's inputs and labels pair up, and look like those of the training rows."""
    x, y = inputs[suffix], labels[suffix]
    if len(x) != len(y):
        raise DataError(f"x{suffix} has {len(x)} rows but y{suffix} has {len(y)}. Give one label for each row.")
    if (x.dtype, x.shape[1:]) != (inputs[main].dtype, inputs[main].shape[1:]):
        raise DataError(
            f"Rows of x{suffix} are {x.dtype} of shape {x.shape[1:]}, but rows of x{main} are "
            f"{inputs[main].dtype} of shape {inputs[main].shape[1:]}. Prepare both in the same way."
        )
    if y.dtype.kind != labels[main].dtype.kind:
        raise DataError(f"One of y{main} and y{suffix} holds text and the other numbers. Label both alike.")
    if (row := _first_row(~np.isin(y, labels[main]))) is not None:
        raise DataError(
            f"y{suffix}[{row}] is {y[row].item()!r}, a class that y{main} lacks. Label both alike, or drop that class."
        )


def _first_row(faults: Array) -> int | None:
    """Return the number of the first row that has a true entry, or None."""
    rows = np.flatnonzero(faults.any(axis=tuple(range(1, faults.ndim))))
    return int(rows[0]) if len(rows) else None
