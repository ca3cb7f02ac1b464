"""Apply a private encoding to a table's cells. Released models do this too, so the rules may never change."""

import math
from itertools import pairwise

import numpy as np
import pyarrow as pa

from steadyfit.base.arrays import Floats, Indices
from steadyfit.data.raw import RawColumns
from steadyfit.data.tables.categories import match_categories
from steadyfit.data.tables.cells import Cells
from steadyfit.spec.schema import Bins, EncodedColumn, EncodedPair, PrivateEncoding


def encode(raw: RawColumns, encoding: PrivateEncoding) -> Floats:
    """Return the float64 features [rows, `encoding.features`]. Each row's depend on that row alone."""
    x, start = np.zeros((len(raw.values), encoding.features), order="F"), 0  # it is filled by columns
    for number, column in enumerate(encoding.columns):
        block, start = x[:, start : start + column.width], start + column.width
        if column.knots:
            _fill_ramps(block, np.ascontiguousarray(raw.values[:, number]), column.knots)
        else:
            places = category_places(raw, number, column)
            block[places >= 0, places[places >= 0]] = 1
    for pair in encoding.pairs:
        block, start = x[:, start : start + pair.width], start + pair.width
        block[:] = points_of(raw, pair, encoding)
    return x


def points_of(raw: RawColumns, pair: EncodedPair, encoding: PrivateEncoding) -> Floats:
    """Return a pair's features [rows, `pair.width`]."""
    points: Floats = np.array(pair.points)[bin_of(raw, pair.first, encoding), bin_of(raw, pair.second, encoding)]
    return points


def bin_count(bins: Bins, encoding: PrivateEncoding) -> int:
    """Return the number of bins, with the one for missing values."""
    return len(bins.cuts) + 2 if bins.cuts else len(encoding.columns[bins.column].categories or ()) + 1


def bin_of(raw: RawColumns, bins: Bins, encoding: PrivateEncoding) -> Indices:
    """Return each row's bin."""
    last = bin_count(bins, encoding) - 1
    if bins.cuts:
        values = raw.values[:, bins.column]
        return np.where(np.isnan(values), last, np.searchsorted(bins.cuts, values))
    places = category_places(raw, bins.column, encoding.columns[bins.column])
    return np.where(places < 0, last, places)


def cells_of(raw: RawColumns, column: int) -> Cells:
    """Return a column of categories as cells of text."""
    return Cells(pa.array(raw.spellings[column], pa.large_string()), raw.codes(column))


def category_places(raw: RawColumns, number: int, column: EncodedColumn) -> Indices:
    """Return each row's index among the column's categories, which is negative for a missing or another value."""
    if (key := (number, column.categories, column.missing)) not in raw.matches:
        raw.matches[key] = match_categories(cells_of(raw, number), column.categories or (), column.missing)
    places: Indices = raw.matches[key][raw.codes(number)]
    return places


def _fill_ramps(block: Floats, values: Floats, knots: tuple[float, ...]) -> None:
    for ramp, (low, high) in zip(block.T, pairwise(knots), strict=False):
        np.clip(values, low, high, out=ramp)
        ramp -= low
        ramp /= high - low
        ramp -= 0.5
        ramp *= 2 / math.sqrt(len(knots) - 1)
    is_missing = np.isnan(values)
    block[is_missing] = 0
    block[:, -1] = is_missing
