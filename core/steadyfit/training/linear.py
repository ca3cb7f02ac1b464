"""The linear model, for many sets of weights at once.

Inside, the bias is the weight of a last feature that is always 1, so weights are [R, classes, features + 1].
Outside, a model is a vector: its weight matrix [classes, features] row by row, then its bias.
"""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from steadyfit.base.arrays import Floats, Indices
from steadyfit.data.dataset import Examples
from steadyfit.models.vectorized import margins
from steadyfit.training.products import product

# Rows that go through a matrix product together: few enough to stay in the processor's cache.
TILE_ROWS = 1024
# And as many models as have so many logits for each of those rows.
TILE_LOGITS = 2048


def tile_rows(device: torch.device) -> int:
    """A GPU has no such cache to fit, and idles between small products."""
    return TILE_ROWS if device.type == "cpu" else 8 * TILE_ROWS


def models_at_once(classes: int, rows: int, device: torch.device) -> int:
    return max(TILE_LOGITS * tile_rows(device) // (classes * rows), 1)


def with_bias_feature(x: Floats, device: torch.device, rows: Indices | None = None) -> Tensor:
    """[n, features] to [n, features + 1]; of the `rows` alone, if they are given."""
    # NumPy asks for huge pages, which are several times quicker to fill.
    wider = np.empty((len(x if rows is None else rows), x.shape[1] + 1), np.float32)
    for start in range(0, len(wider), TILE_ROWS):
        part = slice(start, start + TILE_ROWS)
        wider[part, :-1], wider[part, -1] = x[part if rows is None else rows[part]], 1
    return torch.from_numpy(wider).to(device)


def to_vectors(weights: Tensor) -> Tensor:
    return torch.cat([weights[:, :, :-1].flatten(1), weights[:, :, -1]], dim=1)


def from_vectors(vectors: Tensor, classes: int) -> Tensor:
    matrix, bias = vectors[:, :-classes], vectors[:, -classes:]
    return torch.cat([torch.unflatten(matrix, 1, (classes, -1)), bias[:, :, None]], dim=2)


def logits(weights: Tensor, x: Tensor) -> Tensor:
    """[R, classes, n], for rows x that are shared [1, n, features + 1] or each replica's own [R, ...]."""
    if len(x) == 1:
        return torch.unflatten(product(weights.flatten(0, 1), x[0].T), 0, weights.shape[:2])
    return product(weights, x.mT)


class Scorer:
    """Labelled rows, held on the device, to try models on."""

    def __init__(self, rows: Examples, classes: int, device: torch.device) -> None:
        x, y = with_bias_feature(rows.x, device)[None], torch.from_numpy(rows.y).to(device)
        self._tiles = list(
            zip(torch.split(x, tile_rows(device), dim=1), torch.split(y, tile_rows(device)), strict=True)
        )
        self._classes, self._rows, self._device = classes, len(rows), device

    def accuracies(self, vectors: Floats) -> Floats:
        """The fraction of rows that each of the models [R, m] gets right. A tie goes to the first class."""
        # Scaling by a power of two changes no prediction, and keeps the largest noise within float32.
        _, exponents = np.frexp(np.abs(vectors).sum(axis=1, keepdims=True, dtype=np.float64))
        scaled = torch.from_numpy(np.ldexp(vectors, -exponents).astype(np.float32))
        weights = from_vectors(scaled.to(self._device), self._classes)
        hits = [torch.cat([_are_right(own, y).sum(dim=1) for own in self._logits(weights, x)]) for x, y in self._tiles]
        return (torch.stack(hits).sum(dim=0, dtype=torch.float64).cpu() / self._rows).numpy()

    def margins(self, vectors: Tensor) -> Tensor:
        """[R, rows]: the logit of the probability that each model gives each row's class."""
        weights = from_vectors(vectors.to(self._device, torch.float32), self._classes)
        each = ([margins(own, y.expand(len(own), -1)) for own in self._logits(weights, x)] for x, y in self._tiles)
        return torch.cat([*map(torch.cat, each)], dim=1)

    def _logits(self, weights: Tensor, x: Tensor) -> Iterator[Tensor]:
        return (logits(some, x) for some in torch.split(weights, models_at_once(self._classes, x.shape[1], x.device)))


def _are_right(scores: Tensor, y: Tensor) -> Tensor:
    """[R, n]. Finding where a maximum lies takes as long as the product, so that is done only if there is a tie."""
    labels = y.expand(len(scores), 1, -1)
    own = scores.gather(1, labels)
    lead = own[:, 0] - scores.scatter_(1, labels, -torch.inf).amax(dim=1)
    return lead > 0 if lead.count_nonzero() == lead.numel() else scores.scatter_(1, labels, own).max(dim=1).indices == y
