"""Find the faults in new rows that would otherwise give predictions in silence, such as an empty column."""

import warnings
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from steadyfit.base.messages import listed
from steadyfit.data.tables.categories import ABSENT, UNKNOWN, match_categories
from steadyfit.data.tables.cells import Cells, match_key, quoted
from steadyfit.data.tables.dates import has_typed_times, missing_dates
from steadyfit.data.tables.layout import refuse_units_row
from steadyfit.data.tables.numbers import missing_numbers
from steadyfit.data.tables.table import Table
from steadyfit.data.tables.typed import FrameColumns
from steadyfit.data.tables.units import amounts_of
from steadyfit.spec.columns import Feature
from steadyfit.spec.schema import EncodedColumn


def check_new_rows(table: Table, features: Sequence[Feature | EncodedColumn], places: Sequence[int]) -> None:
    """Raise `DataError` for a row of units, and warn of the used columns that have no value in any of several rows."""
    if len(table) < 2:
        return
    located = [*zip(features, places, strict=True)]
    if not any(_starts_with_a_value(table, place, each) for each, place in located):
        refuse_units_row(table)
    if empty := {quoted(each.name): 0 for each, place in located if _is_empty(table, place, each)}:
        warnings.warn(
            f"The column(s) {listed([*empty], 10)} have no value in any row, and were read as missing. If they should "
            "have values, fill them in.",
            stacklevel=2,
        )


def doubt_of_categories(table: Table, column: int, feature: EncodedColumn) -> str | None:
    """Return a warning if unknown values seem to be categories in another spelling: most rows, or the same amounts.

    Other unknown values are expected, since `everyone` keeps no rare category.
    """
    if feature.part or not feature.categories:
        return None
    cells = table.columns[column]
    matches, counts = match_categories(cells, feature.categories, feature.missing), cells.counts()
    unknown = matches == UNKNOWN
    if unknown.any() and 2 * counts[unknown].sum() <= counts[matches != ABSENT].sum():
        known = {
            match_key(text)
            for text in amounts_of(Cells.of([pa.array(feature.categories, pa.large_string())])).bare.texts
        }
        bare = amounts_of(cells).bare
        unknown &= bare.numeric & np.array([match_key(text) in known for text in bare.texts])
    if not unknown.any():
        return None
    categories = listed([*map(quoted, feature.categories)], 5)
    return f"{table.place(column, unknown)} is none of the categories, and was read as missing. They are {categories}."


def _starts_with_a_value(table: Table, column: int, feature: Feature | EncodedColumn) -> bool:
    """Tell whether the first row has a known category in a column, or a frame's number, which need not be written."""
    if isinstance(table.columns, FrameColumns) and table.columns.holds_numbers(column):
        return not table.columns.missing(column)[0]
    if not feature.categories or feature.part:
        return False
    cells = table.columns[column]
    return bool(match_categories(cells, feature.categories or (), feature.missing)[cells.codes[0]] >= 0)


def _is_empty(table: Table, column: int, feature: Feature | EncodedColumn) -> bool:
    if feature.kind == "category" and not feature.part:
        # With no category, the model takes nothing from the column.
        matches = match_categories(table.columns[column], feature.categories or (), feature.missing)
        return bool(feature.categories and (matches == ABSENT).all())
    columns = table.columns
    if isinstance(columns, FrameColumns) and (columns.holds_numbers(column) or has_typed_times(table, column)):
        return bool(columns.missing(column).all())
    missing = missing_numbers if feature.kind == "number" else missing_dates
    return bool(missing(columns[column], feature.missing).all())
