"""Read a user's `.npz` file into a data set, or say exactly what is wrong with it."""

import math
import tokenize
import zipfile
from pathlib import Path
from typing import IO

import numpy as np

from steadyfit.base.arrays import Array, Indices
from steadyfit.base.errors import DataError
from steadyfit.base.hashing import content_hash
from steadyfit.base.messages import printable
from steadyfit.data.dataset import UPLOADED_PIXELS, Dataset, Examples, named_arrays
from steadyfit.data.files import ARCHIVE_ERRORS, TooLargeError
from steadyfit.data.npz_labels import BySuffix, first_row, number_classes, read_labels, read_targets
from steadyfit.data.splits import hold_out_test, strata
from steadyfit.data.targets import check_target_declaration, scale_arrays, target_scale
from steadyfit.spec.dataset_info import DatasetInfo, Lineage
from steadyfit.spec.tables import Declaration, TaskName

_LAYOUTS = (
    {"x", "y"},
    {"x", "y", "x_public", "y_public"},
    {"x_train", "y_train", "x_test", "y_test"},
    {"x_train", "y_train", "x_test", "y_test", "x_public", "y_public"},
)
# NumPy's header parser raises the last three on bytes that make no sense.
_READ_ERRORS = (*ARCHIVE_ERRORS, tokenize.TokenError, SyntaxError, TypeError)


def read_npz(
    source: Path | IO[bytes],
    max_bytes: float = math.inf,
    task: TaskName = "classification",
    declared: Declaration | None = None,
) -> Dataset:
    """Read the data set in an `.npz` file. Nothing is unpickled, and at most `max_bytes` are unpacked.

    `declared` is what the user knows of `y`: its classes, or its scale. Raises `DataError`.
    """
    arrays, declared = _read_arrays(source, max_bytes), declared or Declaration()
    suffixes = [suffix for suffix in ("", "_train", "_test", "_public") if f"x{suffix}" in arrays]
    inputs = {suffix: _inputs(f"x{suffix}", arrays[f"x{suffix}"]) for suffix in suffixes}
    read = read_targets if task == "regression" else read_labels
    labels = {suffix: read(f"y{suffix}", arrays[f"y{suffix}"]) for suffix in suffixes}
    main = suffixes[0]
    for suffix in suffixes:
        _check_agreement(suffix, main, inputs, labels)
    if task == "regression":
        check_target_declaration(f"y{main}", declared)
        classes, y = None, {suffix: values.astype(np.float64) + 0.0 for suffix, values in labels.items()}
    else:
        classes, y = number_classes(labels, declared)

    train, test, public, source_rows = _split(inputs, y)
    if not len(test):
        lacks = "The file lacks" if task == "regression" else "No class in y has"
        raise DataError(
            f"{lacks} the three rows that a test split needs. Add rows, or save x_train, y_train, x_test and y_test."
        )
    target = None if classes else target_scale(f"y{main}", declared, train.y, public.y if public else None)
    info = DatasetInfo(
        are_classes_checked=True,
        sha256=content_hash(named_arrays(train, test, public) | scale_arrays(target)),
        train_rows=len(train),
        test_rows=len(test),
        public_rows=len(public) if public else 0,
        shape=train.x.shape[1:],
        classes=len(classes or ()),
        labels=classes,
        pixels=UPLOADED_PIXELS[train.x.shape[1]] if train.x.dtype == np.uint8 else None,
        lineage=_lineage(inputs, labels, source_rows) if target or declared.categories else None,
        target=target,
    )
    return Dataset(info, train, test, public, source_rows)


def _split(inputs: BySuffix, y: BySuffix) -> tuple[Examples, Examples, Examples | None, Indices | None]:
    """Return the training, test and public examples; and the training rows' numbers, if the file has no own split."""
    parts = {suffix: Examples(x, y[suffix]) for suffix, x in inputs.items()}
    if "" not in parts:
        return parts["_train"], parts["_test"], parts.get("_public"), None
    kept, held_out = hold_out_test(strata(y[""]))
    return parts[""].take(kept), parts[""].take(held_out), parts.get("_public"), kept


def _lineage(inputs: BySuffix, labels: BySuffix, source_rows: Indices | None) -> Lineage:
    """Return the lineage that puts any reading of a file in the ledger of its reading with no options.

    That one has no lineage: its own hash names its ledger, and its arrangement is "". So this hashes what it would
    be, with each distinct label as a class. Ledgers are kept under this hash: never change it.
    """
    distinct = np.unique(next(iter(labels.values())))
    ranks = {suffix: np.searchsorted(distinct, y).astype(np.int64) for suffix, y in labels.items()}
    train, test, public, plain_rows = _split(inputs, ranks)
    content = content_hash(named_arrays(train, test, public))
    if source_rows is None or plain_rows is None or np.array_equal(source_rows, plain_rows):
        return Lineage(content=content)
    return Lineage(content=content, arrangement=content_hash({"rows": source_rows}))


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
                raise TooLargeError(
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
    if (row := first_row(~np.isfinite(features))) is not None:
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


def _check_agreement(suffix: str, main: str, inputs: BySuffix, labels: BySuffix) -> None:
    """Check that one part's inputs and labels pair up, and look like those of the training rows."""
    x, y = inputs[suffix], labels[suffix]
    if len(x) != len(y):
        raise DataError(f"x{suffix} has {len(x)} rows but y{suffix} has {len(y)}. Give one label for each row.")
    if (x.dtype, x.shape[1:]) != (inputs[main].dtype, inputs[main].shape[1:]):
        raise DataError(
            f"Rows of x{suffix} are {x.dtype} of shape {x.shape[1:]}, but rows of x{main} are "
            f"{inputs[main].dtype} of shape {inputs[main].shape[1:]}. Prepare both in the same way."
        )
