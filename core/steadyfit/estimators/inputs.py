"""Turn an estimator's X into a table's cells or a backbone's features.

Some messages have scikit-learn's own words, which its checks and its users look for.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse

from steadyfit.base.arrays import Array, Floats
from steadyfit.data.raw import RawColumns
from steadyfit.data.tables.new_rows import goes_by_name, read_new_cells
from steadyfit.data.tables.raw_columns import read_raw
from steadyfit.data.tables.typed import as_frame, as_numbers, read_in_memory
from steadyfit.data.targets import LARGEST
from steadyfit.dp.model import AutoModel
from steadyfit.estimators.errors import DataValueError
from steadyfit.estimators.frame_schema import infer_frame_columns
from steadyfit.spec.columns import Feature
from steadyfit.spec.everyone_checks import MAX_ARRAY_COLUMNS, MAX_AUTO_COLUMNS, MAX_AUTO_FEATURES
from steadyfit.spec.schema import PrivateEncoding, TableSchema

Matrix = pd.DataFrame | Array


@dataclass(frozen=True)
class TrainingInputs:
    """A table's `schema` and `raw` cells, with an `x` of no columns; or only float32 features `x` [rows, features]."""

    x: Floats
    raw: RawColumns | None = None
    schema: TableSchema | None = None


def as_matrix(rows: Any, row_shape: tuple[int, ...] = ()) -> Matrix:
    """Return X as a data frame if its columns have names, and else as an array [rows, columns]. Raises `DataError`.

    An array whose rows have the `row_shape` is flattened.
    """
    if issparse(rows):
        raise DataValueError("X is sparse, and sparse data is not supported. Give a dense array, as from X.toarray().")
    matrix = as_frame(rows) if _has_names(rows) else _as_array(rows)
    if matrix.ndim > 2 and matrix.shape[1:] == row_shape:
        matrix = np.reshape(matrix, (len(matrix), math.prod(row_shape)))
    if matrix.ndim != 2:
        raise DataValueError(
            f"X is a {type(rows).__name__} of shape {matrix.shape}, and must be a data frame or have the shape (rows, "
            "columns). Reshape your data, with X.reshape(-1, 1) if it is one column or X.reshape(1, -1) if one row."
        )
    if any(dtype.kind == "c" for dtype in (matrix.dtypes if isinstance(matrix, pd.DataFrame) else [matrix.dtype])):
        raise DataValueError("Complex data not supported. Give the real and the imaginary parts as two columns.")
    return matrix


def check_size(matrix: Matrix) -> None:
    """Raise `DataError` if there is nothing to fit on, or more columns than the recipe takes."""
    (rows, width), is_frame = matrix.shape, isinstance(matrix, pd.DataFrame)
    if not rows:
        raise DataValueError("X has no rows (0 samples). Give the rows to fit on.")
    if not width:
        raise DataValueError(f"X has 0 feature(s) (shape={matrix.shape}) while a minimum of 1 is required. Add one.")
    if width > (MAX_AUTO_COLUMNS if is_frame else MAX_AUTO_FEATURES):
        raise DataValueError(
            f"X has {width:,} columns. A data frame may have {MAX_AUTO_COLUMNS:,}, and an array of a backbone's "
            f"features {MAX_AUTO_FEATURES:,}. Use fewer."
        )


def read_training_inputs(matrix: Matrix, label_name: str, classes: tuple[str, ...]) -> TrainingInputs:
    """Return the rows as the recipe takes them. Raises `DataError`."""
    width, no_features = matrix.shape[1], np.empty((len(matrix), 0))
    if not isinstance(matrix, pd.DataFrame):
        if width > MAX_ARRAY_COLUMNS:
            return TrainingInputs(_features(matrix))
        if (numbers := _table_of_numbers(matrix)) is not None:
            return TrainingInputs(no_features, numbers, TableSchema.of_array(width, classes))
    frame = as_frame(matrix)
    table = read_in_memory(frame, numbers_are_names=isinstance(matrix, pd.DataFrame))
    columns = infer_frame_columns(frame, table)
    label = Feature(name=label_name, position=width + 1, kind="label", categories=classes or None)
    schema = TableSchema(columns=columns, label=label, width=width + 1, has_header=bool(table.header))
    [raw] = read_raw([(table, [column.position - 1 for column in columns])], columns)
    return TrainingInputs(no_features, raw, schema)


def read_new_inputs(matrix: Matrix, model: AutoModel, estimator: str) -> RawColumns | Floats:
    """Return the rows as the model takes them. Raises `DataError`, which names the `estimator`."""
    encoding, width = model.features if isinstance(model.features, PrivateEncoding) else None, input_width(model)
    if matrix.shape[1] != width and not (encoding and goes_by_name(matrix, encoding)):
        raise DataValueError(
            f"X has {matrix.shape[1]} features, but {estimator} is expecting {width} features as input. Unless both "
            "have names, columns go by position, so give all that it was fitted on, in the same order."
        )
    if encoding is None:
        return _features(np.asarray(matrix))
    is_of_array = not encoding.has_header and [each.kind for each in encoding.columns] == ["number"] * width
    numbers = _table_of_numbers(np.asarray(matrix)) if is_of_array else None
    return numbers or read_new_cells(matrix, encoding)


def input_width(model: AutoModel) -> int:
    """Return the number of columns that the model was fitted on, used or not, without the label."""
    return model.features.width - 1 if isinstance(model.features, PrivateEncoding) else len(model.features.mean)


def _has_names(rows: Any) -> bool:
    """Tell whether the rows are a data frame of any library, a mapping, a list of mappings or a record array."""
    if isinstance(rows, np.ndarray):
        return bool(rows.dtype.names)
    if isinstance(rows, list | tuple):
        return bool(rows) and isinstance(rows[0], Mapping)
    return isinstance(rows, Mapping) or (hasattr(rows, "columns") and hasattr(rows, "__arrow_c_stream__"))


def _as_array(rows: Any) -> Array:
    if np.ma.isMaskedArray(rows):
        return np.where(np.ma.getmaskarray(rows), np.array(None), rows.data)
    try:
        array = np.asarray(rows)
    except (ValueError, TypeError) as error:
        raise DataValueError(f"X is no table ({error}). Give a data frame, or rows of one length.") from None
    # Beside one text, NumPy would write a list's numbers as text too.
    return np.asarray(rows, dtype=object) if array.dtype.kind in "SU" else array


def _table_of_numbers(array: Array) -> RawColumns | None:
    if (numbers := as_numbers(array)) is None:
        return None
    raw = RawColumns.of_numbers(numbers)
    _refuse(np.abs(raw.values) > LARGEST, "infinity or a number beyond ±3e38. Correct it, or make it NaN.")
    return raw


def _features(array: Array) -> Floats:
    remedy = (
        f"An array of more than {MAX_ARRAY_COLUMNS} columns holds a backbone's features, which are finite numbers. "
        "If it is a table, give it as a data frame."
    )
    if (numbers := as_numbers(array)) is None:
        raise DataValueError(f"X holds values that are no numbers. {remedy}")
    with np.errstate(over="ignore"):
        features = numbers.astype(np.float32, copy=False)
    _refuse(~np.isfinite(features), f"NaN, infinity or a number beyond ±3e38. {remedy}")
    return features


def _refuse(cells: Array, reason: str) -> None:
    if cells.any():
        row, column = np.unravel_index(cells.argmax(), cells.shape)
        raise DataValueError(f"X[{row}, {column}] is {reason}")
