"""The stacked engine: all replicas of a linear model in the same matrix products, with no autograd."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor

from steadyfit.base.arrays import Floats
from steadyfit.base.chunks import chunked
from steadyfit.base.devices import send
from steadyfit.base.kernels import exact_kernels
from steadyfit.base.threads import map_in_order, single_threaded
from steadyfit.data.dataset import Examples
from steadyfit.spec.training import Sgd
from steadyfit.tasks.classification import log_odds_gradients
from steadyfit.tasks.task import Task
from steadyfit.training.batches import batch_slots, epoch_order, group_slots
from steadyfit.training.clipping import clip_errors, group_squares, masked_group_squares, sum_factors
from steadyfit.training.engine import TrainingState, sgd_step_of_sums
from steadyfit.training.linear import from_vectors, logits, to_vectors
from steadyfit.training.products import product
from steadyfit.training.subsets import Subsets
from steadyfit.training.tiles import LazyTile, Slots, Tile, Tiles

# Up to this many slots, a group's norm comes cheaper from its rows' dot products than from its gradient.
SMALL_GROUP = 128

T = TypeVar("T")


class _Sums(NamedTuple):
    """What some rows add to the gradients [r, outputs, features + 1] and the losses [r] of r replicas."""

    replicas: slice
    gradient: Tensor
    losses: Tensor | None


class StackedEngine:
    """Trains each replica as its own `torch.optim.SGD` loop would, up to float32 rounding.

    `mask` [m] is False where a weight is held at zero.
    """

    def __init__(
        self,
        pool: Examples,
        task: Task,
        subsets: Subsets,
        training: Sgd,
        seed: int,
        device: torch.device,
        mask: Tensor | None = None,
    ) -> None:
        # A matrix product rounds by position, so replicas of one subset would drift apart. Only one is trained.
        self._subsets, subset_index = subsets.distinct()
        self._subset_index = torch.from_numpy(subset_index).to(device)
        self._first_replicas = torch.from_numpy(np.unique(subset_index, return_index=True)[1]).to(device)
        self._mask = None if mask is None else from_vectors(mask[None], task.outputs)[0].float()
        self._task, self._training, self._seed = task, training, seed
        self._batch = batch_slots(self._subsets, training.batch_size)
        self._is_full_batch = self._batch == self._subsets.kept.shape[1]
        self._tiles = Tiles(pool, task.outputs, self._subsets, self._is_full_batch, device)
        # Weights whose loss has been measured, and the next step's gradient sum, which came from the same pass.
        self._next_gradient: tuple[Tensor, Tensor] | None = None

    @exact_kernels()
    @single_threaded
    def advance(self, state: TrainingState, epoch: int) -> TrainingState:
        """Train all replicas from `state` to the end of `epoch`."""
        weights, velocity = self._distinct(state.weights), self._distinct(state.velocity)
        precomputed = (
            self._next_gradient[1] if self._next_gradient and self._next_gradient[0] is state.weights else None
        )
        for current in range(state.epoch + 1, epoch + 1):
            order = epoch_order(self._subsets, self._training.batch_size, self._seed, current)
            slots = self._tiles.all_slots if order is None else send(order, weights.device)
            for batch in chunked(slots, self._batch):
                total, precomputed = self._clipped_sum(weights, batch) if precomputed is None else precomputed, None
                rows = self._tiles.rows_in(batch)[:, None, None]
                weights, velocity = sgd_step_of_sums(weights, velocity, total, rows, self._training)
        return TrainingState(epoch, to_vectors(weights)[self._subset_index], to_vectors(velocity)[self._subset_index])

    @exact_kernels()
    @single_threaded
    def loss_sums(self, state: TrainingState) -> Floats:
        """Return each replica's loss [R], summed over its own rows.

        With a full batch, the same pass gives the next step's gradient, which is kept for `advance`.
        """
        weights, slots = self._distinct(state.weights), self._tiles.all_slots
        losses = weights.new_zeros(len(weights), dtype=torch.float64)
        if self._is_full_batch and state.epoch < self._training.epochs:
            self._next_gradient = state.weights, self._clipped_sum(weights, slots, losses)
        else:
            map_in_order(partial(self._losses, weights), self._tiles.of(slots), lambda own: losses[own[0]].add_(own[1]))
        return losses[self._subset_index].cpu().numpy()

    def _distinct(self, vectors: Tensor) -> Tensor:
        """Return the weights [subsets, outputs, features + 1] of the first replica on each distinct subset."""
        return from_vectors(vectors[self._first_replicas], self._task.outputs)

    def _clipped_sum(self, weights: Tensor, batch: Slots, losses: Tensor | None = None) -> Tensor:
        """Return the sum, over the batch's groups, of each group's clipped mean gradient times its rows.

        It also adds the rows' losses to `losses`, if that is given.
        """
        clipping = self._training.clipping
        if clipping is None:
            return self._gradient_sum(weights, batch, losses)
        group = group_slots(self._subsets, clipping, self._batch)

        def of_large_group(slots: Slots) -> _Sums:
            own_losses = None if losses is None else torch.zeros_like(losses)
            own = self._gradient_sum(weights, slots, own_losses)
            factors = sum_factors(own, self._tiles.rows_in(slots), clipping.max_norm)
            return _Sums(slice(0, None), own.mul_(factors), own_losses)

        def of_small_groups(lazy: LazyTile) -> _Sums:
            errors, own_losses = self._errors(weights, tile := lazy(), losses is not None)
            errors = clip_errors(errors, self._squares(errors, tile, group), tile.kept, group, clipping.max_norm)
            return _Sums(tile.replicas, _outer_sum(errors, tile.x), own_losses)

        if group > SMALL_GROUP or group == self._batch:
            return _total(of_large_group, chunked(batch, group), losses)
        return self._masked(_total(of_small_groups, self._tiles.of(batch, group), losses))

    def _gradient_sum(self, weights: Tensor, slots: Slots, losses: Tensor | None) -> Tensor:
        """Return each replica's unclipped gradient, summed over its rows in these slots.

        With two classes only the logits' difference counts, and their gradients are opposite, which halves the work.
        """
        is_binary = self._task.outputs == 2
        used = weights[:, 1:] - weights[:, :1] if is_binary else weights

        def of_tile(lazy: LazyTile) -> _Sums:
            errors, own_losses = self._errors(used, tile := lazy(), losses is not None)
            return _Sums(tile.replicas, _outer_sum(errors, tile.x), own_losses)

        total = _total(of_tile, self._tiles.of(slots), losses)
        return self._masked(torch.cat([-total, total], dim=1) if is_binary else total)

    def _losses(self, weights: Tensor, lazy: LazyTile) -> tuple[slice, Tensor]:
        """Return the tile's replicas, and the summed loss [r] of its rows."""
        tile = lazy()
        _, losses = self._errors(weights, tile, has_losses=True)
        assert losses is not None
        return tile.replicas, losses

    def _squares(self, errors: Tensor, tile: Tile, group: int) -> Tensor:
        if self._mask is None:
            return group_squares(errors, tile.dots())
        return masked_group_squares(errors, tile.x, group, self._mask)

    def _errors(self, weights: Tensor, tile: Tile, has_losses: bool) -> tuple[Tensor, Tensor | None]:
        """Return the loss's gradient in the tile's outputs [r, outputs, n], and if asked its rows' summed loss [r]."""
        outputs = logits(weights[tile.replicas], tile.x)
        losses = outputs.new_zeros(len(outputs), dtype=torch.float64) if has_losses else None
        if outputs.shape[1] < self._task.outputs:  # the log-odds of two classes
            return log_odds_gradients(outputs, tile.y[: len(tile.x)], tile.kept[:, None], losses), losses
        return self._task.loss_gradients(outputs, tile.y, tile.kept[:, None], losses), losses

    def _masked(self, gradient: Tensor) -> Tensor:
        return gradient if self._mask is None else gradient * self._mask


def _total(compute: Callable[[T], _Sums], pieces: Iterable[T], losses: Tensor | None) -> Tensor:
    """Return the sum of the pieces' gradients, for all replicas, and add their losses to `losses`."""
    by_first_replica: dict[int, Tensor] = {}

    def add(sums: _Sums) -> None:
        if (total := by_first_replica.setdefault(sums.replicas.start, sums.gradient)) is not sums.gradient:
            total.add_(sums.gradient)
        if losses is not None and sums.losses is not None:
            losses[sums.replicas].add_(sums.losses)

    map_in_order(compute, pieces, add)
    first, *others = by_first_replica.values()
    return torch.cat([first, *others]) if others else first


def _outer_sum(errors: Tensor, x: Tensor) -> Tensor:
    """Return the gradient sum Σ_i e_i x_iᵀ of each replica, as [r, classes, features + 1]."""
    if len(x) == 1:
        return torch.unflatten(product(errors.flatten(0, 1), x[0]), 0, errors.shape[:2])
    return product(errors, x)
