"""Read numbers, with either decimal mark and with or without marks between the thousands."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from steadyfit.base.arrays import Floats, Mask
from steadyfit.data.tables.cells import NO_NUMBER, Cells, is_number, tidy
from steadyfit.data.tables.table import Table
from steadyfit.data.tables.units import amounts_of, are_numbers, check_units
from steadyfit.spec.tables import Mark

_OTHER: dict[Mark, Mark] = {".": ",", ",": "."}
_LARGEST = float(np.finfo(np.float32).max)


def missing_numbers(cells: Cells, missing: tuple[str, ...]) -> Mask:
    """Return a mask of the distinct values that mean "missing" among numbers: the usual marks, and those declared."""
    return cells.among([*NO_NUMBER, *map(tidy, missing)])


def missing_codes(missing: tuple[str, ...]) -> list[float]:
    """Return the numbers among the declared marks of a missing value, which match in any spelling. They ascend."""
    return sorted({float(each) for each in missing if is_number(each) and not set(each) & set(", '’")})


def read_numbers(
    table: Table, column: int, missing: tuple[str, ...], decimal: Mark | None, unit: str | None
) -> tuple[Floats, str | None]:
    """Return each row's number [rows], NaN where it is missing; and a note if a mark was taken to part thousands."""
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
    text = pc.if_else(pa.array(absent), pa.scalar("nan", pa.large_string()), cells.values)
    if (grouped := cells.matching(f"[{_OTHER[mark]} '’]") & ~absent).any():
        text = pc.replace_substring_regex(text, f"[{_OTHER[mark]} '’]", "")
    values: Floats = np.array(pc.replace_substring(text, ",", ".").cast(pa.float64()))
    values[np.isin(values, missing_codes(missing))] = np.nan
    values /= table.ticks_per_second.get(column, 1)
    table.refuse(
        column, np.abs(values) > _LARGEST, "is too large. Correct it, or list it under `missing` in `columns`."
    )
    note = None
    if (grouped := grouped & cells.numbers[_OTHER[mark]] & cells.matching("[.,]")).any():
        note = f"{table.place(column, grouped)} was read as {values[grouped][0]:g}."
    return values[cells.codes], note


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
    if (amounts_of(cells, declared).bare.matching("[.,]") & present).any():
        return _decimal_mark(table, column, present, declared)
    if declared or not table.marks:
        return declared or (None if amounts_of(cells).are_money.any() else table.usual_mark)
    return next(iter(table.marks)) if len(table.marks) == 1 else None


def _decimal_mark(table: Table, column: int, present: Mask, declared: Mark | None) -> Mark:
    """Return the mark that the column shows; failing that, the declared one, the other columns', or the format's."""
    amounts = amounts_of(table.columns[column], declared)
    cells = amounts.bare
    proof = {mark: present & ~cells.numbers[other] for mark, other in _OTHER.items()}
    rarer, commoner = sorted(proof, key=lambda mark: cells.counts()[proof[mark]].sum())
    table.refuse(column, proof[rarer], "has another decimal mark than the rest of its column. Write them all alike.")
    if proof[commoner].any():
        return commoner
    unclear = present & cells.matching("[.,]")
    if declared or not unclear.any():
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
