"""Turn an estimator's y into class numbers, or into a regression's targets."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.exceptions import DataConversionWarning

from steadyfit.base.arrays import Array, Floats, Indices
from steadyfit.data.classes import rare_classes_fault
from steadyfit.data.targets import LARGEST
from steadyfit.estimators.errors import DataValueError
from steadyfit.releases.file import LabelType

# By what pandas calls a list of such values.
_LABEL_TYPES: dict[str, LabelType] = {
    "string": "text",
    "boolean": "bool",
    "integer": "int",
    "floating": "float",
    "mixed-integer-float": "float",
}


@dataclass(frozen=True)
class Classes:
    """A classifier's classes as a release's file has them: as text, with the type that they had. Or none."""

    names: tuple[str, ...] = ()
    type: LabelType = "text"

    def values(self) -> Array:
        """Return the classes [classes] in their own type."""
        if self.type == "text":
            return np.array(self.names, dtype=object)
        if self.type == "bool":
            return np.array([name == "True" for name in self.names])
        return np.array([int(name) if self.type == "int" else float(name) for name in self.names])


def as_column(y: Any, rows: int) -> Array:
    """Return y as an array [rows] with no missing value. Raises `DataError`."""
    if y is None:
        raise DataValueError("Fitting requires y to be passed, but the target y is None. Give a label for each row.")
    try:
        # NumPy would turn a list's numbers and NaN into text, if one of its values is text.
        column = np.asarray(y, dtype=object if isinstance(y, list | tuple) else None)
    except (ValueError, TypeError) as error:
        raise DataValueError(f"y is no column of labels ({error}). Give one label for each row.") from None
    if column.shape[1:] == (1,):
        column = column[:, 0]
        if not hasattr(y, "columns"):
            message = "A column-vector y was passed when a 1d array was expected. Give it the shape (rows,)."
            warnings.warn(message, DataConversionWarning, stacklevel=3)
    if column.ndim != 1:
        raise DataValueError(f"y should be a 1d array, and has the shape {column.shape}. Give one label for each row.")
    if len(column) != rows:
        raise DataValueError(f"X has {rows:,} rows and y has {len(column):,}. Give one label for each row.")
    _refuse(pd.isna(column) | np.ma.getmask(y).reshape(-1), "is missing (NaN or None). Fill it in, or drop such rows.")
    return column


def label_name(y: Any) -> str:
    """Return the name of a series or of a frame's one column, or else "y"."""
    name = y.columns[0] if isinstance(y, pd.DataFrame) else getattr(y, "name", None)
    return name if isinstance(name, str) and name else "y"


def read_classes(column: Array) -> tuple[Indices, Classes]:
    """Return each row's class number [rows], and the sorted classes that the rows have. Raises `DataError`."""
    held = pd.api.types.infer_dtype(column)
    if (label_type := _LABEL_TYPES.get(held)) is None:
        raise DataValueError(
            f"Unknown label type: y holds {held} values. Give only text, only whole numbers or only booleans."
        )
    if label_type == "float":
        column = column.astype(np.float64) + 0.0  # which makes -0 plain 0
        reason = "is no whole number, so y looks continuous. To predict a number, use PrivateRegressor."
        _refuse(~np.isfinite(column) | (column != np.round(column)), reason)
    numbers, values = pd.factorize(column, sort=True)
    classes = Classes(tuple(map(str, values.tolist())), label_type)
    if len(values) < 2:
        raise DataValueError(f"y has only one class, {classes.names[0]!r}. Give rows of at least two classes.")
    if fault := rare_classes_fault(np.bincount(numbers)):
        raise DataValueError(f"y {fault} To predict a number, use PrivateRegressor; or group them into fewer classes.")
    return numbers.astype(np.int64), classes


def read_targets(column: Array) -> Floats:
    """Return a regression's targets as float64 [rows]. Raises `DataError`."""
    remedy = "Give bare numbers; or to predict a class, use PrivateClassifier."
    if column.dtype.kind in "cmM":
        raise DataValueError(f"y has the type {column.dtype}, and a target must be a real number. {remedy}")
    try:
        targets = column.astype(np.float64)
    except (ValueError, TypeError, OverflowError) as error:
        raise DataValueError(f"y holds a value that is no number ({str(error)[:100]}). {remedy}") from None
    _refuse(~(np.abs(targets) <= LARGEST), "is NaN, infinity or beyond ±3e38. Correct it, or drop such rows.")
    return targets


def _refuse(rows: Array, reason: str) -> None:
    if count := int(np.count_nonzero(rows)):
        raise DataValueError(f"y[{rows.argmax()}]{f' (and {count - 1:,} more)' * (count > 1)} {reason}")
