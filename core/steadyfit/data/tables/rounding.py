"""Tell a column that varies from one that differs only by the rounding of floating-point arithmetic."""

import numpy as np

from steadyfit.base.arrays import Floats

# Relative errors: a spreadsheet's 15 digits after some sums, and a few steps of float32.
_DOUBLE, _SINGLE = 1e-13, 5e-7
_FEW_VALUES = 8


def is_constant(values: Floats) -> bool:
    """Tell whether finite values are all the same but for rounding, as 0.3 and 0.1 + 0.2 are."""
    if not len(values) or not (spread := np.ptp(values)):
        return True
    size = np.abs(values).max()
    if size < 1e-12:
        # What rounding leaves of a 0 is a multiple of a power of two, which a tiny measurement is not.
        # Saved with six digits, that can only be told of small multiples.
        fine, coarse = values * 2.0**60, values * 2.0**56
        if np.allclose(fine, fine.round(), rtol=1e-12, atol=0):
            return True
        if size < 1e-14 and np.allclose(coarse, coarse.round(), rtol=1e-5, atol=0):
            return True
    if spread > _SINGLE * size or (values == values.round()).all():
        return False
    is_near_a_short_number = abs(float(f"{size:.3e}") - size) <= _SINGLE * size
    return bool(spread <= _DOUBLE * size or (is_near_a_short_number and len(np.unique(values)) <= _FEW_VALUES))
