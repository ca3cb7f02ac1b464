"""The stacked engine: all replicas of a linear model in the same matrix products, with no autograd."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from steadyfit.arrays import Floats
from steadyfit.data.dataset import Rows
from steadyfit.spec.training import Training
from steadyfit.subsets import Subsets
from steadyfit.training.batches import batch_slots, epoch_order, group_slots
from steadyfit.training.clipping import clip_errors, clip_gradient_sum
from steadyfit.training.linear import TILE_ROWS, logits, to_vectors, with_bias_feature

# Up to this many slots, a group's norm comes cheaper from its rows' dot products than from its gradient.
SMALL_GROUP = 128


@dataclass(frozen=True)
class State:
    """All that training needs to go on from the end of `epoch`."""

    epoch: int
    weights: Tensor
    velocity: Tensor


@dataclass(frozen=True)
class _Tile:
    x: Tensor  # [1 or R, n, features + 1]
    y: Tensor  # [R, 1, n]
    kept: Tensor  # [R, n], 1.0 or 0.0


# A run of slots: in their own order, which needs no copy, or picked by number.
_Slots = range | Tensor


class StackedEngine:
    """Matches one `torch.optim.SGD` loop for each replica, up to float32 rounding."""

    def __init__(
        self, pool: Rows, classes: int, subsets: Subsets, training: Training, seed: int, device: torch.device
    ) -> None:
        # A matrix product rounds by position, so twins would drift apart if each had a place in it.
        self._subsets, self._twin = subsets.distinct()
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

    def start(self) -> State:
        zeros = self._x.new_zeros(len(self._kept), self._classes, self._x.shape[1])
        return State(0, zeros, zeros)

    def advance(self, state: State, epoch: int) -> State:
        """Train from `state` to the end of `epoch`. Where a run is cut into such calls changes nothing."""
        weights, velocity = state.weights, state.velocity
        for current in range(state.epoch + 1, epoch + 1):
            order = epoch_order(self._subsets, self._training.batch_size, self._seed, current)
            slots = self._all_slots if order is None else torch.from_numpy(order).to(self._x.device)
            for batch in _cut(slots, self._batch):
                weights, velocity = self._step(weights, velocity, batch)
        return State(epoch, weights, velocity)

    def parameters(self, state: State) -> Floats:
        """Θ [R, m]."""
        return to_vectors(state.weights).cpu().numpy()[self._twin]

    def train_loss(self, state: State) -> float:
        """Each replica's mean cross-entropy on its own rows, averaged over the replicas that have any."""
        totals = self._kept.new_zeros(len(self._kept), dtype=torch.float64)
        for tile in self._tiles(self._all_slots, self._tile):
            log_likelihoods = logits(state.weights, tile.x).log_softmax(dim=1).gather(1, tile.y)[:, 0]
            totals -= (log_likelihoods * tile.kept).sum(dim=1, dtype=torch.float64)
        sums, rows = totals.cpu().numpy()[self._twin], self._subsets.kept.sum(axis=1)[self._twin]
        return float(np.mean(sums[rows > 0] / rows[rows > 0]))

    @property
    def _all_slots(self) -> range:
        return range(self._kept.shape[1])

    def _step(self, weights: Tensor, velocity: Tensor, batch: _Slots) -> tuple[Tensor, Tensor]:
        """Mean gradient, clipping, weight decay, momentum. A replica with no row in the batch sits out."""
        training = self._training
        assert training.learning_rate is not None
        rows = self._rows_in(batch)[:, None, None]
        gradient = self._clipped_sum(weights, batch) / rows + weights * training.weight_decay
        moving = velocity * training.momentum + gradient
        direction = gradient + moving * training.momentum if training.nesterov else moving
        stepped = weights - direction * training.learning_rate
        return torch.where(rows > 0, stepped, weights), torch.where(rows > 0, moving, velocity)

    def _clipped_sum(self, weights: Tensor, batch: _Slots) -> Tensor:
        """The sum over the batch's groups of each group's clipped mean gradient times its rows."""
        clipping = self._training.clipping
        if clipping is None:
            return self._gradient_sum(weights, batch)
        group = group_slots(self._subsets, clipping, self._batch)
        total = torch.zeros_like(weights)
        if group > SMALL_GROUP or group == self._batch:
            for slots in _cut(batch, group):
                total += clip_gradient_sum(self._gradient_sum(weights, slots), self._rows_in(slots), clipping.max_norm)
        else:
            for tile in self._tiles(batch, max(self._tile // group, 1) * group):
                errors = clip_errors(_errors(weights, tile), tile.x, tile.kept, group, clipping.max_norm)
                total += _outer_sum(errors, tile.x)
        return total

    def _gradient_sum(self, weights: Tensor, slots: _Slots) -> Tensor:
        total = torch.zeros_like(weights)
        for tile in self._tiles(slots, self._tile):
            total += _outer_sum(_errors(weights, tile), tile.x)
        return total

    def _rows_in(self, slots: _Slots) -> Tensor:
        return self._kept[:, _index(slots)].sum(dim=1)

    def _tiles(self, slots: _Slots, size: int) -> Iterator[_Tile]:
        for part in map(_index, _cut(slots, size)):
            if self._shared and isinstance(part, slice):
                x = self._x[None, part]
            else:
                rows = self._rows[:, part]
                x = torch.unflatten(self._x.index_select(0, rows.flatten()), 0, rows.shape)
            kept = self._kept[:, part]
            yield _Tile(x, self._y[:, part].expand_as(kept)[:, None], kept)


def _cut(slots: _Slots, size: int) -> Iterator[_Slots]:
    return (slots[start : start + size] for start in range(0, len(slots), size))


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
