"""Platt scaling of a two-class model, from a noisy histogram of its logits."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from steadyfit.base.arrays import Floats
from steadyfit.dp.curator import Curator, RowMap

# Sixteen bins over ±8, of which the outer two take all that lies beyond.
_EDGES, _CENTRES = np.arange(-7.0, 8), np.arange(-7.5, 8)
# In standard deviations of a count's noise: what a count must reach to be used, and the pull toward no change.
_LEAST_COUNT, _PULL = 3, 2
# A slope of 0 or less would flatten or reverse the order of the rows.
_LEAST_SLOPE = 0.05


def platt_scaling(curator: Curator, logits: RowMap, mu: float) -> tuple[float, float]:
    """Return the slope and the shift with which the logits best predict the labels."""
    counts = curator.label_histogram(logits, _EDGES, mu) * mu
    negatives, positives = np.where(counts >= _LEAST_COUNT, counts, 0)

    def loss_and_gradient(line: Floats) -> tuple[float, Floats]:
        z, change = line[0] * _CENTRES + line[1], line - (1, 0)
        errors = (negatives + positives) * expit(z) - positives
        loss = negatives @ np.logaddexp(0, z) + positives @ np.logaddexp(0, -z) + _PULL / 2 * change @ change
        return loss, np.array([errors @ _CENTRES, errors.sum()]) + _PULL * change

    bounds = [(_LEAST_SLOPE, None), (None, None)]
    slope, shift = minimize(loss_and_gradient, np.array([1.0, 0]), jac=True, bounds=bounds).x
    return float(slope), float(shift)
