"""The subsets of the pool that an engine trains on, one for each model."""

from dataclasses import dataclass

import numpy as np

from steadyfit.base.arrays import Indices, Mask


@dataclass(frozen=True)
class Subsets:
    """The training subsets of R replicas, each held in slots.

    Each replica has the same number n of slots. A slot holds a pool row, which the replica may drop.

    Batches and groups are cut from the slots, before any row is dropped. Otherwise one missing row would shift all that
    follow it, and the deviation would measure that shift.
    """

    rows: Indices
    """The pool row in each slot: [R, n], or [1, n] when all replicas have the same row in each slot."""
    kept: Mask
    """Whether each replica trains on each slot's row: [R, n]."""
    slots_per_row: int = 1
    """How many slots to cut for each row wanted in a batch or a group."""
    first: int = 0
    """The number of the first replica, if these are a part of an experiment's."""

    def __len__(self) -> int:
        return len(self.kept)

    def membership(self, pool_size: int) -> Mask:
        """Return whether each replica trains on each pool row, as [R, pool_size]."""
        members = np.zeros((len(self.kept), pool_size), dtype=bool)
        np.put_along_axis(members, np.broadcast_to(self.rows, self.kept.shape), self.kept, axis=1)
        return members

    def of(self, replicas: range) -> "Subsets":
        """Return the subsets of these replicas alone, as a shard needs them."""
        own = slice(replicas.start, replicas.stop)
        rows = self.rows if len(self.rows) == 1 else self.rows[own]
        return Subsets(rows, self.kept[own], self.slots_per_row, replicas.start)

    def distinct(self) -> tuple["Subsets", Indices]:
        """Return the subsets without repeats, and for each replica the index of its subset among them."""
        rows = np.broadcast_to(self.rows, self.kept.shape)
        first: dict[bytes, int] = {}
        first_alike = [first.setdefault(rows[r][kept].tobytes(), r) for r, kept in enumerate(self.kept)]
        chosen, index = np.unique(first_alike, return_inverse=True)
        chosen_rows = self.rows if len(self.rows) == 1 else self.rows[chosen]
        return Subsets(chosen_rows, self.kept[chosen], self.slots_per_row), index
