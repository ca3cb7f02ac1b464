"""The module engine: any network, one replica at a time on each thread, with autograd."""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from steadyfit.base.arrays import Floats, Indices
from steadyfit.base.chunks import chunked
from steadyfit.base.devices import keep_freed_memory
from steadyfit.base.errors import ReplicaError
from steadyfit.base.kernels import exact_kernels
from steadyfit.base.threads import heed_interruption, map_to_list, single_threaded
from steadyfit.spec.training import Sgd
from steadyfit.training.batches import batch_slots, epoch_order, group_slots
from steadyfit.training.clipping import clip_factors
from steadyfit.training.engine import TrainingState, sgd_step
from steadyfit.training.loader import DeviceLoader
from steadyfit.training.row_gradients import row_gradients, rows_at_once
from steadyfit.training.subsets import Subsets
from steadyfit.training.vectorized import Statistics, VectorizedModel

T = TypeVar("T")


class ModuleEngine:
    """Trains each replica as its own `torch.optim.SGD` loop would, up to float32 rounding.

    A batch of any size goes through the network in chunks, whose gradients are summed. With live BatchNorm the chunks,
    of `norm_batch` rows, are part of the result. `mask` [m] is 0 where a weight is held at zero.

    With `in_parallel`, each of the CPU's threads takes whole replicas. Otherwise they share each operation.
    """

    def __init__(
        self,
        model: VectorizedModel,
        loader: DeviceLoader,
        subsets: Subsets,
        sgd: Sgd,
        norm_batch: int,
        mask: Tensor | None = None,
        in_parallel: bool = False,
    ) -> None:
        self._model, self._loader, self._subsets, self._sgd, self._mask = model, loader, subsets, sgd, mask
        self._in_parallel = in_parallel
        keep_freed_memory()
        self._rows = np.broadcast_to(subsets.rows, subsets.kept.shape)
        self._batch = batch_slots(subsets, sgd.batch_size)
        self._group = group_slots(subsets, sgd.clipping, self._batch) if sgd.clipping else self._batch
        self._norm_slots, self._pass_size = norm_batch * subsets.slots_per_row, model.network.pass_size

    def advance(self, state: TrainingState, epoch: int) -> TrainingState:
        """Train from `state` to the end of `epoch`. Raises `ReplicaError` if a replica's computation fails."""
        for current in range(state.epoch + 1, epoch + 1):
            # All replicas take the epoch again with smaller chunks, since unlike rounding would count as deviation.
            train = partial(self._train_all, state, current)
            state = train() if self._model.has_live_norm else self._pass_size.halving(train)
        return state

    def loss_sums(self, state: TrainingState) -> Floats:
        """Return each replica's loss [R], summed over its own rows without augmentation."""
        return self._pass_size.halving(partial(self._loss_sums, state))

    def _train_all(self, state: TrainingState, epoch: int) -> TrainingState:
        """Return the state of all replicas after one more epoch."""
        order = epoch_order(self._subsets, self._sgd.batch_size, self._loader.seed, epoch)
        batches = list(chunked(np.arange(self._rows.shape[1]) if order is None else order, self._batch))
        weights, velocity, statistics = zip(
            *self._each_replica(lambda engine, replica: engine._train_epoch(state, replica, batches, epoch)),
            strict=True,
        )
        stacked = {name: torch.stack([own[name] for own in statistics]) for name in state.statistics}
        return TrainingState(epoch, torch.stack(weights), torch.stack(velocity), stacked)

    def _loss_sums(self, state: TrainingState) -> Floats:
        return torch.stack(self._each_replica(lambda engine, replica: engine._loss_sum(state, replica))).cpu().numpy()

    def _each_replica(self, compute: Callable[["ModuleEngine", int], T]) -> list[T]:
        """Return what `compute` gives for each replica, with an engine that no other thread is using."""

        def with_own_module(replica: int) -> T:
            engine = copy.copy(self)
            engine._model = copy.deepcopy(self._model)  # a pass puts its weights into the module
            return compute(engine, replica)

        if not self._in_parallel:
            return [compute(self, replica) for replica in range(len(self._rows))]
        with exact_kernels():  # its settings hold for all threads, so none may restore them before the last ends
            return single_threaded(map_to_list)(with_own_module, range(len(self._rows)))

    @torch.no_grad()
    def _loss_sum(self, state: TrainingState, replica: int) -> Tensor:
        total = torch.zeros((), dtype=torch.float64, device=self._loader.device)
        weights, statistics = state.weights[replica].clone(), state.statistics_of(replica)
        with _replica_context(self._subsets.first + replica, state.epoch):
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
        with _replica_context(self._subsets.first + replica, epoch):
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

    def _chunks(self, replica: int, slots: Indices) -> list[Indices]:
        """Cut the replica's rows in these slots into the chunks that go through the network together."""
        if not self._model.has_live_norm:
            return list(chunked(self._kept_rows(replica, slots), self._pass_size.rows))
        # Cut like batches, before rows are dropped, so that one missing row changes one chunk.
        return [rows for part in chunked(slots, self._norm_slots) if len(rows := self._kept_rows(replica, part))]

    def _kept_rows(self, replica: int, slots: Indices) -> Indices:
        """Return the pool rows in these slots that the replica trains on."""
        rows: Indices = self._rows[replica, slots[self._subsets.kept[replica, slots]]]
        return rows


@contextmanager
def _replica_context(replica: int, epoch: int) -> Iterator[None]:
    """Use exact kernels within this block, and turn a failure into a `ReplicaError` that names the replica."""
    try:
        with exact_kernels():
            yield
    except (RuntimeError, ValueError, MemoryError) as error:
        raise ReplicaError(
            f"Replica {replica} failed in epoch {epoch}: {type(error).__name__}: {str(error)[:500]}\nIf memory ran "
            "out, use a smaller model, image size or model.norm_batch, or fewer replicas."
        ) from error
