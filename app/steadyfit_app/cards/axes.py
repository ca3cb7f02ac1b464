"""Where a figure's ticks go, and how its values are written."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from steadyfit.exports.terms import Number

_YEARS_1_TO_9999 = (-62_135_596_800, 253_402_300_799)  # noise can put a knot anywhere
_DATE_UNITS: tuple[Literal["D", "m"], ...] = ("D", "m")
_MOST_TICKS = 5


@dataclass(frozen=True)
class Scale:
    """The values from `low` to `high`, laid along an axis."""

    low: float
    high: float

    def place(self, value: float) -> float:
        """Return how far along the axis the value lies, in percent."""
        return float(100 * (value - self.low) / (self.high - self.low)) if self.high > self.low else 50.0

    def round_values(self) -> list[float]:
        """Return at most five values on the axis, which are multiples of 1, 2 or 5 times a power of ten."""
        if self.high <= self.low:
            return [self.low]
        least = (self.high - self.low) / _MOST_TICKS
        power = 10.0 ** math.floor(math.log10(least))
        step = next(factor * power for factor in (1, 2, 5, 10, 20) if factor * power > least)
        return [step * number for number in range(math.ceil(self.low / step), math.floor(self.high / step) + 1)]


def value_texts(values: Sequence[float], column: Number) -> list[str]:
    """Write a column's values, with as many digits, or as much of a date, as tells them apart."""
    if column.is_date:
        times = np.clip(values, *_YEARS_1_TO_9999).round().astype("datetime64[s]")
        choices = [[text.replace("T", " ") for text in np.datetime_as_string(times, unit)] for unit in _DATE_UNITS]
    else:
        choices = [[number_text(value, digits) for value in values] for digits in range(4, 16)]
    return next((texts for texts in choices if len(set(texts)) == len(texts)), choices[-1])


def points_text(points: float, largest: float) -> str:
    """Write points with their sign, to the place at which the `largest` on the card has three digits."""
    places = 2 - math.floor(math.log10(largest)) if largest else 0
    rounded = round(points, places)
    return f"{rounded:+,.{max(places, 0)}f}".replace("-", "−") if rounded else "0"


def number_text(value: float, digits: int = 4) -> str:
    """Write a number to these significant digits. One of four digits, which may be a year, gets no separator."""
    rounded = float(f"{value:.{digits}g}") + 0.0  # which makes -0 plain 0
    return (f"{rounded:,.12g}" if 1e4 <= abs(rounded) < 1e8 else f"{rounded:.{digits}g}").replace("-", "−")
