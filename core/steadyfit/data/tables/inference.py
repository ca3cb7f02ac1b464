"""Decide how to encode a column: as declared, and for the rest from the rows."""

import re
from collections.abc import Callable
from functools import partial

import numpy as np

from steadyfit.base.arrays import Indices
from steadyfit.base.errors import DataError
from steadyfit.data.tables.categories import find_categories, missing_categories
from steadyfit.data.tables.cells import DATE, quoted, tidy
from steadyfit.data.tables.numbers import missing_numbers, read_numbers
from steadyfit.data.tables.table import Table
from steadyfit.spec.columns import Column, Derived
from steadyfit.spec.tables import Declaration

MAX_CATEGORIES = 1000
_WITH_UNIT = r"^[-+(]?[$€£¥<>~]? ?[-+]?\d[\d., ]*[^\d]{0,8}$"
_ONE_VALUE = "It has the same value in every row that it was fitted on."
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
    return make(kind="ignored", from_private_rows=derived, note=reason)


def declared_categories(name: str, declared: Declaration) -> tuple[str, ...]:
    """Return the declared categories, tidied. Raises `DataError` if one is empty or repeated."""
    categories = tuple(map(tidy, declared.categories or ()))
    if len(set(categories) - {""}) < len(categories):
        raise DataError(f"In `columns`, the `categories` of {quoted(name)} hold an empty one, or one twice. Remove it.")
    return categories


def _kind(table: Table, column: int, declared: Declaration) -> tuple[str, str | None]:
    """Return "number", "category" or "ignored" for an undeclared column, and the reason if it is ignored."""
    cells = table.columns[column]
    present = ~missing_numbers(cells, declared.missing)
    distinct, filled = int(present.sum()), int(cells.counts()[present].sum())
    if not filled:
        return "ignored", "It has no values."
    if table.header and not table.header[column]:
        return "ignored", f"It has no name, like a data frame's index or a remark beside the table. {_USE_IT}"
    if cells.is_mostly(cells.numeric, present):
        is_an_id = distinct == len(table) >= 20 and _numbers_the_rows(table, column)
        return ("ignored", f"It numbers the rows. {_USE_IT}") if is_an_id else ("number", None)
    if cells.is_mostly(cells.matching(DATE), present):
        return "ignored", "It holds dates or times. To use them, turn them into numbers, such as an age."
    if distinct > 10 and cells.is_mostly(with_unit := cells.matching(_WITH_UNIT), present):
        table.refuse(
            column,
            with_unit & ~cells.numeric & present,
            "is a number with a unit or a sign attached. Save bare numbers, or in `columns` make the column a "
            "`category` or `ignored`.",
        )
    if distinct > max(filled / 2, 10):
        return "ignored", f"Most rows have a text of their own, as with names or remarks. {_USE_IT}"
    return "category", None


def _numbers_the_rows(table: Table, column: int) -> bool:
    """Tell whether a column of distinct numbers is an id, which gives the label away if the rows are sorted by it."""
    cells = table.columns[column]
    if not cells.matching(r"^[0-9]{1,18}(\.0)?$").all():
        return False
    numbers = np.array([int(text.removesuffix(".0")) for text in cells.texts])
    has_the_name = re.search(r"(^|[ _.-])(?i:id)$|[a-z]I[dD]$", table.name(column))
    return bool(has_the_name or np.ptp(numbers) == len(numbers) - 1)


def _number(
    table: Table,
    column: int,
    rows: Indices,
    declared: Declaration,
    make: Callable[..., Column],
    derived: tuple[Derived, ...],
) -> Column:
    """Return a column of numbers with its mean and standard deviation, or an ignored one if it is constant."""
    make = partial(make, decimal=declared.decimal)
    if declared.std:
        return make(kind="number", mean=declared.mean, std=declared.std)
    values = read_numbers(table, column, declared.missing, declared.decimal)[0][rows]
    known = values[~np.isnan(values)]
    is_flat, has_gaps = not len(known) or known.min() == known.max(), len(known) < len(values)
    if is_flat and derived and len(known) in (0, len(values)):
        return make(kind="ignored", from_private_rows=derived, note=_ONE_VALUE)
    return make(
        kind="number",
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
