"""The stacked engine: all replicas of a linear model in the same matrix products, with no autograd."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from steadyfit.arrays import Floats
from steadyfit.data.dataset import Rows
from steadyfit.spec.training import Sgd
from steadyfit.subsets import Subsets
from steadyfit.training.batches import batch_slots, cut, epoch_order, group_slots
from steadyfit.training.clipping import clip_errors, clip_gradient_sum
from steadyfit.training.engine import State, sgd_step
from steadyfit.training.linear import TILE_ROWS, from_vectors, logits, to_vectors, with_bias_feature

# Up to this many slots, a group's norm comes cheaper from its rows' dot products than from its gradient.
SMALL_GROUP = 128


@dataclass(frozen=True)
class _Tile:
    x: Tensor  # [1 or R, n, features + 1]
    y: Tensor  # [R, 1, n]
    kept: Tensor  # [R, n], 1.0 or 0.0


# A run of slots: in their own order, which needs no copy, or picked by number.
_Slots = range | Tensor


class StackedEngine:
    """Matches one `torch.optim.SGD` loop for each replica, up to float32 rounding.

    `mask` [m] is False where a weight is held at zero.
    """

    def __init__(
        self,
        pool: Rows,
        classes: int,
        subsets: Subsets,
        training: Sgd,
        seed: int,
        device: torch.device,
        mask: Tensor | None = None,
    ) -> None:
        # A matrix product rounds by position, so twins would drift apart if each had a place in it.
        self._subsets, twin = subsets.distinct()
        self._twin = torch.from_numpy(twin).to(device)
        self._first_twins = torch.from_numpy(np.unique(twin, return_index=True)[1]).to(device)
        self._mask = None if mask is None else from_vectors(mask[None], classes)[0].float()
        self._classes, self._training, self._seed = classes, training, seed
        rows = self._subsets.rows
        self._shared = len(rows) == 1
        if self._shared and rows.size < len(pool):
            pool, rows = pool.take(rows[0]), np.arange(rows.size)[None]
        self._x = with_bias_feature(pool.x, device)
        self._rows = torch.from_numpy(rows).to(device)
        self._kept = torch.from_numpy(self._subsets.kept).to(device, torch.float32)
        self._y = torch.from_numpy(pool.y[rows]).to(device)
        self._batch = batch_slots(self._subsets, training.batch_size)
        self._tile = max(TILE_ROWS // len(rows), 32)

    def advance(self, state: State, epoch: int) -> State:
        weights, velocity = self._distinct(state.weights), self._distinct(state.velocity)
        for current in range(state.epoch + 1, epoch + 1):
            order = epoch_order(self._subsets, self._training.batch_size, self._seed, current)
            slots = self._all_slots if order is None else torch.from_numpy(order).to(self._x.device)
            for batch in cut(slots, self._batch):
                weights, velocity = self._step(weights, velocity, batch)
        return State(epoch, to_vectors(weights)[self._twin], to_vectors(velocity)[self._twin])

    def loss_sums(self, state: State) -> Floats:
        weights = self._distinct(state.weights)
        totals = self._kept.new_zeros(len(self._kept), dtype=torch.float64)
        for tile in self._tiles(self._all_slots, self._tile):
            log_likelihoods = logits(weights, tile.x).log_softmax(dim=1).gather(1, tile.y)[:, 0]
            totals -= (log_likelihoods * tile.kept).sum(dim=1, dtype=torch.float64)
        return totals[self._twin].cpu().numpy()

    def _distinct(self, vectors: Tensor) -> Tensor:
        return from_vectors(vectors[self._first_twins], self._classes)

    @property
    def _all_slots(self) -> range:
        return range(self._kept.shape[1])

    def _step(self, weights: Tensor, velocity: Tensor, batch: _Slots) -> tuple[Tensor, Tensor]:
        """Mean gradient, clipping, weight decay, momentum. A replica with no row in the batch sits out."""
        rows = self._rows_in(batch)[:, None, None]
        stepped, moving = sgd_step(weights, velocity, self._clipped_sum(weights, batch) / rows, self._training)
        return torch.where(rows > 0, stepped, weights), torch.where(rows > 0, moving, velocity)

    def _clipped_sum(self, weights: Tensor, batch: _Slots) -> Tensor:
        """The sum over the batch's groups of each group's clipped mean gradient times its rows."""
        clipping = self._training.clipping
        if clipping is None:
            return self._gradient_sum(weights, batch)
        group = group_slots(self._subsets, clipping, self._batch)
        total = torch.zeros_like(weights)
        if group > SMALL_GROUP or group == self._batch:
            for slots in cut(batch, group):
                total += clip_gradient_sum(self._gradient_sum(weights, slots), self._rows_in(slots), clipping.max_norm)
            return total
        for tile in self._tiles(batch, max(self._tile // group, 1) * group):
            errors = clip_errors(_errors(weights, tile), tile.x, tile.kept, group, clipping.max_norm, self._mask)
            total += _outer_sum(errors, tile.x)
        return self._masked(total)

    def _gradient_sum(self, weights: Tensor, slots: _Slots) -> Tensor:
        total = torch.zeros_like(weights)
        for tile in self._tiles(slots, self._tile):
            total += _outer_sum(_errors(weights, tile), tile.x)
        return self._masked(total)

    def _masked(self, gradient: Tensor) -> Tensor:
        return gradient if self._mask is None else gradient * self._mask

    def _rows_in(self, slots: _Slots) -> Tensor:
        return self._kept[:, _index(slots)].sum(dim=1)

    def _tiles(self, slots: _Slots, size: int) -> Iterator[_Tile]:
        for part in map(_index, cut(slots, size)):
            if self._shared and isinstance(part, slice):
                x = self._x[None, part]
            else:
                rows = self._rows[:, part]
                x = torch.unflatten(self._x.index_select(0, rows.flatten()), 0, rows.shape)
            kept = self._kept[:, part]
            yield _Tile(x, self._y[:, part].expand_as(kept)[:, None], kept)


def _index(slots: _Slots) -> slice | Tensor:
    return slice(slots.start, slots.stop) if isinstance(slots, range) else slots


def _errors(weights: Tensor, tile: _Tile) -> Tensor:
    """The loss's gradient in the logits, softmax minus one-hot: [R, classes, n], zero for dropped rows."""
    errors = logits(weights, tile.x).softmax(dim=1)
    errors.scatter_(1, tile.y, errors.gather(1, tile.y) - 1)
    return errors.mul_(tile.kept[:, None])


def _outer_sum(errors: Tensor, x: Tensor) -> Tensor:
    """Σ_i e_i x_iᵀ for each replica: [R, classes, features + 1]."""
    if len(x) == 1:
        return torch.unflatten(errors.flatten(0, 1) @ x[0], 0, errors.shape[:2])
    return errors @ x
