"""Where a mechanism's random numbers come from. It is the only difference between an audited and a released model."""

import math
import os
from typing import Protocol

import numpy as np
from scipy.special import ndtri

from steadyfit.base.arrays import Floats
from steadyfit.base.random_streams import stream, uniform


class Randomness(Protocol):
    """A source of independent random numbers."""

    def uniform(self, *shape: int) -> Floats:
        """An array of numbers that are uniform between 0 and 1."""

    def normal(self, *shape: int) -> Floats:
        """An array of standard normal numbers."""


class SeededRandomness:
    """One named stream of a spec's seed. It can be repeated, so it is only for models that stay in the lab."""

    def __init__(self, seed: int, name: str, index: int = 0) -> None:
        self._source = stream(seed, name, index)

    def uniform(self, *shape: int) -> Floats:
        return uniform(self._source, *shape)

    def normal(self, *shape: int) -> Floats:
        return self._source.standard_normal(shape)


class SecretRandomness:
    """For models that leave the lab. Every number is the operating system's own, so there is no seed to find."""

    def uniform(self, *shape: int) -> Floats:
        """Never exactly 0 or 1, which `normal` would turn into infinity."""
        bits = np.frombuffer(os.urandom(8 * math.prod(shape)), dtype=np.uint64).reshape(shape)
        return ((bits >> np.uint64(12)) + 0.5) * 2.0**-52

    def normal(self, *shape: int) -> Floats:
        normal: Floats = ndtri(self.uniform(*shape))
        return normal
