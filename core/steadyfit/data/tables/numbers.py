"""Read numbers, with either decimal mark and with or without marks between the thousands."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from steadyfit.base.arrays import Floats, Mask
from steadyfit.data.tables.cells import NO_NUMBER, Cells, is_number, tidy
from steadyfit.data.tables.table import Table
from steadyfit.spec.tables import Mark

_OTHER: dict[Mark, Mark] = {".": ",", ",": "."}
_LARGEST = float(np.finfo(np.float32).max)


def missing_numbers(cells: Cells, missing: tuple[str, ...]) -> Mask:
    """Return a mask of the distinct values that mean "missing" among numbers: the usual marks, and those declared."""
    return cells.among([*NO_NUMBER, *map(tidy, missing)])


def read_numbers(
    table: Table, column: int, missing: tuple[str, ...], decimal: Mark | None
) -> tuple[Floats, str | None]:
    """Return each row's number [rows], NaN where it is missing; and a note if a mark was taken to part thousands."""
    cells = table.columns[column]
    absent = missing_numbers(cells, missing)
    table.refuse(
        column,
        ~(cells.numeric | absent),
        "is not a number. Correct it, or in `columns` list it under `missing`, or make the column a `category` or "
        "`ignored`.",
    )
    mark = _decimal_mark(table, column, ~absent, decimal)
    text = pc.if_else(pa.array(absent), pa.scalar("nan", pa.large_string()), cells.values)
    if (grouped := cells.matching(f"[{_OTHER[mark]} '’]") & ~absent).any():
        text = pc.replace_substring_regex(text, f"[{_OTHER[mark]} '’]", "")
    values: Floats = np.array(pc.replace_substring(text, ",", ".").cast(pa.float64()))
    codes = [float(each) for each in missing if is_number(each) and not set(each) & set(", '’")]
    values[np.isin(values, codes)] = np.nan
    table.refuse(
        column, np.abs(values) > _LARGEST, "is too large. Correct it, or list it under `missing` in `columns`."
    )
    note = None
    if (grouped := grouped & cells.numbers[_OTHER[mark]] & cells.matching("[.,]")).any():
        note = f"{table.place(column, grouped)} was read as {values[grouped][0]:g}."
    return values[cells.codes], note


def _decimal_mark(table: Table, column: int, present: Mask, declared: Mark | None) -> Mark:
    """Return the mark that the column shows; failing that, the declared one, the other columns', or the format's."""
    cells = table.columns[column]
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
    if table.marks or table.usual_mark is None or (present & cells.matching(",")).any():
        table.refuse(
            column,
            unclear,
            "may have a decimal mark or a mark between thousands. Save it without the latter and with one more "
            'decimal, or give the column a `decimal` of "." or "," in `columns`.',
        )
    return "."
