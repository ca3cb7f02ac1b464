"""Read numbers, with either decimal mark and with or without marks between the thousands."""

import numpy as np

from steadyfit.base.arrays import Floats, Mask
from steadyfit.data.tables.cells import NO_NUMBER, Cells, is_number, tidy
from steadyfit.data.tables.table import Table
from steadyfit.data.tables.units import amounts_of, are_numbers, check_units
from steadyfit.spec.tables import Mark

_OTHER: dict[Mark, Mark] = {".": ",", ",": "."}
# A value with the other mark; or with the column's own, and a space or an apostrophe.
_MAY_BE_GROUPED: dict[Mark, str] = {".": r",|[ '’].*\.|\..*[ '’]", ",": r"\.|[ '’].*,|,.*[ '’]"}
_LARGEST = float(np.finfo(np.float32).max)


def missing_numbers(cells: Cells, missing: tuple[str, ...]) -> Mask:
    """Return a mask of the distinct values that mean "missing" among numbers: the usual marks, and those declared."""
    return cells.among_words(NO_NUMBER, [*map(tidy, missing)])


def missing_codes(missing: tuple[str, ...]) -> list[float]:
    """Return the numbers among the declared marks of a missing value, which match in any spelling. They ascend."""
    return sorted({float(each) for each in missing if is_number(each) and not set(each) & set(", '’")})


def read_numbers(
    table: Table, column: int, missing: tuple[str, ...], decimal: Mark | None, unit: str | None
) -> tuple[Floats, str | None]:
    """Return each row's number [rows], NaN where it is missing; and a note if a mark was taken to part thousands."""
    if table.columns[column].is_plain and not missing and column not in table.ticks_per_second:
        return table.columns[column].floats(".").take(table.columns[column].codes), None
    amounts, absent = amounts_of(table.columns[column], decimal), missing_numbers(table.columns[column], missing)
    cells = amounts.bare
    table.refuse(
        column,
        ~(are_numbers(table.columns[column], unit) | absent),
        "is not a number. Correct it, or in `columns` list it under `missing`, or make the column a `category` or "
        "`ignored`.",
    )
    check_units(table, column, ~absent, unit)
    mark = _decimal_mark(table, column, ~absent, decimal)
    values = np.where(absent, np.nan, cells.floats(mark))
    if missing:
        values[np.isin(values, missing_codes(missing))] = np.nan
    if column in table.ticks_per_second:
        values /= table.ticks_per_second[column]
    table.refuse(
        column, np.abs(values) > _LARGEST, "is too large. Correct it, or list it under `missing` in `columns`."
    )
    note = None
    if np.count_nonzero(grouped := cells.shaped(_MAY_BE_GROUPED[mark]) & cells.numbers[_OTHER[mark]] & ~absent):
        note = f"{table.place(column, grouped)} was read as {values[grouped][0]:g}."
    return values.take(cells.codes), note


def doubt_of_percentages(table: Table, column: int, values: Floats, unit: str | None) -> str | None:
    """Return a warning if a column of percentages has bare `values` [rows] that may be fractions of 1."""
    if unit != "%":
        return None
    cells = table.columns[column]
    bare = (amounts_of(cells).units == "")[cells.codes] & (np.abs(values) > 0)
    if not bare.any() or np.abs(values[bare]).min() > 1:
        return None
    rows = np.flatnonzero(bare & (np.abs(values) <= 1))
    place = table.place(column, cells.counts(rows) > 0)
    return f"{place} was read as {values[rows[0]]:g}%. If it is a fraction of 1, multiply it by 100."


def shown_mark(table: Table, column: int, missing: tuple[str, ...], declared: Mark | None) -> Mark | None:
    """Return the mark that a column's numbers are read with, or None if nothing in the table suggests one."""
    cells = table.columns[column]
    present = ~missing_numbers(cells, missing)
    if np.count_nonzero(amounts_of(cells, declared).bare.shaped("[.,]") & present):
        return "." if cells.is_plain and not missing else _decimal_mark(table, column, present, declared)
    if declared or not table.marks:
        return declared or (None if amounts_of(cells).are_money.any() else table.usual_mark)
    return next(iter(table.marks)) if len(table.marks) == 1 else None


def _decimal_mark(table: Table, column: int, present: Mask, declared: Mark | None) -> Mark:
    """Return the mark that the column shows; failing that, the declared one, the other columns', or the format's."""
    amounts = amounts_of(table.columns[column], declared)
    cells = amounts.bare
    proof = {mark: present & ~cells.numbers[other] for mark, other in _OTHER.items()}
    rarer, commoner = sorted(proof, key=lambda mark: cells.rows_with(proof[mark]))
    table.refuse(column, proof[rarer], "has another decimal mark than the rest of its column. Write them all alike.")
    if np.count_nonzero(proof[commoner]):
        return commoner
    unclear = present & cells.shaped("[.,]")
    if declared or not np.count_nonzero(unclear):
        return declared or "."
    if len(table.marks) == 1:
        return next(iter(table.marks))
    if table.marks or table.usual_mark is None or (unclear & amounts.may_have_thousands).any():
        table.refuse(
            column,
            unclear,
            "may have a decimal mark or a mark between thousands. Save it without the latter and with one more "
            'decimal, or give the column a `decimal` of "." or "," in `columns`.',
        )
    return "."
