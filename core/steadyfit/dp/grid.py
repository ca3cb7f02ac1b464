"""The public grids on which quantiles are chosen, and the exponential mechanism's ε for a given μ."""

import math
from functools import cache

import numpy as np
from scipy.special import log_ndtr

from steadyfit.base.arrays import Floats, Indices

_RANGE_STEPS = 10_000


def grid_for(limits: tuple[float, float] | None) -> Floats:
    """Return the ascending candidates: even steps over declared limits, or else a grid that suits any scale."""
    return _open_grid() if limits is None else np.unique(np.linspace(*limits, _RANGE_STEPS + 1))


def rows_below(values: Floats, grid: Floats) -> Indices:
    """Snap the values to the grid, and count those below each point and then all, as [points + 1]. NaN is left out."""
    places = np.searchsorted(grid[:-1] / 2 + grid[1:] / 2, values[~np.isnan(values)])
    return np.concatenate([[0], np.cumsum(np.bincount(places, minlength=len(grid)))])


def selection_epsilon(mu: float) -> float:
    """Return the e at which choosing by −e·score + Gumbel noise is μ-GDP: 2·logit Φ(μ/2).

    That holds if one record raises each score by between 0 and 1. The privacy loss then lies in an interval of length
    e, and the worst such pair of distributions is no easier to tell apart than the Gaussian one.
    """
    return 2 * float(log_ndtr(mu / 2) - log_ndtr(-mu / 2))


@cache
def _open_grid() -> Floats:
    """0, the whole numbers to ±9,999, and all numbers of three significant digits from ±1e-6 to ±1e13."""
    digits = np.arange(100, 1000)
    decades = [digits * 10.0**power if power >= 0 else digits / math.pow(10, -power) for power in range(-8, 11)]
    positive = np.unique(np.concatenate([*decades, np.arange(1, 10_000), [1e13]]))
    return np.concatenate([-positive[::-1], [0], positive])
