"""The layout and the forward pass of a linear model, for R sets of weights at once.

In the engines, the bias is the weight of a last feature that is always 1, so weights are [R, classes, features + 1].
Elsewhere a model is a vector: its weight matrix [classes, features] row by row, then its bias.
"""

import numpy as np
import torch
from torch import Tensor

from steadyfit.base.arrays import Floats, Indices
from steadyfit.base.threads import map_to_list, single_threaded
from steadyfit.training.products import product

# Rows that go through a matrix product together: few enough to stay in the processor's cache.
TILE_ROWS = 1024
# Logits for each of those rows, over all the models that go through the product together.
TILE_LOGITS = 2048
# With so many features, `TILE_ROWS` rows fill that cache.
_WIDE = 512


def tile_rows(device: torch.device, features: int = _WIDE) -> int:
    """Return the number of rows in one matrix product. A GPU has no cache to fit, and idles between small products.

    Narrow rows go in greater numbers, or threads would spend their time waiting for Python.
    """
    return TILE_ROWS * (min(max(_WIDE // features, 1), 4) if device.type == "cpu" else 8)


def models_at_once(classes: int, rows: int, device: torch.device) -> int:
    """Return how many models go through one product with `rows` rows, so that their logits fit a tile."""
    return max(TILE_LOGITS * tile_rows(device) // (classes * rows), 1)


@single_threaded
def with_bias_feature(x: Floats, device: torch.device, rows: Indices | None = None) -> Tensor:
    """Append a feature of ones to `x` [n, features], and put it on the device. With `rows`, take only those."""
    # NumPy asks for huge pages, which are several times quicker to fill.
    wider = np.empty((len(x if rows is None else rows), x.shape[1] + 1), np.float32)

    def fill(start: int) -> None:
        part = slice(start, start + TILE_ROWS)
        wider[part, :-1], wider[part, -1] = x[part if rows is None else rows[part]], 1

    map_to_list(fill, range(0, len(wider), TILE_ROWS))
    return torch.from_numpy(wider).to(device)


def to_vectors(weights: Tensor) -> Tensor:
    """Convert weights [R, classes, features + 1] to parameter vectors [R, m]."""
    return torch.cat([weights[:, :, :-1].flatten(1), weights[:, :, -1]], dim=1)


def from_vectors(vectors: Tensor, classes: int) -> Tensor:
    """Convert parameter vectors [R, m] to weights [R, classes, features + 1]."""
    matrix, bias = vectors[:, :-classes], vectors[:, -classes:]
    return torch.cat([torch.unflatten(matrix, 1, (classes, -1)), bias[:, :, None]], dim=2)


def logits(weights: Tensor, x: Tensor) -> Tensor:
    """Return the logits [R, classes, n] of rows that are shared [1, n, features + 1] or each replica's own [R, ...]."""
    if len(x) == 1:
        return torch.unflatten(product(weights.flatten(0, 1), x[0].T), 0, weights.shape[:2])
    return product(weights, x.mT)
