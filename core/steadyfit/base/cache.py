"""A disk cache for expensive arrays. Each file is named by the hash of all the inputs that it depends on."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from steadyfit.base.arrays import Array
from steadyfit.base.atomic import write_atomically
from steadyfit.base.hashing import content_hash

Arrays = dict[str, Array]


def cached(folder: Path, inputs: Arrays, compute: Callable[[], Arrays]) -> Arrays:
    """Return the result of `compute`, cached in `folder` by `inputs`. A missing or damaged file is computed again."""
    path = folder / f"{content_hash(inputs)}.safetensors"
    if (found := read_arrays(path)) is not None:
        return found
    computed = {name: np.asarray(array, order="C") for name, array in compute().items()}
    # Another worker may have finished meanwhile, with other rounding. Its result may be in use, so it stays.
    if (found := read_arrays(path)) is not None:
        return found
    write_atomically(path, safetensors.numpy.save(computed))
    return computed


def read_arrays(path: Path) -> Arrays | None:
    """Return the arrays of a safetensors file, or None if it is missing or damaged."""
    with suppress(FileNotFoundError, SafetensorError):
        return safetensors.numpy.load(path.read_bytes())
    return None
