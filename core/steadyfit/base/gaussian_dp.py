"""Conversions for Gaussian differential privacy (Dong, Roth and Su, 2022), with the standard library alone.

A mechanism is μ-GDP if telling two neighbouring files apart by its output is no easier than telling N(0, 1) from
N(μ, 1). A sum that one record moves by at most Δ, with noise of standard deviation σ, has μ = Δ/σ.
"""

import math
from collections.abc import Callable
from statistics import NormalDist


def delta_at(mu: float, epsilon: float) -> float:
    """The least δ at which a μ-GDP mechanism is (ε, δ)-private: Φ(μ/2 − ε/μ) − e^ε Φ(−μ/2 − ε/μ)."""
    return _cdf(mu / 2 - epsilon / mu) - math.exp(epsilon) * _cdf(-mu / 2 - epsilon / mu)


def epsilon_at(mu: float, delta: float) -> float:
    """The least ε at which a μ-GDP mechanism is (ε, δ)-private, for a μ of up to 25."""
    return _bisect(lambda epsilon: delta_at(mu, epsilon) > delta, 600)[1]


def mu_for(epsilon: float, delta: float) -> float:
    """The largest μ at which a μ-GDP mechanism is (ε, δ)-private."""
    return _bisect(lambda mu: delta_at(mu, epsilon) <= delta, 25)[0]


def bound_of(mu: float) -> float:
    """The best chance of guessing whether a record is in the file, from even odds: Φ(μ/2)."""
    return _cdf(mu / 2)


def mu_with_bound(bound: float) -> float:
    """The μ at which that chance is `bound`, which must be below 1."""
    return 2 * NormalDist().inv_cdf(bound)


def _cdf(z: float) -> float:
    """Φ, with all its digits far into the lower tail."""
    return math.erfc(-z / math.sqrt(2)) / 2


def _bisect(is_low: Callable[[float], bool], high: float) -> tuple[float, float]:
    """Return two close numbers, from 0 to `high`, between which `is_low` stops being true."""
    low = 0.0
    for _ in range(70):
        middle = (low + high) / 2
        low, high = (middle, high) if is_low(middle) else (low, middle)
    return low, high
