"""Which pool rows each replica trains on."""

from typing import assert_never

import numpy as np

from steadyfit.base.arrays import Floats, Indices
from steadyfit.base.random_streams import shuffled, stream
from steadyfit.spec.replicas import Halves, Identical, Random, Removal, Replicas
from steadyfit.training.subsets import Subsets


def draw_subsets(
    replicas: Replicas, pool_size: int, seed: int, round: int = 0, persons: Indices | None = None
) -> Subsets:
    """Draw each replica's subset of the pool for one round, as `replicas.sampling` says.

    `persons` gives each pool row's person. With it, whole persons are drawn, and `pool_size` and all sizes count
    persons.
    """
    return _with_their_rows(_draw_records(replicas, pool_size, seed, round), replicas, pool_size, persons)


def fresh_subsets(replicas: Replicas, draws: Floats, persons: Indices | None = None) -> Subsets:
    """Return independent subsets, each distributed like a replica's, from uniform `draws` [subsets, pool size]."""
    return _with_their_rows(_fresh_records(replicas, draws), replicas, draws.shape[1], persons)


def _with_their_rows(drawn: Subsets, replicas: Replicas, pool_size: int, persons: Indices | None) -> Subsets:
    """Expand subsets of persons to subsets of their rows. Without `persons`, return them as they are.

    The subsets of rows differ in size, so all of them share the slots that any may use.
    """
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
