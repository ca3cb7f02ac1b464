"""Tell whether most of one table's rows are in another, from a few kilobytes of it where that is enough.

A sketch is a bottom-k sample: the rows with the smallest hashes. Another table's rows with hashes in the same range
are a sample of that table, and hold every sampled row that the two share. This module loads no pyarrow.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass, replace
from functools import cache, cached_property, lru_cache
from typing import NamedTuple, Self

import numpy as np
import safetensors.numpy

from steadyfit.base.arrays import Array, Floats
from steadyfit.data.tables.cell_hashes import CellHashes, mix

SAMPLE_ROWS = 1024
_LARGEST_HASH = 2**32 - 1
# A sample decides if it holds this many of the upload's rows; or a tenth as many, of which none is shared.
_ENOUGH_ROWS = 200
# How alike two columns' histograms must be, by their Bhattacharyya coefficient, with the same name and without.
_ALIKE_IF_NAMED, _ALIKE = 0.3, 0.8
# A row counts at most this often in the smaller table, so that one common row cannot be most of it.
_MOST_COPIES = 10
# In nats: how unlikely the shared rows must be between unrelated samples of one population.
_EVIDENCE = 12

# For each column that two tables share, its place in the stored one and in the upload.
_Pairs = tuple[tuple[int, int], ...]


class _RowCounts(NamedTuple):
    """A table's distinct row hashes in ascending order, how often each occurs, and how many rows it has in all."""

    hashes: Array
    counts: Array
    rows: int

    def up_to(self, limit: int) -> "_RowCounts":
        end = np.searchsorted(self.hashes, np.uint32(limit), side="right")
        return _RowCounts(self.hashes[:end], self.counts[:end], self.rows)

    def equals(self, other: "_RowCounts") -> bool:
        has_the_rows = self.rows == other.rows and np.array_equal(self.hashes, other.hashes)
        return has_the_rows and np.array_equal(self.counts, other.counts)


@dataclass(frozen=True)
class Sketch:
    """What the database keeps of a table: its columns' `names` and `histograms`, and a sample of its rows' hashes."""

    names: Array
    histograms: Array
    hashes: Array
    counts: Array
    rows: Array
    """The number of rows, as an array of one."""

    @classmethod
    def of(cls, table: CellHashes) -> Self:
        """Sketch a table."""
        hashes, counts, rows = _count_rows(table, [(at, at) for at in range(len(table.names))])
        sample = hashes[:SAMPLE_ROWS], counts[:SAMPLE_ROWS].astype(np.uint32)
        return cls(table.names, table.histograms, *sample, np.array([rows], np.int64))

    def to_bytes(self) -> bytes:
        """Return the sketch as a safetensors file."""
        return safetensors.numpy.save(asdict(self))

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        """Read what `to_bytes` wrote."""
        return cls(**safetensors.numpy.load(content))


class Overlap(NamedTuple):
    """How an upload's rows compare with a stored table's, in the columns that both have."""

    share: float | None
    """The larger share of one table's rows that are in the other; None unless that is most, and more than chance."""
    is_equal: bool
    """Whether both have the same rows equally often, however few distinct ones those are."""


class RowMatcher:
    """Compares one upload with stored tables."""

    def __init__(self, upload: CellHashes) -> None:
        self._upload = upload
        # Tables with the same columns pair them alike, so the upload's rows are hashed once for all of those.
        self._own_rows = lru_cache(4)(lambda pairs: _count_rows(upload, [pair[::-1] for pair in pairs]))
        self._shuffled_rows = lru_cache(4)(lambda pairs: _count_rows(self._shuffled, [pair[::-1] for pair in pairs]))

    def compare(self, sketch: Sketch, load: Callable[[], CellHashes | None]) -> Overlap:
        """Compare the upload with a table. `load` gives its cells if it is still stored.

        They are asked for only if the upload lacks one of its columns, or is too small for the sample to decide.
        """
        is_equal, load = False, cache(load)
        for pairs in dict.fromkeys(_pairings(sketch, self._upload)):
            if (found := self._stored_rows(sketch, load, pairs)) is None:
                continue
            stored, limit = found
            own = self._own_rows(pairs).up_to(limit)
            is_equal |= own.equals(stored)
            if _share_within(own, stored) or _share_within(stored, own):
                shuffled = self._shuffled_rows(pairs).up_to(limit)
                if share := max(
                    _share_within(own, stored, _share_found(shuffled, stored)),
                    _share_within(stored, own, _share_found(stored, shuffled)),
                ):
                    return Overlap(share, is_equal)
        return Overlap(None, is_equal)

    def _stored_rows(
        self, sketch: Sketch, load: Callable[[], CellHashes | None], pairs: _Pairs
    ) -> tuple[_RowCounts, int] | None:
        """Return a table's rows in the paired columns, and the hash up to which they are known; or None."""
        if len(pairs) == len(sketch.names):
            stored = _RowCounts(sketch.hashes, sketch.counts, int(sketch.rows[0]))
            if len(sketch.hashes) < SAMPLE_ROWS:
                return stored, _LARGEST_HASH
            sample = self._own_rows(pairs).up_to(limit := int(sketch.hashes[-1]))
            needed = _ENOUGH_ROWS if _find(sample, stored).any() else _ENOUGH_ROWS // 10
            if len(sample.hashes) >= needed or load() is None:
                return stored, limit
        table = load()
        return (_count_rows(table, [(place, place) for place, _ in pairs]), _LARGEST_HASH) if table else None

    @cached_property
    def _shuffled(self) -> CellHashes:
        """The upload with each column in an order of its own, whose rows are in another table only by chance."""
        return replace(self._upload, cells=np.random.default_rng(0).permuted(self._upload.cells, axis=1))


def _count_rows(table: CellHashes, columns: Iterable[tuple[int, int]]) -> _RowCounts:
    """Hash each row over some columns, each given with its place in the stored table, and count the hashes."""
    hashes = np.zeros(table.cells.shape[1], np.uint32)
    for column, place in columns:
        hashes += table.cells[column] * (mix(np.array([place], np.uint64)).astype(np.uint32) | np.uint32(1))
    return _RowCounts(*np.unique(hashes, return_counts=True), len(hashes))


def _pairings(stored: Sketch, upload: CellHashes) -> Iterator[_Pairs]:
    """Yield the likely ways to pair the columns, each with most of the narrower table's: by name, values or place."""
    likeness = np.sqrt(stored.histograms) @ np.sqrt(upload.histograms).T
    has_the_name = (stored.names[:, None] == upload.names) & (upload.names > 0) & (likeness > _ALIKE_IF_NAMED)
    narrower = min(likeness.shape)
    if 2 * len(by_name := _pair_greedily(likeness * has_the_name)) > narrower:
        if len(by_name) < narrower:  # the rest may have been renamed
            yield _pair_greedily(likeness * (likeness > _ALIKE) + has_the_name)
        yield by_name
        if 2 * len(alike := tuple(pair for pair in by_name if likeness[pair] > _ALIKE)) > narrower:
            yield alike  # the others may have been recoded
        return
    by_place = tuple((at, at) for at in range(narrower) if likeness[at, at] > _ALIKE)
    yield from (
        pairs for pairs in (by_place, _pair_greedily(likeness * (likeness > _ALIKE))) if 2 * len(pairs) > narrower
    )


def _pair_greedily(scores: Floats) -> _Pairs:
    """Pair the rows and columns of a matrix, the highest score first, and none whose score is 0."""
    scores, pairs = scores.copy(), []
    while scores.any():
        row, column = divmod(int(scores.argmax()), scores.shape[1])
        pairs.append((row, column))
        scores[row], scores[:, column] = 0, 0
    return tuple(sorted(pairs))


def _find(some: _RowCounts, others: _RowCounts) -> Array:
    """Return how often each of the distinct rows of `some` occurs in `others`."""
    if not len(others.hashes):
        return np.zeros_like(some.counts)
    places = np.minimum(np.searchsorted(others.hashes, some.hashes), len(others.hashes) - 1)
    return np.where(others.hashes[places] == some.hashes, others.counts[places], 0)


def _weights(some: _RowCounts, others: _RowCounts) -> Floats:
    """Return how much each of the distinct rows of `some` counts."""
    weights: Floats = np.minimum(some.counts, _MOST_COPIES * some.rows / min(some.rows, others.rows))
    return weights


def _share_found(some: _RowCounts, others: _RowCounts) -> float:
    """Return the share of the rows of `some` that are in `others`."""
    return float(np.average(_find(some, others) > 0, weights=_weights(some, others))) if len(some.hashes) else 0.0


def _share_within(some: _RowCounts, others: _RowCounts, least_chance: float = 0.0) -> float:
    """Return the share of the rows of `some` that are in `others`, if that is most and more than chance; else 0.

    A stranger's row is found in `others` about as often as one of their own rows has a copy there (Good and Turing's
    estimate). So tables with few distinct rows never match.
    """
    if (share := _share_found(some, others)) <= 1 / 2:
        return 0.0
    weights, other_weights = _weights(some, others), _weights(others, some)
    chance = max(float((other_weights[others.counts > 1].sum() + 1) / (other_weights.sum() + 2)), least_chance)
    if share - chance <= (1 - chance) / 3 or np.average(_find(some, others) == 1, weights=weights) < 1 / 5:
        return 0.0
    divergence = sum(p * math.log(p / q) for p, q in ((share, chance), (1 - share, 1 - chance)) if p > 0)
    return share if divergence * weights.sum() ** 2 / (weights**2).sum() > _EVIDENCE else 0.0
