"""The pool in pieces that stay in the processor's cache from the forward product to the backward one."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
import torch
from torch import Tensor

from steadyfit.base.chunks import chunked
from steadyfit.data.dataset import Examples
from steadyfit.training.clipping import dot_products
from steadyfit.training.linear import models_at_once, tile_rows, with_bias_feature
from steadyfit.training.subsets import Subsets

# A run of slots: in their own order, which needs no copy, or picked by number.
Slots = range | Tensor

# Each replica's rows are laid out once and for all, if they come to no more than so many pools.
MOST_POOLS = 2


@dataclass(frozen=True)
class Tile:
    """The inputs and labels in n slots of r replicas, which go through one matrix product together."""

    replicas: slice
    x: Tensor  # [1 or r, n, features + 1]
    y: Tensor  # [r, 1, n]
    kept: Tensor  # [r, n], 1.0 or 0.0
    dots: Callable[[], Tensor]  # the rows' `dot_products` within their clipping groups


class Tiles:
    """Cuts batches of the pool into tiles, for the stacked engine.

    Replicas that have the same row in each slot share their tiles, and mask the rows that they drop.

    Under `halves` that wastes half of the work, but such wide products run at over twice the rate of one replica's.
    """

    def __init__(self, pool: Examples, classes: int, subsets: Subsets, is_in_order: bool, device: torch.device) -> None:
        rows, self._classes = subsets.rows, classes
        self.kept = torch.from_numpy(subsets.kept).to(device, torch.float32)
        self._y = torch.from_numpy(pool.y[rows]).to(device)
        self._is_shared = len(rows) == 1
        self._is_laid_out = self._is_shared or (is_in_order and rows.size <= MOST_POOLS * len(pool))
        # One replica's products are so narrow that it takes more rows to outweigh the calls.
        self._size = tile_rows(device) * (4 if self._is_laid_out and not self._is_shared else 1)
        self._x = with_bias_feature(pool.x, device, rows.ravel() if self._is_laid_out else None)
        self._rows = torch.from_numpy(np.arange(rows.size).reshape(rows.shape) if self._is_laid_out else rows).to(
            device
        )
        self._cached_tiles: dict[tuple[range, int], list[Tile]] = {}

    @property
    def all_slots(self) -> range:
        return range(self.kept.shape[1])

    def rows_in(self, slots: Slots) -> Tensor:
        """Return how many of these slots' rows each replica trains on, as [R]."""
        return self.kept[:, _index(slots)].sum(dim=1)

    def of(self, slots: Slots, group: int = 1) -> Iterable[Tile]:
        """Return tiles that cover these slots for all replicas. No clipping group is split between tiles.

        Tiles that are only views of the pool are cached, together with their dot products.
        """
        if not (isinstance(slots, range) and self._is_laid_out and group <= self._x.shape[1]):
            return self._cut(slots, group)
        if (slots, group) not in self._cached_tiles:
            self._cached_tiles[slots, group] = list(self._cut(slots, group))
        return self._cached_tiles[slots, group]

    def _cut(self, slots: Slots, group: int) -> Iterator[Tile]:
        size, count = max(self._size // group, 1) * group, len(self.kept)
        rows = min(size, len(slots))
        together = models_at_once(self._classes, rows, self.kept.device)
        together = together if self._is_shared else min(together, max(self._size // rows, 1))
        for part in map(_index, chunked(slots, size)):
            shared = self._inputs(slice(1), part, group) if self._is_shared else None
            for own in (slice(first, first + together) for first in range(0, count, together)):
                (x, y, dots), kept = shared or self._inputs(own, part, group), self.kept[own, part]
                yield Tile(own, x, y.expand_as(kept)[:, None], kept, dots)

    def _inputs(self, own: slice, part: slice | Tensor, group: int) -> tuple[Tensor, Tensor, Callable[[], Tensor]]:
        if self._is_laid_out and isinstance(part, slice):
            x = self._x.view(*self._rows.shape, -1)[own, part]
        else:
            rows = self._rows[own, part]
            x = torch.unflatten(self._x.index_select(0, rows.flatten()), 0, rows.shape)
        return x, self._y[own, part], cache(partial(dot_products, x, group))


def _index(slots: Slots) -> slice | Tensor:
    return slice(slots.start, slots.stop) if isinstance(slots, range) else slots
