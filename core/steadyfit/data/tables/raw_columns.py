"""Read the cells of a schema's columns. Released models do this too, so the rules may never change."""

from collections.abc import Sequence

import numpy as np

from steadyfit.base.arrays import Floats
from steadyfit.data.raw import RawColumns
from steadyfit.data.tables.cells import plain_spelling
from steadyfit.data.tables.dates import read_trend
from steadyfit.data.tables.encoding import category_cells
from steadyfit.data.tables.numbers import read_numbers
from steadyfit.data.tables.table import Table
from steadyfit.data.tables.typed import FrameColumns
from steadyfit.data.targets import LARGEST
from steadyfit.spec.schema import ColumnFormat


def read_raw(tables: Sequence[tuple[Table, Sequence[int]]], columns: Sequence[ColumnFormat]) -> list[RawColumns]:
    """Return the cells of each table, all with the same spellings. Raises `DataError`.

    Each table comes with the place, from 0, that each of the `columns` has in it.
    """
    spellings: list[dict[str, int]] = [{} for _ in columns]
    values = [np.empty((len(table), len(columns))) for table, _ in tables]
    for (table, places), own in zip(tables, values, strict=True):
        for number, (column, place, codes) in enumerate(zip(columns, places, spellings, strict=True)):
            if column.kind == "category":
                cells = category_cells(table, place, column)
                found = [codes.setdefault(plain_spelling(text), len(codes)) for text in cells.texts]
                own[:, number] = np.array(found)[cells.codes]
            elif column.kind == "date":
                own[:, number] = read_trend(table, place, column.missing, column.order)
            elif (typed := _read_typed(table, place, column)) is not None:
                own[:, number] = typed
            else:
                own[:, number] = read_numbers(table, place, column.missing, column.decimal, column.unit)[0]
    return [RawColumns(own, tuple(map(tuple, spellings))) for own in values]


def _read_typed(table: Table, place: int, column: ColumnFormat) -> Floats | None:
    """Return a frame's numbers [rows] as their text would give them, or None if the text must be read."""
    if not isinstance(table.columns, FrameColumns) or column.missing:
        return None
    values = table.columns.numbers(place)
    return None if values is None or (np.abs(values) > LARGEST).any() else values
