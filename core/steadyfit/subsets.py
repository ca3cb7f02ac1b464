"""Which pool rows each replica trains on."""

from dataclasses import dataclass
from typing import assert_never

import numpy as np

from steadyfit.arrays import Floats, Indices, Mask
from steadyfit.spec.replicas import Halves, Identical, Random, Removal, Replicas
from steadyfit.streams import shuffled, stream


@dataclass(frozen=True)
class Subsets:
    """Each replica has the same number n of slots. A slot holds a pool row, which the replica may drop.

    Batches and groups are cut from the slots, before any row is dropped. Otherwise one missing row would
    shift all that follow it, and the deviation would measure that shift.
    """

    rows: Indices
    """[R, n], or [1, n] when all replicas have the same row in each slot."""
    kept: Mask
    """[R, n]: whether the replica trains on the slot's row."""
    slots_per_row: int = 1
    """How many slots to cut for each row wanted in a batch or a group."""
    first: int = 0
    """The number of the first replica, if these are a part of an experiment's."""

    def membership(self, pool_size: int) -> Mask:
        """[R, pool_size]: whether the replica trains on the pool row."""
        members = np.zeros((len(self.kept), pool_size), dtype=bool)
        np.put_along_axis(members, np.broadcast_to(self.rows, self.kept.shape), self.kept, axis=1)
        return members

    def of(self, replicas: range) -> "Subsets":
        own = slice(replicas.start, replicas.stop)
        rows = self.rows if len(self.rows) == 1 else self.rows[own]
        return Subsets(rows, self.kept[own], self.slots_per_row, replicas.start)

    def distinct(self) -> tuple["Subsets", Indices]:
        """The subsets without repeats, and for each replica the index of its subset among them."""
        rows = np.broadcast_to(self.rows, self.kept.shape)
        first: dict[bytes, int] = {}
        twins = [first.setdefault(rows[r][kept].tobytes(), r) for r, kept in enumerate(self.kept)]
        chosen, index = np.unique(twins, return_inverse=True)
        chosen_rows = self.rows if len(self.rows) == 1 else self.rows[chosen]
        return Subsets(chosen_rows, self.kept[chosen], self.slots_per_row), index


def draw_subsets(
    replicas: Replicas, pool_size: int, seed: int, round: int = 0, persons: Indices | None = None
) -> Subsets:
    """With `persons`, which gives each pool row's, `pool_size` and all sizes count those."""
    return _with_their_rows(_draw_records(replicas, pool_size, seed, round), replicas, pool_size, persons)


def fresh_subsets(replicas: Replicas, draws: Floats, persons: Indices | None = None) -> Subsets:
    """Independent subsets that are each distributed like a replica's, from uniform `draws` [subsets, pool size]."""
    return _with_their_rows(_fresh_records(replicas, draws), replicas, draws.shape[1], persons)


def _with_their_rows(drawn: Subsets, replicas: Replicas, pool_size: int, persons: Indices | None) -> Subsets:
    """From subsets of persons to subsets of rows. Those differ in size, so all share the slots that any may use."""
    if persons is None:
        return drawn
    if isinstance(replicas.sampling, Random):
        slots, slots_per_row = np.arange(len(persons)), round(pool_size / replicas.sampling.size)
    else:
        slots, slots_per_row = np.flatnonzero(np.isin(persons, drawn.rows[0])), drawn.slots_per_row
    return Subsets(slots[None], np.ascontiguousarray(drawn.membership(pool_size)[:, persons[slots]]), slots_per_row)


def _draw_records(replicas: Replicas, pool_size: int, seed: int, round: int) -> Subsets:
    source, count = stream(seed, "subsets", round), replicas.count

    def draw(size: int | None) -> Indices:
        # Sorted, so that a model depends on which rows it has and not on the order they were drawn in.
        return np.sort(shuffled(source, pool_size)[:size])

    match replicas.sampling:
        case Halves():
            joins = shuffled(source, pool_size, count) < count // 2
            return Subsets(np.arange(pool_size)[None], np.ascontiguousarray(joins.T), slots_per_row=2)
        case Random(size=size):
            return Subsets(np.stack([draw(size) for _ in range(count)]), np.ones((count, size), dtype=bool))
        case Removal(size=base_size, removed=removed):
            base = draw(base_size)
            return Subsets(base[None], shuffled(source, count, len(base)) >= removed)
        case Identical(size=base_size):
            base = draw(base_size)
            return Subsets(base[None], np.ones((count, len(base)), dtype=bool))
        case _:
            assert_never(replicas.sampling)


def _fresh_records(replicas: Replicas, draws: Floats) -> Subsets:
    match replicas.sampling:
        case Halves():
            return Subsets(np.arange(draws.shape[1])[None], draws < 0.5, slots_per_row=2)
        case Random(size=size):
            return Subsets(np.sort(np.argsort(draws)[:, :size]), np.ones((len(draws), size), dtype=bool))
        case _:
            raise ValueError(f"{replicas.sampling.kind} sampling is for measurement only")
