"""A scorecard as one CSV file."""

import re
from collections import UserString
from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import assert_never

from steadyfit.base.arrays import Floats
from steadyfit.base.csv_text import csv_lines
from steadyfit.exports.scorecard import Categories, Curve, Effect, Line, Scorecard
from steadyfit.exports.terms import Intervals, OneHot, Pair

_OF_A_COLUMN = ("variable", "kind", "category", "at")
_OF_A_PAIR = ("above", "up_to", "variable_2", "category_2", "above_2", "up_to_2")
_SIGNED_NUMBER = re.compile(r"[-+][0-9]*\.?[0-9]+(e[-+]?[0-9]+)?", re.IGNORECASE)

_Cells = Mapping[str, str | float | None]
_Lines = Iterator[tuple[_Cells, Floats]]
"""Each line's cells by their headings, and its points [outputs]."""


def scorecard_csv(scorecard: Scorecard) -> str:
    """Return the scorecard's file. To get a name or a category back from it, drop a `'` at its start."""
    header = [*_OF_A_COLUMN, *([f"points_{label}" for label in scorecard.labels] or ["points"]), *_OF_A_PAIR]
    link = [None, "link", scorecard.link, *[None] * (len(header) - 3)]
    lines = [
        [*_written(cells, _OF_A_COLUMN), *(points + 0.0).tolist(), *_written(cells, _OF_A_PAIR)]  # -0 becomes 0
        for cells, points in _lines(scorecard)
    ]
    return csv_lines([header, link, *lines])


def _lines(scorecard: Scorecard) -> _Lines:
    yield {"kind": "intercept"}, scorecard.intercept
    for effect in scorecard.effects:
        yield from (({"variable": effect.column.variable, **cells}, points) for cells, points in _effect_lines(effect))
    for pair in scorecard.pairs:
        yield from _pair_lines(pair)


def _effect_lines(effect: Effect) -> _Lines:
    match effect:
        case Categories():
            for category, points in zip(effect.categories, effect.points, strict=True):
                yield {"kind": "category", "category": category}, points
            return
        case Curve():
            for knot, points in zip(effect.knots, effect.points, strict=True):
                yield {"kind": "knot", "at": knot}, points
        case Line():
            yield {"kind": "slope", "at": effect.mean}, effect.slope
        case _:
            assert_never(effect)
    yield {"kind": "missing"}, effect.missing
    for code in effect.column.missing_codes:
        yield {"kind": "missing_code", "at": code}, effect.missing


def _pair_lines(pair: Pair) -> _Lines:
    names = {"kind": "pair", "variable": pair.first.column.variable, "variable_2": pair.second.column.variable}
    seconds = [{f"{heading}_2": cell for heading, cell in cells.items()} for cells in _bins(pair.second)]
    for first, row in zip(_bins(pair.first), pair.points, strict=True):
        for second, points in zip(seconds, row, strict=True):
            yield {**names, **first, **second}, points


def _bins(bins: Intervals | OneHot) -> list[_Cells]:
    """Return the cells that describe each bin. The last, for what fits no other, has none."""
    if isinstance(bins, OneHot):
        return [*({"category": category} for category in bins.categories), {}]
    return [*({"above": low, "up_to": high} for low, high in pairwise([None, *bins.cuts, None])), {}]


def _written(cells: _Cells, headings: tuple[str, ...]) -> list[object]:
    return [_text(cell) if isinstance(cell, str) else cell for cell in map(cells.get, headings)]


def _text(text: str) -> object:
    """Return a user's text for `csv_lines`, which marks a formula with a `'`. Text that starts so is marked too."""
    if _SIGNED_NUMBER.fullmatch(text):  # no formula, and as a UserString it is written as it is
        return UserString(text)
    return f"'{text}" if text.startswith("'") else text
