"""Small made-up data sets."""

import io

import numpy as np


def blobs(rows=120, features=6, classes=3, seed=0):
    """Overlapping Gaussian classes, as the arrays of an upload."""
    rng = np.random.default_rng(seed)
    centres = rng.normal(size=(classes, features))
    arrays = {}
    for part, count in (("train", rows), ("test", 60)):
        y = rng.permutation(np.arange(count) % classes)
        arrays[f"x_{part}"] = (centres[y] + rng.normal(size=(count, features))).astype(np.float32)
        arrays[f"y_{part}"] = y
    return arrays


def npz(arrays, save=np.savez):
    file = io.BytesIO()
    save(file, **arrays)
    return file.getvalue()


def digits(**sections):
    """A spec for the digits that takes a moment."""
    return {"data": {"dataset": "digits"}, "replicas": {"count": 8}, "training": {"epochs": 4}, **sections}
