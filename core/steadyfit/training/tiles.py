"""The pool in pieces that stay in the processor's cache from the forward product to the backward one."""

import math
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
# A tile's `x`, its labels [1 or r, n] and its `dots`.
_Inputs = tuple[Tensor, Tensor, Callable[[], Tensor]]

# Each replica's rows are laid out once and for all, if they come to no more than so many pools.
MOST_POOLS = 2
# A batch with fewer tiles is cut by replicas too, so that threads can share it. Their number plays no part in that.
_ENOUGH_TILES = 16
# A tile with fewer multiplications is not worth handing to another thread.
_LEAST_PRODUCTS = 2**25


@dataclass(frozen=True)
class Tile:
    """The inputs and labels in n slots of r replicas, which go through one matrix product together."""

    replicas: slice
    x: Tensor  # [1 or r, n, features + 1]
    y: Tensor  # [r, 1, n]
    kept: Tensor  # [r, n], 1.0 or 0.0
    dots: Callable[[], Tensor]  # the rows' `dot_products` within their clipping groups


# A tile's rows may have to be gathered, which is left to the thread that needs them.
LazyTile = Callable[[], Tile]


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
        own_size = tile_rows(device) * (4 if self._is_laid_out else 1)
        self._size = tile_rows(device, pool.x.shape[1]) if self._is_shared else own_size
        self._x = with_bias_feature(pool.x, device, rows.ravel() if self._is_laid_out else None)
        self._rows = torch.from_numpy(np.arange(rows.size).reshape(rows.shape) if self._is_laid_out else rows).to(
            device
        )
        self._cached_tiles: dict[tuple[range, int], list[LazyTile]] = {}

    @property
    def all_slots(self) -> range:
        return range(self.kept.shape[1])

    def rows_in(self, slots: Slots) -> Tensor:
        """Return how many of these slots' rows each replica trains on, as [R]."""
        return self.kept[:, _index(slots)].sum(dim=1)

    def of(self, slots: Slots, group: int = 1) -> Iterable[LazyTile]:
        """Return tiles that cover these slots for all replicas. No clipping group is split between tiles.

        Tiles that are only views of the pool are cached, together with their dot products.
        """
        if not (isinstance(slots, range) and self._is_laid_out and group <= self._x.shape[1]):
            return self._cut(slots, group)
        if (slots, group) not in self._cached_tiles:
            self._cached_tiles[slots, group] = [*map(cache, self._cut(slots, group))]
        return self._cached_tiles[slots, group]

    def _cut(self, slots: Slots, group: int) -> Iterator[LazyTile]:
        size, count = max(self._size // group, 1) * group, len(self.kept)
        rows = min(size, len(slots))
        together = models_at_once(self._classes, rows, self.kept.device)
        if not self._is_shared:
            together = min(together, max(self._size // rows, 1))
        elif self._x.is_cpu:
            products = count * self._classes * rows * self._x.shape[1]
            blocks = min(products // _LEAST_PRODUCTS, _ENOUGH_TILES // math.ceil(len(slots) / size))
            together = min(together, math.ceil(count / max(blocks, 1)))
        for part in map(_index, chunked(slots, size)):
            shared = cache(partial(self._inputs, slice(1), part, group))
            for own in (slice(first, first + together) for first in range(0, count, together)):
                inputs = shared if self._is_shared else partial(self._inputs, own, part, group)
                yield partial(self._tile, own, part, inputs)

    def _tile(self, own: slice, part: slice | Tensor, inputs: Callable[[], _Inputs]) -> Tile:
        (x, y, dots), kept = inputs(), self.kept[own, part]
        return Tile(own, x, y.expand_as(kept)[:, None], kept, dots)

    def _inputs(self, own: slice, part: slice | Tensor, group: int) -> _Inputs:
        if self._is_laid_out and isinstance(part, slice):
            x = self._x.view(*self._rows.shape, -1)[own, part]
        else:
            rows = self._rows[own, part]
            x = torch.unflatten(self._x.index_select(0, rows.flatten()), 0, rows.shape)
        return x, self._y[own, part], cache(partial(dot_products, x, group))


def _index(slots: Slots) -> slice | Tensor:
    return slice(slots.start, slots.stop) if isinstance(slots, range) else slots
