"""A scorecard as the figures of a model card. Places are percentages of a figure's width or height."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal, assert_never

import numpy as np

from steadyfit.base.arrays import Floats
from steadyfit.exports.scorecard import Categories, Curve, Effect, Line, Scorecard
from steadyfit.exports.terms import DateCycle, Intervals, Number, OneHot, Pair, Text
from steadyfit_app.cards.axes import Scale, number_text, points_text, value_texts

_MOST_FIGURES = 200
_MOST_ROWS = 24  # a day's hours
_MOST_COLUMNS = 10
_LINE_DEVIATIONS = np.array([-2.0, 0.0, 2.0])


@dataclass(frozen=True)
class Plot:
    """A number's points as a line through `corners`, each an x and a y from the top."""

    name: str
    corners: list[tuple[float, float]]
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    note: str
    kind: Literal["plot"] = "plot"


@dataclass(frozen=True)
class Bars:
    """Each category, with its points as text and the place at which its bar ends. The bars start at `zero`."""

    name: str
    zero: float
    bars: list[tuple[str, str, float]]
    note: str
    kind: Literal["bars"] = "bars"


@dataclass(frozen=True)
class Grid:
    """A table whose rows each have a heading, and cells of points: as text, and as a share of the card's largest."""

    name: str
    down: str
    across: str
    columns: list[str]
    rows: list[tuple[str, list[tuple[str, float]]]]
    note: str
    kind: Literal["grid"] = "grid"


@dataclass(frozen=True)
class Figures:
    """The figures of the columns, the widest range of points first, and those of the pairs."""

    columns: list[Plot | Bars | Grid]
    pairs: list[Grid]
    has_curves: bool
    """Whether any number is drawn at knots, which were chosen with noise."""
    has_lines: bool
    """Whether any number is drawn from low to high, with no values on its axis."""
    is_whole: bool
    """Whether there was room for every figure."""


def figures_of(scorecard: Scorecard) -> Figures:
    """Return the scorecard's figures, all on one scale.

    With two classes they show the second's points less the first's. With more, each class has points of its own.
    """
    effects = [(effect, _shown(_points(effect))) for effect in scorecard.effects]
    effects.sort(key=lambda each: -np.ptp(_with_others(*each), axis=0).max())
    joint = sorted(_merged(scorecard.pairs), key=lambda pair: -np.ptp(_shown(pair.points)))
    every = np.concatenate([*(own for _, own in effects), *(_shown(pair.points) for pair in joint)], axis=None)
    scale = Scale(float(every.min(initial=0)), float(every.max(initial=0)))
    columns = [_column(effect, points, scorecard.labels, scale) for effect, points in effects[:_MOST_FIGURES]]
    pairs = [grid for pair in joint for grid in _pair(pair, scorecard.labels, scale)]
    kinds, is_whole = set(map(type, scorecard.effects)), max(len(effects), len(pairs)) <= _MOST_FIGURES
    return Figures(columns, pairs[:_MOST_FIGURES], Curve in kinds, Line in kinds, is_whole)


def _merged(pairs: Sequence[Pair]) -> list[Pair]:
    """Return the pairs, with those that have the same bins added up."""
    totals: dict[tuple[Intervals | OneHot, Intervals | OneHot], Floats] = {}
    for pair in pairs:
        totals[pair.first, pair.second] = pair.points + totals.get((pair.first, pair.second), 0)
    return [Pair(first, second, points) for (first, second), points in totals.items()]


def _points(effect: Effect) -> Floats:
    """Return the points [values, outputs] that an effect is drawn by.

    A line's mean and spread may be exact figures of the private rows. Its slope times its spread is a noised weight,
    so it is drawn in standard deviations, which are given no size.
    """
    return np.outer(_LINE_DEVIATIONS, effect.slope * effect.std) if isinstance(effect, Line) else effect.points


def _with_others(effect: Effect, points: Floats) -> Floats:
    """Return the points, and for a column of categories the 0 that all its other values get."""
    return np.vstack([points, np.zeros(points.shape[1])]) if isinstance(effect, Categories) else points


def _shown(points: Floats) -> Floats:
    return points[..., 1:] - points[..., :1] if points.shape[-1] == 2 else points


def _column(effect: Effect, points: Floats, labels: Sequence[str], scale: Scale) -> Plot | Bars | Grid:
    name = _title(effect.column)
    if points.shape[1] > 1:
        match effect:
            case Categories():
                values = [*effect.categories, "other or missing"]
            case Curve():
                values = [*value_texts(effect.knots, effect.column), "missing"]
            case Line():
                values = [*_line_texts(effect), "missing"]
            case _:
                assert_never(effect)
        last = np.zeros(len(labels)) if isinstance(effect, Categories) else effect.missing
        return _grid(name, (name, values), ("class", labels), np.vstack([points, last]), scale)
    if isinstance(effect, Categories):
        return _bars(effect, points[:, 0], scale)
    return _plot(effect, points[:, 0], scale)


def _plot(effect: Curve | Line, points: Floats, scale: Scale) -> Plot:
    note = f"A missing value: {_text(_shown(effect.missing)[0], scale)}."
    if isinstance(effect, Line):
        places = [0.0, 50.0, 100.0]
        x_ticks = list(zip(places, _line_texts(effect), strict=True))
    elif _is_skewed(effect.knots):
        places, step = np.linspace(0, 100, len(points)).tolist(), math.ceil((len(points) - 1) / 4)
        x_ticks = list(zip(places, value_texts(effect.knots, effect.column), strict=True))[::-step]
        note += " The axis is uneven."
    else:
        axis = Scale(effect.knots[0], effect.knots[-1])
        values = sorted({axis.low, axis.high}) if effect.column.is_date else axis.round_values()
        places = list(map(axis.place, effect.knots))
        x_ticks = list(zip(map(axis.place, values), value_texts(values, effect.column), strict=True))
    heights = [100 - scale.place(each) for each in points]
    corners = list(zip(places, heights, strict=True)) if len(points) > 1 else [(0.0, heights[0]), (100.0, heights[0])]
    y_ticks = [(100 - scale.place(each), "+" * (each > 0) + number_text(each)) for each in scale.round_values()]
    return Plot(_title(effect.column), corners, x_ticks, y_ticks, note)


def _is_skewed(knots: Sequence[float]) -> bool:
    """Tell whether the middle half of the knots would be squeezed into a tenth of an even axis."""
    first, third = np.quantile(knots, [0.25, 0.75])
    return bool(third - first < (knots[-1] - knots[0]) / 10)


def _bars(effect: Categories, points: Floats, scale: Scale) -> Bars:
    kept = _largest(points, _MOST_ROWS)
    if not isinstance(effect.column, DateCycle):  # months, weekdays and hours stay in their order
        kept.sort(key=lambda at: -points[at])
    bars = [(effect.categories[at], _text(points[at], scale), scale.place(points[at])) for at in kept]
    note = "The categories with fewer points are left out. A missing or unknown value: 0."
    if len(kept) == len(points):
        note = "Any other value, or a missing one: 0." if kept else "The model knows none of its values: 0."
    return Bars(_title(effect.column), scale.place(0), bars, note)


def _pair(pair: Pair, labels: Sequence[str], scale: Scale) -> Iterator[Grid]:
    """Yield a grid for each output whose points do not all round to 0. The column with more bins runs down."""
    points, down, across = _shown(pair.points), pair.first, pair.second
    if points.shape[0] < points.shape[1]:
        points, down, across = points.swapaxes(0, 1), across, down
    for output in range(points.shape[2]):
        name = f"{_title(down.column)} and {_title(across.column)}"
        name += f", for {labels[output]}" if points.shape[2] > 1 else ""
        if _text(np.abs(points[..., output]).max(), scale) != "0":
            yield _grid(name, _bins(down), _bins(across), points[..., output], scale)


def _bins(bins: Intervals | OneHot) -> tuple[str, list[str]]:
    if isinstance(bins, OneHot):
        return _title(bins.column), [*bins.categories, "other or missing"]
    cuts = value_texts(bins.cuts, bins.column)
    over = "after" if bins.column.is_date else "over"
    between = [f"{over} {low} to {high}" for low, high in pairwise(cuts)]
    return _title(bins.column), [f"up to {cuts[0]}", *between, f"{over} {cuts[-1]}", "missing"]


def _grid(
    name: str, down: tuple[str, Sequence[str]], across: tuple[str, Sequence[str]], points: Floats, scale: Scale
) -> Grid:
    """Return the grid of points [rows, columns]. `down` and `across` each give a side's name and its headings."""
    sizes, largest = np.abs(points), max(-scale.low, scale.high) or 1
    rows, columns = _largest(sizes.max(axis=1), _MOST_ROWS), _largest(sizes.max(axis=0), _MOST_COLUMNS)
    lines = [(down[1][row], [(_text(each, scale), each / largest) for each in points[row, columns]]) for row in rows]
    note = "" if (len(rows), len(columns)) == points.shape else "The rows and columns with fewer points are left out."
    return Grid(name, down[0], across[0], [across[1][at] for at in columns], lines, note)


def _largest(points: Floats, most: int) -> list[int]:
    """Return, in their order, the places of the `most` points that are furthest from 0."""
    return sorted(np.argsort(-np.abs(points), kind="stable")[:most].tolist())


def _title(column: Number | Text | DateCycle) -> str:
    return f"{column.name} ({column.part})" if isinstance(column, DateCycle) else column.name


def _line_texts(effect: Line) -> tuple[str, str, str]:
    return ("early", "average", "late") if effect.column.is_date else ("low", "average", "high")


def _text(points: float, scale: Scale) -> str:
    return points_text(float(points), max(-scale.low, scale.high))
