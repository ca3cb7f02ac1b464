"""Encode the raw rows that a released model is asked about."""

import dataclasses
import math
import os
import warnings
from pathlib import Path

from steadyfit.base.arrays import Floats
from steadyfit.base.errors import DataError
from steadyfit.data.tables.encoding import encode, locate
from steadyfit.data.tables.header import HeaderHints
from steadyfit.data.tables.reading import read_table
from steadyfit.data.tables.table import Table
from steadyfit.data.tables.typed import read_in_memory
from steadyfit.spec.columns import Encoding


def encode_new_rows(rows: object, encoding: Encoding) -> Floats:
    """Return float32 features [rows, features] for a data frame, what pandas can make one of, a file's path or a table.

    Raises `DataError`, and warns of a category that the model does not know.
    """
    if isinstance(rows, str | os.PathLike):
        rows = read_new_rows(Path(rows), encoding)
    table = rows if isinstance(rows, Table) else read_in_memory(rows)
    features, width = encoding.features, encoding.width
    if not (table.header and encoding.has_header) and len(table.columns) == width - 1:  # all but the label
        moved = (
            each.model_copy(update={"position": each.position - (each.position > encoding.label.position)})
            for each in features
        )
        features, width = tuple(moved), width - 1
    x, reports = encode(table, features, locate(table, features, width, by_name=encoding.has_header))
    for report in reports:
        if report.unknown_rows and report.note:
            warnings.warn(report.note, stacklevel=2)
    return x


def read_new_rows(path: Path, encoding: Encoding) -> Table:
    """Read a file of rows for the model that has this encoding. Raises `DataError`."""
    names = [feature.name for feature in (*encoding.features, encoding.label)] if encoding.has_header else []
    is_numbered = bool(names) and all(map(str.isdecimal, names))  # as a data frame's columns are by default
    try:
        with path.expanduser().open("rb") as file:
            table = read_table(file, HeaderHints(names, if_unclear=is_numbered), math.inf)
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    return dataclasses.replace(table, source=str(path))
