"""Read the `y` arrays of an `.npz` file, as classes or as the numbers that a regression predicts."""

import re

import numpy as np

from steadyfit.base.arrays import Array
from steadyfit.base.errors import DataError
from steadyfit.base.messages import printable
from steadyfit.data.classes import check_declared_classes, rare_classes_fault
from steadyfit.data.targets import LARGEST
from steadyfit.spec.tables import Declaration

# A file's `x` or `y` arrays by the rest of their names: "", "_train", "_test" or "_public". The first is trained on.
BySuffix = dict[str, Array]

# What astype(str) makes of a missing value.
_MISSING_LABELS = ("", "nan", "None", "<NA>")
_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")


def read_labels(name: str, y: Array) -> Array:
    """Return `y` as one whole number or one text for each row, of shape [n]."""
    y = _one_a_row(name, y, "Give one label a row; for one-hot rows, argmax(axis=1).")
    if y.dtype.kind == "U":
        if (row := first_row(np.isin(y, _MISSING_LABELS))) is not None:
            raise DataError(
                f"{name}[{row}] is '{y[row]}', which is how a missing value reads as text. Drop such rows, or "
                "if it is a class, give it another name."
            )
        return y
    if y.dtype.kind not in "biuf":
        raise DataError(f"{name} holds values of type {y.dtype}. Labels must be whole numbers or text.")
    with np.errstate(invalid="ignore"):
        whole = y.astype(np.int64)
    if (row := first_row(whole != y)) is not None:
        raise DataError(
            f"{name}[{row}] is {y[row]}. Labels must be whole numbers or text, never NaN: fix or drop such rows."
            + " To predict a number, set `task=regression`." * bool(np.isfinite(y[row]))
        )
    return whole


def read_targets(name: str, y: Array) -> Array:
    """Return `y` as one finite number for each row, of shape [n] and in the type that it was saved in."""
    y = _one_a_row(name, y, "Give one target a row: a model predicts one number.")
    if y.dtype.kind == "U" and len(y):
        at = next((at for at, text in enumerate(y) if not _NUMBER.fullmatch(text)), 0)
        raise DataError(
            f"{name}[{at}] is the text {str(y[at])[:40]!r}, and a regression target must be a number. Save numbers, "
            "as with astype(float); or if these are classes, leave out `task`."
        )
    if y.dtype.kind not in "biuf":
        raise DataError(f"{name} holds values of type {y.dtype}. A regression target must be a real number.")
    if (row := first_row(~(np.abs(y.astype(np.float64)) <= LARGEST))) is not None:
        raise DataError(
            f"{name}[{row}] is {y[row]}, and a target must be a finite number that float32 can hold. Fill in or "
            "drop such rows."
        )
    return y


def number_classes(labels: BySuffix, declared: Declaration) -> tuple[tuple[str, ...], BySuffix]:
    """Return the classes' names, and each row's class number [n] in each part of the file."""
    main = next(iter(labels))
    for suffix, y in labels.items():
        if y.dtype.kind != labels[main].dtype.kind:
            raise DataError(f"One of y{main} and y{suffix} holds text and the other numbers. Label both alike.")
    if names := declared.categories:
        numbers = {suffix: _number_as_declared(f"y{suffix}", y, names) for suffix, y in labels.items()}
        return tuple(map(printable, names)), numbers
    classes = _classes(f"y{main}", labels[main])
    for suffix, y in labels.items():
        if (row := first_row(~np.isin(y, classes))) is not None:
            raise DataError(
                f"y{suffix}[{row}] is {y[row].item()!r}, a class that y{main} lacks. Label both alike, or drop that "
                "class."
            )
    numbers = {suffix: np.searchsorted(classes, y).astype(np.int64) for suffix, y in labels.items()}
    return tuple(printable(str(label)) for label in classes), numbers


def first_row(faults: Array) -> int | None:
    """Return the number of the first row that has a true entry, or None."""
    rows = np.flatnonzero(faults.any(axis=tuple(range(1, faults.ndim))))
    return int(rows[0]) if len(rows) else None


def _one_a_row(name: str, y: Array, remedy: str) -> Array:
    """Return `y` with the shape [n], and with bytes as text."""
    if y.ndim == 2 and y.shape[1] == 1:
        y = y[:, 0]
    if y.ndim != 1:
        raise DataError(f"{name} has the shape {y.shape}. {remedy}")
    return np.strings.decode(y, "utf-8", "backslashreplace") if y.dtype.kind == "S" else y


def _number_as_declared(name: str, y: Array, classes: tuple[str, ...]) -> Array:
    """Return each label's place among the declared classes [n]. Among whole numbers, 3.0 declares 3."""
    texts = [text if y.dtype.kind == "U" else text.removesuffix(".0") for text in classes]
    check_declared_classes(texts)
    places = {text: place for place, text in enumerate(texts)}
    distinct, codes = np.unique(y, return_inverse=True)
    numbers: Array = np.array([places.get(str(label), -1) for label in distinct], dtype=np.int64)[codes]
    if (row := first_row(numbers < 0)) is not None:
        raise DataError(
            f"{name}[{row}] is {y[row].item()!r}, which is none of the declared classes. Correct it, or add it to "
            "the `categories` of `y` in `columns`."
        )
    return numbers


def _classes(name: str, labels: Array) -> Array:
    """Return the distinct labels, sorted, unless they are too few or look like measurements."""
    classes, counts = np.unique(labels, return_counts=True)
    if len(classes) < 2:
        raise DataError(f"{name} holds only one class. A classifier needs rows of at least two.")
    if fault := rare_classes_fault(counts):
        raise DataError(
            f"{name} {fault} To predict a number, set `task=regression`. Otherwise labels must be classes, not "
            "measurements or ids: group them into fewer; or if they are classes that anyone may know, list them in "
            "`columns` as the `categories` of `y`."
        )
    return classes
