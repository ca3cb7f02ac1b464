"""Encode raw rows as features. Released models do this too, so the rules may never change."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from steadyfit.base.arrays import Floats
from steadyfit.base.messages import listed
from steadyfit.data.tables.categories import ABSENT, UNKNOWN, match_categories
from steadyfit.data.tables.cells import Cells, quoted
from steadyfit.data.tables.dates import doubt_of_century, has_typed_times, read_cycle, read_trend, shown_order
from steadyfit.data.tables.numbers import doubt_of_percentages, read_numbers
from steadyfit.data.tables.table import Table
from steadyfit.spec.columns import Feature
from steadyfit.spec.schema import ColumnFormat

Described = TypeVar("Described", Feature, ColumnFormat)


@dataclass(frozen=True)
class EncodingReport:
    """How many rows of one column were missing or of an unknown category, and a note for the user."""

    missing_rows: int
    unknown_rows: int
    note: str | None


def locate(table: Table, features: Sequence[Feature | ColumnFormat], width: int, by_name: bool) -> list[int]:
    """Return each feature's column in another table: by name if both have a header, and else by position."""
    if by_name and table.header:
        found = [table.named(feature.name) if feature.name != str(feature.position) else None for feature in features]
        for at, feature in enumerate(features):  # one with no name, or a number for it, can only be where it was
            if feature.name == str(feature.position) and feature.position <= len(table.columns):
                is_there = table.name(feature.position - 1) == feature.name
                found[at] = feature.position - 1 if is_there else table.named(feature.name)
        if lacking := {quoted(each.name): 0 for each, column in zip(features, found, strict=True) if column is None}:
            raise table.error(f"It lacks the column(s) {listed([*lacking], 10)}. Add them, named as in the data set.")
        return [column for column in found if column is not None]
    if not table.width <= width <= len(table.columns):
        raise table.error(
            f"It has {table.width} column(s), and the data set {width}. Without a header in both, columns go by "
            "position, so give all of them in the same order."
        )
    return [feature.position - 1 for feature in features]


def with_shown_orders(table: Table, features: Sequence[Described], places: Sequence[int]) -> list[Described]:
    """Return the features, of which each date that has no order gets the one that this table shows.

    Without one, a date such as 01/02/2024 is refused. So this changes the value of no cell.
    """
    return [
        feature.model_copy(update={"order": shown_order(table.columns[place])})
        if (feature.kind == "date" or feature.part) and not feature.order and not has_typed_times(table, place)
        else feature
        for feature, place in zip(features, places, strict=True)
    ]


def encode(table: Table, features: Sequence[Feature], columns: Sequence[int]) -> tuple[Floats, list[EncodingReport]]:
    """Return float32 features [rows, sum of the features' widths], and a report on each column.

    `features[i]` is read from the table's column `columns[i]`.
    """
    x = np.zeros((len(table), sum(feature.width for feature in features)), dtype=np.float32)
    reports, start = [], 0
    for feature, column in zip(features, columns, strict=True):
        block, start = x[:, start : start + feature.width], start + feature.width
        reports.append((_categories if feature.kind == "category" else _numbers)(table, column, feature, block))
    return x, reports


def category_cells(table: Table, column: int, feature: Feature | ColumnFormat) -> Cells:
    """Return the cells of a category: the column's own, or a part of its dates. Raises `DataError`."""
    if feature.part:
        return read_cycle(table, column, feature.missing, feature.order, feature.part)
    return table.columns[column]


def _numbers(table: Table, column: int, feature: Feature, block: Floats) -> EncodingReport:
    """Fill `block` with (value - mean) / std, or 0 where it is missing; and with a flag for that, if there is one."""
    assert feature.mean is not None
    assert feature.std is not None
    if feature.kind == "date":
        values = read_trend(table, column, feature.missing, feature.order)
        note = doubt_of_century(table, column, values)
    else:
        values, note = read_numbers(table, column, feature.missing, feature.decimal, feature.unit)
        note = doubt_of_percentages(table, column, values, feature.unit) or note
    absent, cells = np.isnan(values), table.columns[column]
    with np.errstate(over="ignore"):
        # Adding 0 makes -0 plain 0.
        scaled = (np.where(absent, 0, (values - feature.mean) / feature.std) + 0.0).astype(np.float32)
    if np.count_nonzero(is_infinite := np.isinf(scaled)):
        overflows = cells.counts(np.flatnonzero(is_infinite)) > 0
        table.refuse(column, overflows, "is too far from the column's mean for its `std`. Correct it, or the scale.")
    block[:, 0] = scaled
    if feature.flags_missing:
        block[:, 1] = absent
    return EncodingReport(int(np.count_nonzero(absent)), 0, note)


def _categories(table: Table, column: int, feature: Feature, block: Floats) -> EncodingReport:
    """Fill `block` [rows, categories] one-hot. A missing or unknown value leaves its row at 0."""
    cells = category_cells(table, column, feature)
    matches = match_categories(cells, feature.categories or (), feature.missing)
    places = matches[cells.codes]
    block[places >= 0, places[places >= 0]] = 1
    note = None
    if (unknown := matches == UNKNOWN).any():
        note = f"{table.place(column, unknown)} is none of the categories, and was read as missing."
    return EncodingReport(int((places == ABSENT).sum()), int((places == UNKNOWN).sum()), note)
