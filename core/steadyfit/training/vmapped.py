"""The vmap engine: several replicas of a network in each pass, since one small network cannot fill a GPU."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest

import numpy as np
import torch
from torch import Tensor

from steadyfit.base.arrays import Indices, Mask
from steadyfit.base.chunks import chunked
from steadyfit.base.devices import send
from steadyfit.base.threads import heed_interruption
from steadyfit.training.clipping import sum_factors
from steadyfit.training.engine import TrainingState, sgd_step_of_sums
from steadyfit.training.network_engine import NetworkEngine
from steadyfit.training.vectorized import Statistics
from steadyfit.training.vmap_norm import VmapBatchNorm


class VmapEngine(NetworkEngine):
    """Maps the network over r replicas with `torch.func.vmap`, which turns their convolutions into one grouped one.

    Each pass takes one chunk of each replica. Shorter chunks are padded with blank rows, which count for nothing.

    A replica's rounding depends on those that share its passes. So a shard must start at a multiple of `at_once`.
    """

    def _train_all(self, state: TrainingState, batches: list[Indices], epoch: int) -> TrainingState:
        return TrainingState.join([self._train_epoch(state, some, batches, epoch) for some in self._together()])

    def _loss_sums(self, state: TrainingState) -> Tensor:
        return torch.cat([self._loss_sums_of(state, some) for some in self._together()])

    def _together(self) -> Iterator[range]:
        return chunked(range(len(self._rows)), self._at_once)

    @torch.no_grad()
    def _loss_sums_of(self, state: TrainingState, replicas: range) -> Tensor:
        own = _copy(state.part(replicas))
        total = own.weights.new_zeros(len(replicas), dtype=torch.float64)
        chunks = [chunked(self._kept_rows(replica, self._all_slots), self._pass_size.rows) for replica in replicas]
        with self._computing(replicas.start, len(replicas), state.epoch):
            for rows, kept in _padded(chunks):
                for x, y in self._loader.plain(rows, len(rows)):
                    total += self._losses(own.weights, own.statistics, x, y, kept, training=False).double().sum(dim=1)
        return total

    def _train_epoch(self, state: TrainingState, replicas: range, batches: list[Indices], epoch: int) -> TrainingState:
        own = _copy(state.part(replicas))
        weights, velocity = own.weights, own.velocity
        with self._computing(replicas.start, len(replicas), epoch):
            for batch in batches:
                total = torch.zeros_like(weights)
                for group in chunked(batch, self._group):
                    total += self._clipped_sums(weights, own.statistics, replicas, group, epoch)
                rows = self._row_counts(replicas, batch)[:, None]
                weights, velocity = sgd_step_of_sums(weights, velocity, total, rows, self._sgd)
        return TrainingState(epoch, weights, velocity, own.statistics)

    def _clipped_sums(
        self, weights: Tensor, statistics: Statistics, replicas: range, group: Indices, epoch: int
    ) -> Tensor:
        """Return each replica's clipped mean gradient [r, m] over one group of slots, times its rows in them."""
        weights = weights.detach().requires_grad_()
        sums = torch.zeros_like(weights)
        for rows, kept in _padded([self._chunks(replica, group) for replica in replicas]):
            for x, y in self._loader.views(rows, epoch):
                loss = self._losses(weights, statistics, x, y, kept, training=True).sum()
                sums += torch.autograd.grad(loss, weights)[0]
        sums /= self._loader.copies
        if self._mask is not None:
            sums *= self._mask
        if self._sgd.clipping is None:
            return sums
        return sums * sum_factors(sums, self._row_counts(replicas, group), self._sgd.clipping.max_norm)

    def _losses(
        self, weights: Tensor, statistics: Statistics, x: Tensor, y: Tensor, kept: Mask, *, training: bool
    ) -> Tensor:
        """Return the losses [r, n] of the r × n rows, with 0 where `kept` [r, n] is false."""
        heed_interruption()

        def of_replica(vector: Tensor, own: Statistics, x: Tensor, y: Tensor, is_kept: Tensor) -> Tensor:
            # Blanked, since a row of another replica's might overflow, and 0 × ∞ is not 0.
            x = x.where(is_kept[:, None, None, None], 0)
            with VmapBatchNorm(None if kept.all() else is_kept):
                return self._model.losses(vector, own, x, y, training=training).where(is_kept, 0)

        x, y = (torch.unflatten(each, 0, kept.shape) for each in (x, y))
        losses: Tensor = torch.func.vmap(of_replica)(weights, statistics, x, y, send(kept, x.device))
        return losses

    def _row_counts(self, replicas: range, slots: Indices) -> Tensor:
        """Return how many of these slots' rows each of the replicas trains on, as [r]."""
        return send(self._subsets.kept[replicas.start : replicas.stop, slots].sum(axis=1), self._loader.device)


def _copy(state: TrainingState) -> TrainingState:
    """Passes update the statistics in place, and a kernel's rounding may depend on where a shard holds the weights."""
    statistics = {name: tensor.clone() for name, tensor in state.statistics.items()}
    return TrainingState(state.epoch, state.weights.clone(), state.velocity.clone(), statistics)


def _padded(chunks: Sequence[Iterable[Indices]]) -> Iterator[tuple[Indices, Mask]]:
    """Yield the first chunk of each of r replicas, then the second, and so on.

    Each time, they come as r × n pool rows, with a mask [r, n] that is false for those that only fill up to n.
    """
    for together in zip_longest(*chunks, fillvalue=np.empty(0, np.int64)):
        lengths = np.array([len(chunk) for chunk in together])
        kept = np.arange(lengths.max()) < lengths[:, None]
        rows = np.zeros(kept.shape, np.int64)
        rows[kept] = np.concatenate(together)
        yield rows.ravel(), kept
