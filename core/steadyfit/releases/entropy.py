"""Secret randomness. Every number is the operating system's own, so there is no seed or state to find."""

import math
import os

import numpy as np
from scipy.special import ndtri

from steadyfit.base.arrays import Floats


def secret_uniform(*shape: int) -> Floats:
    """Strictly between 0 and 1."""
    bits = np.frombuffer(os.urandom(8 * math.prod(shape)), dtype=np.uint64).reshape(shape)
    return ((bits >> np.uint64(12)) + 0.5) * 2.0**-52


def secret_normal(shape: tuple[int, int]) -> Floats:
    normal: Floats = ndtri(secret_uniform(*shape))
    return normal
