"""Refuse a row of data that was declared to be the header. As names, its cells would reach a release with no noise."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import Literal

from steadyfit.base.errors import DataError
from steadyfit.data.tables.cells import DATE, NO_NUMBER, is_number, match_key
from steadyfit.data.tables.header import Row
from steadyfit.data.tables.units import is_amount

# How a cell compares with its column. A `word` is one of its texts, or a date among dates, and a `code` one of its few
# numbers. A `number` lies among its numbers, and a `whole` one among fractions. `unlike` is rare in data, and so is a
# `name`, such as `>89` or `age` above numbers.
_Likeness = Literal["word", "code", "number", "whole", "unlike", "name", "unclear"]
_MOST_NUMBERED_CLASSES = 20


def refuse_data_as_header(number: int, names: Row, below: Sequence[Row]) -> None:
    """Raise `DataError` if the row with this number is plainly one more of the rows `below`."""
    if _is_plainly_data(names, below):
        raise DataError(
            f"Row {number} was given as the header, but it holds values like those below it, which a release would "
            "publish as column names. Leave `header` out or set it to false; read a data frame with "
            "`pandas.read_csv(path, header=None)`. If it does name the columns, give them names unlike their values."
        )


def _is_plainly_data(names: Row, below: Sequence[Row]) -> bool:
    cells = [cell for cell in names if cell not in NO_NUMBER]
    numbers = [value for cell in cells if is_number(cell) and (value := _value(cell)) is not None]
    found: Counter[_Likeness] = Counter()
    for column, cell in enumerate(names):
        values = [row[column] for row in below if column < len(row) and row[column] not in NO_NUMBER]
        if values and cell not in NO_NUMBER:
            found[_likeness(cell, values)] += 1
    alike = found["word"] + found["code"] + found["number"] + (found["whole"] if found["word"] else 0)
    if alike <= max(1, 3 * (found["unlike"] + found["name"])):
        return False
    if found["word"]:
        return True
    if _count_columns(numbers, len(cells)):
        return False
    if found["code"] and not found["name"]:
        return True
    # Numbers that name columns are whole, as codes are, or in order, as wavelengths are.
    is_ordered = len(set(numbers)) == len(numbers) and numbers in (sorted(numbers), sorted(numbers, reverse=True))
    return not (is_ordered or all(each.is_integer() and each >= 0 for each in numbers))


def _count_columns(numbers: Sequence[float], cells: int) -> bool:
    """Tell whether a row's numbers rise evenly, as years do, or are all positions, as pandas gives its columns."""
    steps = {round(after - before, 9) for before, after in pairwise(numbers)}
    if len(numbers) > 2 and len(steps) == 1 and min(steps) > 0:
        return True
    return len(set(numbers)) == cells and all(each.is_integer() and 0 <= each < 2 * cells for each in numbers)


def _likeness(cell: str, values: Sequence[str]) -> _Likeness:
    """Compare a cell with the values below it, none of which is missing."""
    counts = Counter(values)
    known = set(map(match_key, counts))
    is_known, are_few = match_key(cell) in known, 2 * len(known) <= len(values)
    if 2 * sum(count for value, count in counts.items() if re.match(DATE, value)) > len(values):
        return "word" if re.match(DATE, cell) else "name"
    amounts = [value for value in counts if is_amount(value)]
    if 2 * sum(counts[value] for value in amounts) <= len(values):
        return "word" if is_known else "unlike" if are_few else "unclear"
    if is_known:
        return "code" if are_few and len(known) <= _MOST_NUMBERED_CLASSES else "number"
    return _among_numbers(cell, amounts) if is_amount(cell) else "name"


def _among_numbers(cell: str, amounts: Sequence[str]) -> _Likeness:
    """Compare a number with a column's distinct numbers, which do not include it."""
    own, others = _value(cell), [value for value in map(_value, amounts) if value is not None]
    if own is None or not others:
        return "unclear"
    low, high, are_whole = min(others), max(others), all(each.is_integer() for each in others)
    if not low - (high - low) <= own <= high + (high - low) or (are_whole and not own.is_integer()):
        return "unlike"
    return "whole" if own.is_integer() and not are_whole else "number"


def _value(amount: str) -> float | None:
    """Return an amount's number, with its last point or comma as the decimal mark. That is enough to compare it."""
    digits = re.sub(r"[^0-9eE+.,-]", "", amount).replace(",", ".")
    try:
        return float(digits.replace(".", "", max(digits.count(".") - 1, 0)))
    except ValueError:
        return None
