"""The ε that an attack's errors show a mechanism to have at least."""

import math

import numpy as np
from scipy.special import betaincinv, stdtrit

from steadyfit.base.arrays import Floats, Mask

_RISK = 0.025
_TAILS = np.geomspace(1e-4, 0.5, 24)


def epsilon_lower_bound(scores: Floats, members: Mask, delta: float, tests: int) -> float:
    """Return ln((1 − δ − FNR) / FPR), or the same with the two swapped, from upper bounds on both; and at least 0.

    `scores` and `members` are [targets, records]. The first half of the targets choose the threshold, and the others
    are counted. The risk of each upper bound is shared among so many `tests`.
    """
    half, risk = len(scores) // 2, _RISK / tests
    thresholds = [0.0, *np.quantile(scores[:half], [*_TAILS, *(1 - _TAILS)])]
    best = max(thresholds, key=lambda each: _epsilon(scores[:half] > each, members[:half], delta, risk))
    return max(_epsilon(scores[half:] > best, members[half:], delta, risk), 0.0)


def _epsilon(guesses: Mask, members: Mask, delta: float, risk: float) -> float:
    missed, accused = _most_errors(~guesses, members, risk), _most_errors(guesses, ~members, risk)
    ratio = max((1 - delta - missed) / accused, (1 - delta - accused) / missed)
    return math.log(ratio) if ratio > 0 else -math.inf


def _most_errors(errors: Mask, among: Mask, risk: float) -> float:
    """Return an upper bound on the rate of errors: Clopper and Pearson's, or Student's over the targets if larger.

    Guesses at one target share its noise, so they are not independent.
    """
    wrong, trials = (errors & among).sum(axis=1), among.sum(axis=1)
    if wrong.sum() == trials.sum():
        return 1.0
    rate, count = wrong.sum() / trials.sum(), len(trials)
    error = (wrong - rate * trials).std(ddof=1) / trials.mean() / math.sqrt(count)
    exact = betaincinv(wrong.sum() + 1, trials.sum() - wrong.sum(), 1 - risk)
    return float(min(max(exact, rate + stdtrit(count - 1, 1 - risk) * error), 1))
