"""Read and encode the rows that a released model is asked about."""

import dataclasses
import math
import os
import re
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from steadyfit.base.arrays import Array, Floats
from steadyfit.base.errors import DataError
from steadyfit.base.messages import listed
from steadyfit.data.frames import is_frame
from steadyfit.data.raw import RawColumns
from steadyfit.data.tables.cells import Cells
from steadyfit.data.tables.dates import doubt_of_century
from steadyfit.data.tables.encoding import encode, locate, with_shown_orders
from steadyfit.data.tables.header import HeaderHints
from steadyfit.data.tables.new_row_checks import check_new_rows, doubt_of_categories
from steadyfit.data.tables.numbers import doubt_of_percentages
from steadyfit.data.tables.raw_columns import read_raw
from steadyfit.data.tables.reading import read_table
from steadyfit.data.tables.respelling import respell_categories, respell_numbers
from steadyfit.data.tables.table import Table
from steadyfit.data.tables.typed import as_numbers, read_in_memory
from steadyfit.spec.columns import Encoding, Feature
from steadyfit.spec.schema import EncodedColumn, PrivateEncoding


def encode_new_rows(rows: object, encoding: Encoding) -> Floats:
    """Return float32 features [rows, features] for a data frame, what pandas can make one of, a file's path or a table.

    Raises `DataError`, and warns of a category that the model does not know.
    """
    table, places = _read(rows, encoding)
    x, reports = encode(table, with_shown_orders(table, encoding.features, places), places)
    for feature, report in zip(encoding.features, reports, strict=True):
        if report.note and (report.unknown_rows or feature.unit == "%" or feature.kind == "date"):
            warnings.warn(report.note, stacklevel=2)
    return x


def read_new_cells(rows: object, encoding: PrivateEncoding) -> RawColumns:
    """Return the cells of such rows in the columns of a private encoding. Raises `DataError`."""
    columns = encoding.columns
    are_bare_numbers = all(each.kind == "number" and not each.missing for each in columns)
    numbers = _bare_numbers(rows, len(columns)) if are_bare_numbers and len(columns) == encoding.width - 1 else None
    if numbers is not None:
        return RawColumns.of_numbers(numbers)
    table, places = _read(rows, encoding)
    [raw] = read_raw([(table, places)], with_shown_orders(table, columns, places))
    for column, place, values in zip(columns, places, raw.values.T, strict=True):
        if column.kind == "number":
            doubt = doubt_of_percentages(table, place, values, column.unit)
        elif column.kind == "date":
            doubt = doubt_of_century(table, place, values)
        else:
            doubt = doubt_of_categories(table, place, column)
        if doubt:
            warnings.warn(doubt, stacklevel=2)
    return raw


def goes_by_name(rows: object, encoding: PrivateEncoding) -> bool:
    """Tell whether the rows are a data frame whose columns are found by their names, and not by their places.

    Whole numbers are names if the model's columns are named so too, unless they merely count from 0 and lack one.
    """
    if not (is_frame(rows) and encoding.has_header):
        return False
    if rows.columns.dtype.kind not in "iu":
        return True
    needed, given = {column.name for column in encoding.columns}, [*map(str, rows.columns)]
    are_counted = given == [*map(str, range(len(given)))]
    return needed <= {*given} or (not are_counted and all(re.fullmatch(r"-?\d+", name) for name in needed))


def read_new_rows(path: Path, encoding: Encoding | PrivateEncoding) -> Table:
    """Read a file of rows for the model that has this encoding. Raises `DataError`."""
    names = [*(column.name for column in _columns(encoding)), encoding.label.name] if encoding.has_header else []
    is_numbered = bool(names) and all(map(str.isdecimal, names))  # as a data frame's columns are by default
    try:
        with path.expanduser().open("rb") as file:
            table = read_table(file, HeaderHints(names, if_unclear=is_numbered), math.inf)
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    return _with_blank_rows(dataclasses.replace(table, source=str(path)))


def _with_blank_rows(table: Table) -> Table:
    """Return the table with its rows of empty cells, which a data frame of it has too. Empty lines stay left out."""
    width, first, last = len(table.columns), 0 if table.header else table.row_numbers[0], table.row_numbers[-1]
    empty = [row for row, cells in table.blank_rows if cells >= width or (width == 1 and first < row < last)]
    if not empty:
        return table
    warnings.warn(
        f"Row(s) {listed([*map(str, empty)], 5)} hold no value, and were predicted as all missing.", stacklevel=2
    )
    numbers = np.concatenate([table.row_numbers, empty])
    order = np.argsort(numbers)
    rows = pa.array(order, mask=order >= len(table))
    columns = [Cells.of([cells.values.take(cells.codes).take(rows)]) for cells in table.columns]
    return dataclasses.replace(table, columns=columns, row_numbers=numbers[order])


def _read(rows: object, encoding: Encoding | PrivateEncoding) -> tuple[Table, list[int]]:
    """Return the rows as a table that is spelled as the training table was, and where the encoding's columns are."""
    table, columns = _as_table(rows, encoding), _columns(encoding)
    places = _places(table, encoding)
    check_new_rows(table, columns, places)
    if isinstance(encoding, Encoding) and not encoding.respells:
        return dataclasses.replace(table, ticks_per_second={}), places
    return respell_categories(respell_numbers(table, columns, places), columns, places), places


def _as_table(rows: object, encoding: Encoding | PrivateEncoding) -> Table:
    if isinstance(rows, str | os.PathLike):
        return read_new_rows(Path(rows), encoding)
    if isinstance(rows, Table):
        return rows
    by_name = isinstance(encoding, PrivateEncoding) and goes_by_name(rows, encoding)
    return read_in_memory(rows, numbers_are_names=by_name)


def _columns(encoding: Encoding | PrivateEncoding) -> Sequence[Feature | EncodedColumn]:
    return encoding.features if isinstance(encoding, Encoding) else encoding.columns


def _places(table: Table, encoding: Encoding | PrivateEncoding) -> list[int]:
    """Return where each of the encoding's columns is in the table, which may lack the label."""
    columns, width = _columns(encoding), encoding.width
    if not (table.header and encoding.has_header) and len(table.columns) == width - 1:  # all but the label
        columns, width = (
            [
                each.model_copy(update={"position": each.position - (each.position > encoding.label.position)})
                for each in columns
            ],
            width - 1,
        )
    return locate(table, columns, width, by_name=encoding.has_header)


def _bare_numbers(rows: object, width: int) -> Array | None:
    """Return the numbers of an array [n, ...] with `width` in each row, no text and none infinite; or else None."""
    if not isinstance(rows, np.ndarray) or rows.ndim < 2 or math.prod(rows.shape[1:]) != width:
        return None
    has_text = rows.dtype.kind == "O" and any(isinstance(cell, str) for cell in rows.flat)
    numbers = None if has_text else as_numbers(rows)
    return None if numbers is None or np.isinf(numbers).any() else numbers
