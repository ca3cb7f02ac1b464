"""Both encodings of a table as one list of terms, from which the ONNX graph and the scorecard are made.

A term is one column's share of the features. The terms are in the order of the features, and those of pairs follow.
"""

import math
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from steadyfit.base.arrays import Floats
from steadyfit.base.errors import DataError, InputError
from steadyfit.data.tables.cells import quoted
from steadyfit.data.tables.dates import read_trend
from steadyfit.data.tables.numbers import missing_codes
from steadyfit.data.tables.typed import read_in_memory
from steadyfit.releases.columns import columns_of
from steadyfit.releases.file import Manifest
from steadyfit.spec.columns import Feature
from steadyfit.spec.dates import TREND_START, Cycle
from steadyfit.spec.schema import Bins, EncodedColumn, PrivateEncoding

_DAY = 86_400


@dataclass(frozen=True)
class Number:
    """A column of doubles, which is missing where it is NaN or one of the `missing_codes`."""

    name: str
    missing_codes: tuple[float, ...] = ()
    is_date: bool = False
    """A date is the seconds since 1970 began, in UTC."""

    @property
    def variable(self) -> str:
        """Its name in a scorecard."""
        return f"seconds({self.name})" if self.is_date else self.name


@dataclass(frozen=True)
class Scaled:
    """One feature, (x − mean) / std, or 0 if x is missing. With `flags_missing`, a second that is then 1."""

    column: Number
    mean: float
    std: float
    flags_missing: bool

    @property
    def width(self) -> int:
        return 1 + self.flags_missing


@dataclass(frozen=True)
class Ramps:
    """A feature for each gap between the knots, which rises across it by `height` around 0, and is 0 if x is missing.

    One more feature is then 1.
    """

    column: Number
    knots: tuple[float, ...]

    @property
    def width(self) -> int:
        return len(self.knots)

    @property
    def height(self) -> float:
        return 2 / math.sqrt(max(len(self.knots) - 1, 1))


@dataclass(frozen=True)
class Text:
    """A column of text. `missing` is what was declared to mean a missing value, besides the usual."""

    name: str
    missing: tuple[str, ...] = ()
    drops_padding: bool = False
    """Whether a cell is first given its `plain_spelling`, which the categories then have too."""
    respells: bool = False
    """Whether an unknown cell is read as the one category with its `typed_key`, as 1.0 is for True and 7 for 007."""

    @property
    def variable(self) -> str:
        """Its name in a scorecard."""
        return self.name


@dataclass(frozen=True)
class DateCycle:
    """The month, weekday or hour of a column of dates. Its categories are those of `CYCLES`."""

    date: Number
    part: Cycle

    @property
    def name(self) -> str:
        return self.date.name

    @property
    def variable(self) -> str:
        """Its name in a scorecard."""
        return f"{self.part}({self.name})"


@dataclass(frozen=True)
class OneHot:
    """A feature for each category, which is 1 for that category. With no category, one that is always 0."""

    column: Text | DateCycle
    categories: tuple[str, ...]

    @property
    def width(self) -> int:
        return len(self.categories) or 1


Term = Scaled | Ramps | OneHot


@dataclass(frozen=True)
class Intervals:
    """Bins of a number: up to the first of the `cuts`, above each up to the next, above the last, and missing."""

    column: Number
    cuts: tuple[float, ...]


@dataclass(frozen=True)
class Pair:
    """Two columns that act together, by the `points` [first's bins, second's bins, width] of where their bins meet.

    A column of text has a bin for each category, and a last one for a missing or other value.
    """

    first: Intervals | OneHot
    second: Intervals | OneHot
    points: Floats

    @property
    def width(self) -> int:
        return int(self.points.shape[2])


def terms_of(manifest: Manifest) -> list[Term]:
    """Return a term for each of `columns_of`. Raises `InputError`."""
    respells = bool(manifest.encoding and manifest.encoding.respells)
    return [
        _term(each, respells) if isinstance(each, Feature) else _private_term(each) for each in columns_of(manifest)
    ]


def pairs_of(manifest: Manifest) -> list[Pair]:
    """Return the pairs of the release's encoding, whose points are features."""
    if (encoding := manifest.private_encoding) is None:
        return []
    return [
        Pair(_bins(one.first, encoding), _bins(one.second, encoding), np.array(one.points)) for one in encoding.pairs
    ]


def repeated_name(names: Iterable[str]) -> str | None:
    """Return the first name that comes twice, or None."""
    return next((name for name, count in Counter(names).items() if count > 1), None)


def _bins(bins: Bins, encoding: PrivateEncoding) -> Intervals | OneHot:
    term = _private_term(encoding.columns[bins.column])
    if isinstance(term, OneHot):
        return term
    assert bins.cuts
    return Intervals(term.column, tuple(map(_last_second, bins.cuts)) if term.column.is_date else bins.cuts)


def _term(feature: Feature, respells: bool) -> Term:
    if feature.kind == "category":
        return _one_hot(feature, respells)
    if feature.kind not in ("number", "date") or feature.mean is None or feature.std is None:
        raise _unknown_kind(feature)
    if feature.kind == "date":
        return Scaled(_date(feature), _seconds(feature.mean), _DAY * feature.std, feature.flags_missing)
    return Scaled(_number(feature), feature.mean, feature.std, feature.flags_missing)


def _private_term(column: EncodedColumn) -> Ramps | OneHot:
    if column.kind == "category":
        return _one_hot(column, respells=True)
    if not column.knots:
        raise _unknown_kind(column)
    if column.kind == "date":
        return Ramps(_date(column), tuple(map(_seconds, column.knots)))
    return Ramps(_number(column), column.knots)


def _one_hot(column: Feature | EncodedColumn, respells: bool) -> OneHot:
    text = Text(column.name, column.missing, drops_padding=isinstance(column, EncodedColumn), respells=respells)
    return OneHot(DateCycle(_date(column), column.part) if column.part else text, column.categories or ())


def _number(column: Feature | EncodedColumn) -> Number:
    return Number(column.name, tuple(missing_codes(column.missing)))


def _date(column: Feature | EncodedColumn) -> Number:
    codes = set[float]()
    for text in column.missing:
        with suppress(DataError):  # some marks are dates, such as 1900-01-01, and others are not
            [days] = read_trend(read_in_memory([[text]]), 0, (), column.order).tolist()
            codes |= set() if math.isnan(days) else {round(_seconds(days), 3)}
    return Number(column.name, tuple(sorted(codes)), is_date=True)


def _seconds(days: float) -> float:
    """Return the seconds since 1970 began, of a trend's days."""
    return _DAY * (TREND_START + days)


def _last_second(days: float) -> float:
    """Return the last time, in seconds and whole milliseconds, whose trend is no more than these days."""
    nearest = round(1000 * _seconds(days))
    return (nearest - (nearest / (1000 * _DAY) - TREND_START > days)) / 1000


def _unknown_kind(column: Feature | EncodedColumn) -> InputError:
    return InputError(
        f"The encoding of the column {quoted(column.name)} cannot be exported. Use the release's safetensors file, "
        "with steadyfit.load_release."
    )
