"""Infer the schema of a data frame by an upload's rules.

A column's type does not decide its kind, since one row can change the type: one `None` turns booleans into objects,
and one number or date gives a type to a column that had no value. Only a categorical is the user's own choice.
"""

import numpy as np
import pandas as pd

from steadyfit.data.tables.schema import date_entries, infer_schema_columns
from steadyfit.data.tables.table import Table
from steadyfit.data.tables.typed import FrameColumns
from steadyfit.estimators.errors import DataValueError
from steadyfit.spec.schema import SchemaColumn
from steadyfit.spec.tables import Declaration

# Well above the number of values that the rules need to take a column for numbers or dates.
_PLAINLY_FILLED = 100


def infer_frame_columns(frame: pd.DataFrame, table: Table) -> tuple[SchemaColumn, ...]:
    """Return the schema's entries for the columns that are used. `table` is the frame as read. Raises `DataError`."""
    columns: list[SchemaColumn] = []
    for place, dtype in enumerate(frame.dtypes):
        if table.header and not table.header[place]:  # an index that was saved to a file, and read back
            continue
        declared = Declaration(kind="category" if isinstance(dtype, pd.CategoricalDtype) else None)
        columns += _from_typed_values(table, place) or _from_text(table, place, declared)
    if not columns:
        raise DataValueError(
            "No column is left to learn from: each numbers the rows, has no name, or holds free text. Add a column of "
            "numbers, categories or dates."
        )
    return tuple(columns)


def _from_text(table: Table, place: int, declared: Declaration) -> list[SchemaColumn]:
    # Unless commas show, the mark is a point. Otherwise it would tell whether the column came as text.
    return [
        column.model_copy(update={"decimal": column.decimal or "."}) if column.kind == "number" else column
        for column in infer_schema_columns(table, place, declared)
    ]


def _from_typed_values(table: Table, place: int) -> list[SchemaColumn]:
    """Return what `_from_text` would, where that is plain without writing the column as text; or else nothing."""
    if not isinstance(table.columns, FrameColumns):
        return []
    entry = SchemaColumn(name=table.name(place), position=place + 1, kind="number")
    if (times := table.columns.times(place)) is not None and np.isfinite(times).sum() >= _PLAINLY_FILLED:
        return date_entries(entry, table, place, None)
    if (values := table.columns.numbers(place)) is None:
        return []
    values = values[np.isfinite(values)]
    whole = values[values == np.round(values)]
    # Ids differ in 90% of the rows, and half of those are whole. Beyond 2⁵³, two of them can be the same float.
    may_be_ids = len(pd.unique(whole)) + np.count_nonzero(whole >= 2**53) > 0.4 * len(table)
    return [] if len(values) < _PLAINLY_FILLED or may_be_ids else [entry.model_copy(update={"decimal": "."})]
