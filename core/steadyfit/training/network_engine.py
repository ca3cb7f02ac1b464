"""What the engines for networks share: the course of an epoch, and which rows go through the network together."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np
from torch import Tensor

from steadyfit.base.arrays import Floats, Indices
from steadyfit.base.chunks import chunked
from steadyfit.base.devices import keep_freed_memory
from steadyfit.base.errors import ReplicaError
from steadyfit.base.kernels import exact_kernels
from steadyfit.spec.training import Sgd
from steadyfit.training.batches import batch_slots, epoch_order, group_slots
from steadyfit.training.engine import TrainingState
from steadyfit.training.loader import DeviceLoader
from steadyfit.training.subsets import Subsets
from steadyfit.training.vectorized import VectorizedModel


class NetworkEngine(ABC):
    """Trains each replica as its own `torch.optim.SGD` loop would, up to float32 rounding.

    A batch of any size goes through the network in chunks, whose gradients are summed. With live BatchNorm the chunks,
    of `norm_batch` rows, are part of the result. `mask` [m] is 0 where a weight is held at zero. Up to `at_once`
    replicas train at a time.
    """

    def __init__(
        self,
        model: VectorizedModel,
        loader: DeviceLoader,
        subsets: Subsets,
        sgd: Sgd,
        norm_batch: int,
        mask: Tensor | None = None,
        at_once: int = 1,
    ) -> None:
        self._model, self._loader, self._subsets, self._sgd, self._mask = model, loader, subsets, sgd, mask
        self._at_once = at_once
        keep_freed_memory()
        self._rows = np.broadcast_to(subsets.rows, subsets.kept.shape)
        self._batch = batch_slots(subsets, sgd.batch_size)
        self._group = group_slots(subsets, sgd.clipping, self._batch) if sgd.clipping else self._batch
        self._norm_slots, self._pass_size = norm_batch * subsets.slots_per_row, model.network.pass_size

    def advance(self, state: TrainingState, epoch: int) -> TrainingState:
        """Train from `state` to the end of `epoch`. Raises `ReplicaError` if a replica's computation fails."""
        for current in range(state.epoch + 1, epoch + 1):
            order = epoch_order(self._subsets, self._sgd.batch_size, self._loader.seed, current)
            batches = list(chunked(self._all_slots if order is None else order, self._batch))
            # All replicas take the epoch again with smaller chunks, since unlike rounding would count as deviation.
            train = partial(self._train_all, state, batches, current)
            state = train() if self._model.has_live_norm else self._pass_size.halving(train)
        return state

    def loss_sums(self, state: TrainingState) -> Floats:
        """Return each replica's loss [R], summed over its own rows without augmentation."""
        return self._pass_size.halving(lambda: self._loss_sums(state).cpu().numpy())

    @abstractmethod
    def _train_all(self, state: TrainingState, batches: list[Indices], epoch: int) -> TrainingState:
        """Return the state of all replicas after one step on each of these batches of slots."""

    @abstractmethod
    def _loss_sums(self, state: TrainingState) -> Tensor:
        """Return `loss_sums` in float64, on the device."""

    @property
    def _all_slots(self) -> Indices:
        return np.arange(self._rows.shape[1])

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
    def _computing(self, first: int, count: int, epoch: int) -> Iterator[None]:
        """Use exact kernels within this block, and turn a failure into a `ReplicaError` that names these replicas."""
        try:
            with exact_kernels():
                yield
        except (RuntimeError, ValueError, MemoryError) as error:
            first += self._subsets.first
            replicas = f"Replica {first}" if count == 1 else f"Replicas {first} to {first + count - 1}"
            raise ReplicaError(
                f"{replicas} failed in epoch {epoch}: {type(error).__name__}: {str(error)[:500]}\nIf memory ran "
                "out, use a smaller model, image size or model.norm_batch, or fewer replicas."
            ) from error
