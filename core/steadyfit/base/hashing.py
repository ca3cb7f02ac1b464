"""Hashes that name arrays by their content. Stored data sets and caches rely on them: never change one."""

import hashlib
import json

import numpy as np

from steadyfit.base.arrays import Array


def content_hash(arrays: dict[str, Array]) -> str:
    """Return the SHA-256 of the arrays' names, types, shapes and values, however they were saved."""
    digest = hashlib.sha256()
    for name, array in sorted(arrays.items()):
        digest.update(json.dumps([name, array.dtype.name, array.shape]).encode())
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()
