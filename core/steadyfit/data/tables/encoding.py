"""Raw rows to features. Released models do this too, so the rules may never change."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from steadyfit.base.arrays import Floats
from steadyfit.base.messages import listed
from steadyfit.data.tables.categories import ABSENT, UNKNOWN, match_categories
from steadyfit.data.tables.cells import shown
from steadyfit.data.tables.numbers import read_numbers
from steadyfit.data.tables.table import Table
from steadyfit.spec.columns import Feature


@dataclass(frozen=True)
class Tally:
    """What was met in encoding one column."""

    missing_rows: int
    unknown_rows: int
    note: str | None


def locate(table: Table, features: Sequence[Feature], width: int, by_name: bool) -> list[int]:
    """Each feature's column in a further table: by name if both have a header, and else by position."""
    if by_name and table.header:
        found = [table.named(feature.name) if feature.name != str(feature.position) else None for feature in features]
        for at, feature in enumerate(features):  # one with no name, or a number for it, can only be where it was
            if feature.name == str(feature.position) and feature.position <= len(table.columns):
                is_there = table.name(feature.position - 1) == feature.name
                found[at] = feature.position - 1 if is_there else table.named(feature.name)
        if lacking := [shown(each.name) for each, column in zip(features, found, strict=True) if column is None]:
            raise table.error(f"It lacks the column(s) {listed(lacking, 10)}. Add them, named as in the data set.")
        return [column for column in found if column is not None]
    if not table.width <= width <= len(table.columns):
        raise table.error(
            f"It has {table.width} column(s), and the data set {width}. Without a header in both, columns go by "
            "position, so give all of them in the same order."
        )
    return [feature.position - 1 for feature in features]


def encode(table: Table, features: Sequence[Feature], columns: Sequence[int]) -> tuple[Floats, list[Tally]]:
    """[rows, features], in the order of `features`, which lie in these `columns`."""
    x = np.zeros((len(table), sum(feature.width for feature in features)), dtype=np.float32)
    tallies, start = [], 0
    for feature, column in zip(features, columns, strict=True):
        block, start = x[:, start : start + feature.width], start + feature.width
        tallies.append((_numbers if feature.kind == "number" else _categories)(table, column, feature, block))
    return x, tallies


def _numbers(table: Table, column: int, feature: Feature, block: Floats) -> Tally:
    assert feature.mean is not None
    assert feature.std is not None
    values, note = read_numbers(table, column, feature.missing, feature.decimal)
    absent, cells = np.isnan(values), table.columns[column]
    with np.errstate(over="ignore"):
        block[:, 0] = np.where(absent, 0, (values - feature.mean) / feature.std) + 0.0  # which makes -0 plain 0
    overflows = cells.counts(np.flatnonzero(np.isinf(block[:, 0]))) > 0
    table.refuse(column, overflows, "is too far from the column's mean for its `std`. Correct it, or the scale.")
    if feature.flags_missing:
        block[:, 1] = absent
    return Tally(int(absent.sum()), 0, note)


def _categories(table: Table, column: int, feature: Feature, block: Floats) -> Tally:
    cells = table.columns[column]
    matches = match_categories(cells, feature.categories or (), feature.missing)
    places = matches[cells.codes]
    block[places >= 0, places[places >= 0]] = 1
    note = None
    if (unknown := matches == UNKNOWN).any():
        note = f"{table.place(column, unknown)} is none of the categories, and was read as missing."
    return Tally(int((places == ABSENT).sum()), int((places == UNKNOWN).sum()), note)
