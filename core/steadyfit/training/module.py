"""The module engine: any network, one replica at a time on each thread, with autograd."""

import copy
from collections.abc import Callable
from typing import TypeVar

import torch
from torch import Tensor

from steadyfit.base.arrays import Indices
from steadyfit.base.chunks import chunked
from steadyfit.base.kernels import exact_kernels
from steadyfit.base.threads import heed_interruption, map_to_list, single_threaded
from steadyfit.training.clipping import clip_factors
from steadyfit.training.engine import TrainingState, sgd_step
from steadyfit.training.network_engine import NetworkEngine
from steadyfit.training.row_gradients import row_gradients, rows_at_once
from steadyfit.training.vectorized import Statistics

T = TypeVar("T")


class ModuleEngine(NetworkEngine):
    """With `at_once` above 1, each of the CPU's threads takes whole replicas. Otherwise they share each operation."""

    def _train_all(self, state: TrainingState, batches: list[Indices], epoch: int) -> TrainingState:
        each = self._each_replica(lambda engine, replica: engine._train_epoch(state, replica, batches, epoch))
        weights, velocity, statistics = zip(*each, strict=True)
        stacked = {name: torch.stack([own[name] for own in statistics]) for name in state.statistics}
        return TrainingState(epoch, torch.stack(weights), torch.stack(velocity), stacked)

    def _loss_sums(self, state: TrainingState) -> Tensor:
        return torch.stack(self._each_replica(lambda engine, replica: engine._loss_sum(state, replica)))

    def _each_replica(self, compute: Callable[["ModuleEngine", int], T]) -> list[T]:
        """Return what `compute` gives for each replica, with an engine that no other thread is using."""

        def with_own_module(replica: int) -> T:
            engine = copy.copy(self)
            engine._model = copy.deepcopy(self._model)  # a pass puts its weights into the module
            return compute(engine, replica)

        if self._at_once == 1:
            return [compute(self, replica) for replica in range(len(self._rows))]
        with exact_kernels():  # its settings hold for all threads, so none may restore them before the last ends
            return single_threaded(map_to_list)(with_own_module, range(len(self._rows)))

    @torch.no_grad()
    def _loss_sum(self, state: TrainingState, replica: int) -> Tensor:
        total = torch.zeros((), dtype=torch.float64, device=self._loader.device)
        weights, statistics = state.weights[replica].clone(), state.statistics_of(replica)
        with self._computing(replica, 1, state.epoch):
            for x, y in self._loader.plain(self._rows[replica, self._subsets.kept[replica]], self._pass_size.rows):
                heed_interruption()
                total += self._model.losses(weights, statistics, x, y, training=False).double().sum()
        return total

    def _train_epoch(
        self, state: TrainingState, replica: int, batches: list[Indices], epoch: int
    ) -> tuple[Tensor, Tensor, Statistics]:
        """Return one replica's weights, velocity and BatchNorm statistics after one more epoch."""
        # Copied, since a kernel's rounding may depend on the address, and so on the replica's place in a shard.
        weights, velocity = state.weights[replica].clone(), state.velocity[replica].clone()
        statistics = state.statistics_of(replica)
        with self._computing(replica, 1, epoch):
            for batch in batches:
                if rows := len(self._kept_rows(replica, batch)):  # a replica with no row in the batch sits out
                    gradient = self._clipped_sum(weights, statistics, replica, batch, epoch) / rows
                    weights, velocity = sgd_step(weights, velocity, gradient, self._sgd)
        return weights, velocity, statistics

    def _clipped_sum(self, weights: Tensor, statistics: Statistics, replica: int, batch: Indices, epoch: int) -> Tensor:
        """Return the sum [m], over the batch's groups, of each group's clipped mean gradient times its rows."""
        total = torch.zeros_like(weights)
        if self._group == 1 and not self._model.has_live_norm:
            for rows in chunked(self._kept_rows(replica, batch), rows_at_once(self._model, weights)):
                heed_interruption()
                total += self._clipped(row_gradients(self._model, self._loader, weights, rows, epoch), 1)
            return total
        for group in chunked(batch, self._group):
            if chunks := self._chunks(replica, group):
                gradient = self._gradient_sum(weights, statistics, chunks, epoch)
                total += self._clipped(gradient[None], sum(map(len, chunks)))
        return total

    def _clipped(self, sums: Tensor, rows: int) -> Tensor:
        """Mask and clip gradient sums [groups, m] over `rows` rows each, and return their total [m]."""
        if self._mask is not None:
            sums = sums * self._mask
        if self._sgd.clipping is None:
            return sums.sum(dim=0)
        norms = torch.linalg.vector_norm(sums, dim=1, dtype=torch.float64)
        return clip_factors(norms, torch.full_like(norms, rows), self._sgd.clipping.max_norm).to(sums.dtype) @ sums

    def _gradient_sum(self, weights: Tensor, statistics: Statistics, chunks: list[Indices], epoch: int) -> Tensor:
        """Return the gradient [m] summed over the chunks' rows, and averaged over each row's augmented copies."""
        weights = weights.detach().requires_grad_()
        total = torch.zeros_like(weights)
        for rows in chunks:
            heed_interruption()
            for x, y in self._loader.views(rows, epoch):
                loss = self._model.losses(weights, statistics, x, y, training=True).sum()
                if loss.requires_grad:  # a tree's rows may all pass by its trainable nodes
                    total += torch.autograd.grad(loss, weights)[0]
        return total / self._loader.copies
