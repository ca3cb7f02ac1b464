"""Per-sample gradients, for a network without live BatchNorm."""

import torch
from torch import Tensor

from steadyfit.base.arrays import Indices
from steadyfit.training.loader import DeviceLoader
from steadyfit.training.vectorized import VectorizedModel
from steadyfit.training.vmap_norm import VmapBatchNorm

# The most gradient entries that are held in memory at once.
ENTRIES_AT_ONCE = 2**23


def rows_at_once(model: VectorizedModel, weights: Tensor) -> int:
    """Return how many rows' gradients to compute together, so that they fit in `ENTRIES_AT_ONCE` entries."""
    return min(max(ENTRIES_AT_ONCE // len(weights), 1), model.network.pass_size.rows)


def row_gradients(model: VectorizedModel, loader: DeviceLoader, weights: Tensor, rows: Indices, epoch: int) -> Tensor:
    """Return each row's gradient [rows, m] at `weights`, averaged over its augmented copies."""

    def loss(vector: Tensor, x: Tensor, y: Tensor) -> Tensor:
        return model.losses(vector, {}, x[None], y[None], training=True)[0]

    total = weights.new_zeros(len(rows), len(weights))
    for x, y in loader.views(rows, epoch) if len(rows) else ():
        if model.maps_over_rows:
            with VmapBatchNorm():
                total += torch.func.vmap(torch.func.grad(loss), in_dims=(None, 0, 0))(weights, x, y)
            continue
        vector = weights.detach().requires_grad_()
        for row in range(len(rows)):
            if (own := loss(vector, x[row], y[row])).requires_grad:  # a tree's row may pass by all trainable nodes
                total[row] += torch.autograd.grad(own, vector)[0]
    return total / loader.copies
