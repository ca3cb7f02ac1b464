"""Read a table's label column as the numbers that a regression predicts."""

import numpy as np

from steadyfit.base.arrays import Floats
from steadyfit.data.tables.encoding import EncodingReport
from steadyfit.data.tables.numbers import doubt_of_percentages, missing_numbers, read_numbers
from steadyfit.data.tables.table import Table
from steadyfit.data.tables.units import are_numbers
from steadyfit.spec.tables import Declaration


def read_target(table: Table, column: int, declared: Declaration, unit: str | None) -> tuple[Floats, EncodingReport]:
    """Return each row's target as float64 [rows], and a report. Raises `DataError` unless all are finite numbers."""
    cells = table.columns[column]
    absent = missing_numbers(cells, declared.missing)
    table.refuse(
        column,
        cells.matching(r"^[+-]?(?i:inf|infinity|∞)$") & ~absent,
        "is infinite, and a target must be a finite number. Correct it, or delete such rows.",
    )
    table.refuse(
        column,
        ~(are_numbers(cells, unit) | absent),
        "is text, and a regression target must be a number. Write bare numbers, without units, or delete "
        "such rows; or if the column holds classes, leave out `task`.",
    )
    values, note = read_numbers(table, column, declared.missing, declared.decimal, unit)
    table.refuse(
        column,
        cells.counts(np.flatnonzero(np.isnan(values))) > 0,
        "stands for a missing target, and every row needs one. Fill it in, or delete such rows.",
    )
    note = doubt_of_percentages(table, column, values, unit) or note
    return values + 0.0, EncodingReport(0, 0, note)  # adding 0 makes -0 plain 0
