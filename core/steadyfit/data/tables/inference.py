"""Decide how to encode a column: as declared, and for the rest from the rows."""

import re
from collections import Counter
from collections.abc import Callable
from functools import partial

import numpy as np

from steadyfit.base.arrays import Floats, Indices, Mask
from steadyfit.base.errors import DataError
from steadyfit.data.tables.categories import find_categories, missing_categories
from steadyfit.data.tables.cells import DATE, Cells, quoted, tidy
from steadyfit.data.tables.dates import are_dates, find_parts, missing_dates, read_cycle, read_trend, shown_order
from steadyfit.data.tables.identifiers import ID_NAME, codes_among_numbers, is_named_as_an_id, whole_numbers
from steadyfit.data.tables.numbers import missing_numbers, read_numbers, shown_mark
from steadyfit.data.tables.rounding import is_constant
from steadyfit.data.tables.table import Table
from steadyfit.data.tables.units import likely_numbers, shown_unit
from steadyfit.spec.columns import Column, Derived
from steadyfit.spec.tables import Declaration

MAX_CATEGORIES = 1000
# Fewer codes are taken for stray text among measurements, which is refused.
_FEW_CODES, _MANY_CODED_ROWS = 2, 10
_WITH_UNIT = r"^[-+(]?[$€£¥<>~]? ?[-+]?\d[\d., ]*([^\d_-][^\d]{0,7}|-)?$"
_ONE_VALUE = "It has the same value in every row that it was fitted on."
_CONSTANT = {"kind": "ignored", "note": _ONE_VALUE, "decimal": None, "unit": None, "order": None, "parts": ()}
UNREAD_DATES = "Its dates were left out."
_USE_IT = "To use it all the same, declare its kind."


def infer_column(table: Table, column: int, rows: Indices, declared: Declaration) -> Column:
    """Return a column's kind and encoding: as declared, and for the rest fitted on `rows`.

    The result's `from_private_rows` lists what the rows gave, whether they are private or not.
    """
    kind, reason = (declared.known_kind, None) if declared.known_kind else _kind(table, column, declared)
    derived: tuple[Derived, ...] = () if declared.known_kind else ("kind",)
    make = partial(Column, name=table.name(column), position=column + 1, missing=declared.missing)
    if kind == "number":
        return _number(table, column, rows, declared, make, derived)
    if kind == "category":
        return _category(table, column, rows, declared, make, derived)
    if kind == "date":
        try:
            return _date(table, column, rows, declared, make, derived)
        except DataError as error:
            if declared.known_kind:
                raise
            reason = f"{UNREAD_DATES} {error}"
    return make(kind="ignored", from_private_rows=derived, note=reason)


def declared_categories(name: str, declared: Declaration) -> tuple[str, ...]:
    """Return the declared categories, tidied. Raises `DataError` if one is empty or repeated."""
    categories = tuple(map(tidy, declared.categories or ()))
    if len(set(categories) - {""}) < len(categories):
        raise DataError(f"In `columns`, the `categories` of {quoted(name)} hold an empty one, or one twice. Remove it.")
    return categories


def _kind(table: Table, column: int, declared: Declaration) -> tuple[str, str | None]:
    """Return the kind of an undeclared column, and the reason if it is ignored."""
    cells = table.columns[column]
    present = ~missing_numbers(cells, declared.missing)
    distinct, filled = np.count_nonzero(present), cells.rows_with(present)
    if not filled:
        return "ignored", "It has no values."
    if table.header and not table.header[column]:
        return "ignored", f"It has no name, like a data frame's index or a remark beside the table. {_USE_IT}"
    if column in table.ticks_per_second:
        return "number", None
    codes = codes_among_numbers(cells, present)
    has_codes = np.count_nonzero(codes) > _FEW_CODES and cells.rows_with(codes) >= min(_MANY_CODED_ROWS, filled / 10)
    if cells.is_plain or (not has_codes and cells.is_mostly(likely_numbers(table, column, present), present)):
        is_an_id = distinct >= max(0.9 * len(table), 20) and _numbers_the_rows(table, column)
        return ("ignored", f"It numbers the rows. {_USE_IT}") if is_an_id else ("number", None)
    if cells.is_mostly(are_dates(cells), ~missing_dates(cells, declared.missing)):
        return "date", None
    if cells.is_mostly(cells.shaped(DATE), present):
        return "ignored", "It looks like dates or times, but most are none. Write them as in 2024-03-31 or 14:30."
    if has_codes and distinct > MAX_CATEGORIES:
        return "ignored", f"It holds ids or codes, too many to be categories. {_USE_IT}"
    if distinct > 10 and not has_codes and not re.search(ID_NAME, table.name(column)):
        table.refuse(
            column,
            _with_other_units(cells, present),
            "is a number with a unit or a sign attached. Save bare numbers, or in `columns` make the column a "
            "`category` or `ignored`.",
        )
    if distinct > max(filled / 2, 10):
        return "ignored", f"Most rows have a text of their own, as with names or remarks. {_USE_IT}"
    return "category", None


def _with_other_units(cells: Cells, present: Mask) -> Mask:
    """Return a mask of the values such as 70 kg, or of none unless most are so and few units serve nearly all.

    Ids such as 7590ABC end in many ways.
    """
    with_unit = cells.shaped(_WITH_UNIT) & present
    if cells.is_mostly(with_unit, present):
        endings = Counter(re.sub(r".*\d ?", "", text) for text in cells.values.filter(with_unit).to_pylist())
        if sum(count for _, count in endings.most_common(3)) >= 0.9 * with_unit.sum():
            return with_unit & ~cells.numeric
    return np.zeros_like(present)


def _numbers_the_rows(table: Table, column: int) -> bool:
    """Tell whether nearly distinct numbers are ids, which give the label away if the rows are sorted by them."""
    if (numbers := whole_numbers(table.columns[column])) is None:
        return False
    return is_named_as_an_id(table.name(column), numbers) or bool(np.ptp(numbers) + 1 == len(numbers) == len(table))


def _number(
    table: Table,
    column: int,
    rows: Indices,
    declared: Declaration,
    make: Callable[..., Column],
    derived: tuple[Derived, ...],
) -> Column:
    """Return a column of numbers with its mean and standard deviation, or an ignored one if it is constant."""
    unit = shown_unit(table, column)
    make = partial(make, kind="number", unit=unit)
    if declared.std:
        derived = ("kind",) if unit else ()
        return make(mean=declared.mean, std=declared.std, decimal=declared.decimal, from_private_rows=derived)
    values = read_numbers(table, column, declared.missing, declared.decimal, unit)[0][rows]
    decimal = shown_mark(table, column, declared.missing, declared.decimal)
    return _scaled(values, partial(make, decimal=decimal), derived)


def _date(
    table: Table,
    column: int,
    rows: Indices,
    declared: Declaration,
    make: Callable[..., Column],
    derived: tuple[Derived, ...],
) -> Column:
    """Return a column of dates with its parts and its trend's scale, or an ignored one if it is constant."""
    order = declared.order or shown_order(table.columns[column])
    parts = find_parts(table, column, declared.missing, order)
    make = partial(make, kind="date", order=order, parts=parts)
    if "trend" in parts:
        return _scaled(read_trend(table, column, declared.missing, order)[rows], make, derived)
    if np.ptp(read_cycle(table, column, declared.missing, order, "hour").codes[rows]) or not derived:
        return make(from_private_rows=derived)
    return make(**_CONSTANT, from_private_rows=derived)


def _scaled(values: Floats, make: Callable[..., Column], derived: tuple[Derived, ...]) -> Column:
    """Return a column with the mean and standard deviation of these values, or an ignored one if they are constant."""
    known = values[~np.isnan(values)]
    is_flat, has_gaps = is_constant(known), len(known) < len(values)
    if is_flat and derived and len(known) in (0, len(values)):
        return make(**_CONSTANT, from_private_rows=derived)
    return make(
        mean=float(known.mean()) if len(known) else 0.0,
        std=1.0 if is_flat else float(known.std()) or 1.0,
        flags_missing=has_gaps,
        from_private_rows=(*derived, "scale"),
    )


def _category(
    table: Table,
    column: int,
    rows: Indices,
    declared: Declaration,
    make: Callable[..., Column],
    derived: tuple[Derived, ...],
) -> Column:
    """Return a column of categories with their list, or an ignored one if it is constant."""
    if declared.categories:
        return make(kind="category", categories=declared_categories(table.name(column), declared))
    cells = table.columns[column]
    counts = cells.counts(rows) * ~missing_categories(cells, declared.missing)
    if (distinct := np.count_nonzero(counts)) > MAX_CATEGORIES:
        raise table.error(
            f"Column {quoted(table.name(column))} has {distinct:,} categories, past the limit of {MAX_CATEGORIES:,}. "
            "In `columns`, list those that matter as its `categories`, or make it `ignored`."
        )
    categories, note = find_categories(table, column, counts)
    if not categories or (derived and len(categories) == 1 and counts.sum() == len(rows)):
        return make(kind="ignored", from_private_rows=("kind",), note=_ONE_VALUE)
    return make(kind="category", categories=categories, from_private_rows=(*derived, "categories"), note=note)
