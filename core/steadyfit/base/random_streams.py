"""Named random streams. Nothing in steadyfit touches a global generator."""

import zlib

import numpy as np

from steadyfit.base.arrays import Floats, Indices


def stream(seed: int, name: str, index: int = 0) -> np.random.Generator:
    """The generator for one use of `seed`, independent of every other name and index."""
    entropy = np.random.SeedSequence(seed, spawn_key=(zlib.crc32(name.encode()), index))
    return np.random.Generator(np.random.PCG64(entropy))


def shuffled(source: np.random.Generator, *shape: int) -> Indices:
    """Independent permutations along the last axis of `shape`.

    NumPy may change `Generator.permutation` between versions, but never a bit generator's raw
    output. Stored experiments rely on their splits and subsets staying what they were.
    """
    return np.argsort(source.bit_generator.random_raw(shape), axis=-1, kind="stable").astype(np.int64)


def uniform(source: np.random.Generator, *shape: int) -> Floats:
    """Numbers in [0, 1), from the raw output for the same reason."""
    return (source.bit_generator.random_raw(shape) >> np.uint64(11)) * 2.0**-53
