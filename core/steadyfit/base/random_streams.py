"""Named random streams. Nothing in steadyfit touches a global generator."""

import zlib

import numpy as np

from steadyfit.base.arrays import Floats, Indices


def stream(seed: int, name: str, index: int = 0) -> np.random.Generator:
    """Return the generator for one use of `seed`. It is independent of that of every other name and index."""
    entropy = np.random.SeedSequence(seed, spawn_key=(zlib.crc32(name.encode()), index))
    return np.random.Generator(np.random.PCG64(entropy))


def shuffled(source: np.random.Generator, *shape: int) -> Indices:
    """Return an array of `shape` that holds independent permutations along its last axis.

    NumPy may change `Generator.permutation` between versions, but never a bit generator's raw output. Stored
    experiments rely on their splits and subsets staying what they were.
    """
    return np.argsort(source.bit_generator.random_raw(shape), axis=-1, kind="stable").astype(np.int64)


def uniform(source: np.random.Generator, *shape: int) -> Floats:
    """Return uniform numbers in [0, 1). As in `shuffled`, they come from the raw output, which NumPy never changes."""
    return (source.bit_generator.random_raw(shape) >> np.uint64(11)) * 2.0**-53
