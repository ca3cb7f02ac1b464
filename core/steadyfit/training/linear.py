"""The linear model, for many sets of weights at once.

Inside, the bias is the weight of a last feature that is always 1, so weights are [R, classes, features + 1].
Outside, a model is a vector: its weight matrix [classes, features] row by row, then its bias.
"""

import numpy as np
import torch
from torch import Tensor

from steadyfit.arrays import Floats
from steadyfit.data.dataset import Rows
from steadyfit.models.vectorized import margins

# Rows that go through a matrix product together: few enough to stay in the processor's cache.
TILE_ROWS = 1024


def with_bias_feature(x: Floats, device: torch.device) -> Tensor:
    """[n, features] to [n, features + 1]."""
    return torch.nn.functional.pad(torch.from_numpy(x).to(device), (0, 1), value=1.0)


def to_vectors(weights: Tensor) -> Tensor:
    return torch.cat([weights[:, :, :-1].flatten(1), weights[:, :, -1]], dim=1)


def from_vectors(vectors: Tensor, classes: int) -> Tensor:
    matrix, bias = vectors[:, :-classes], vectors[:, -classes:]
    return torch.cat([torch.unflatten(matrix, 1, (classes, -1)), bias[:, :, None]], dim=2)


def logits(weights: Tensor, x: Tensor) -> Tensor:
    """[R, classes, n], for rows x that are shared [1, n, features + 1] or each replica's own [R, ...]."""
    if len(x) == 1:
        return torch.unflatten(weights.flatten(0, 1) @ x[0].T, 0, weights.shape[:2])
    return weights @ x.mT


class Scorer:
    """Labelled rows, held on the device, to try models on."""

    def __init__(self, rows: Rows, classes: int, device: torch.device) -> None:
        self._x = with_bias_feature(rows.x, device)[None]
        self._y = torch.from_numpy(rows.y).to(device)
        self._classes = classes

    def accuracies(self, vectors: Floats) -> Floats:
        """The fraction of rows that each of the models [R, m] gets right. A tie goes to the first class."""
        # Scaling by a power of two changes no prediction, and keeps the largest noise within float32.
        _, exponents = np.frexp(np.abs(vectors).sum(axis=1, keepdims=True, dtype=np.float64))
        scaled = torch.from_numpy(np.ldexp(vectors, -exponents).astype(np.float32))
        weights = from_vectors(scaled.to(self._x.device), self._classes)
        tiles = zip(torch.split(self._x, TILE_ROWS, dim=1), torch.split(self._y, TILE_ROWS), strict=True)
        hits = [(logits(weights, x).max(dim=1).indices == y).sum(dim=1) for x, y in tiles]
        return (torch.stack(hits).sum(dim=0, dtype=torch.float64).cpu() / len(self._y)).numpy()

    def margins(self, vectors: Tensor) -> Tensor:
        """[R, rows]: the logit of the probability that each model gives each row's class."""
        weights = from_vectors(vectors.to(self._x), self._classes)
        tiles = zip(torch.split(self._x, TILE_ROWS, dim=1), torch.split(self._y, TILE_ROWS), strict=True)
        return torch.cat([margins(logits(weights, x), y.expand(len(weights), -1)) for x, y in tiles], dim=1)
