"""Rows that stay on the device, and are scaled and augmented there a batch at a time."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from steadyfit.base.arrays import Array, Floats, Indices
from steadyfit.base.devices import choose_device, send
from steadyfit.data.dataset import Examples
from steadyfit.spec.transforms import Augmentation
from steadyfit.transforms.augmentation import augment, augment_draws


class DeviceLoader:
    """Keeps rows on the device, and serves batches of them with their inputs divided by `max_value`.

    `copies` is the number of augmented copies to make in each epoch, or else the copies themselves, ready-made.
    """

    def __init__(
        self,
        rows: Examples,
        max_value: int,
        augmentations: Sequence[Augmentation] = (),
        seed: int = 0,
        copies: int | Sequence[Floats] = 1,
    ) -> None:
        self.rows, self.seed, self.device = rows, seed, choose_device()
        self._max_value, self._augmentations = max_value, augmentations
        self._x, self._y = self._to_device(rows.x), self._to_device(rows.y)
        self._ready_made = [] if isinstance(copies, int) else [self._to_device(x) for x in copies]
        self.copies = copies if isinstance(copies, int) else len(copies)
        self._draws: tuple[int, list[Floats]] | None = None

    def identity(self) -> dict[str, Array]:
        """Return all that the batches depend on, as a cache key. It does not cover ready-made copies."""
        recipe = np.array([str(part) for part in (self._max_value, self.seed, self.copies, *self._augmentations)])
        return {"x": self.rows.x, "y": self.rows.y, "feed": recipe}

    def plain(self, rows: Indices, at_once: int) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield the inputs and labels of these rows with no augmentation, in batches of `at_once`."""
        for index in torch.split(self._to_device(rows), at_once) if len(rows) else ():
            yield self._x[index] / self._max_value, self._y[index]

    def views(self, rows: Indices, epoch: int) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield the inputs and labels of these rows once for each copy, augmented as they are in `epoch`."""
        index = self._to_device(rows)
        y = self._y[index]
        if self._ready_made:
            yield from ((x[index], y) for x in self._ready_made)
        elif self._augmentations:
            x = self._x[index] / self._max_value
            yield from ((augment(x, self._augmentations, table[rows]), y) for table in self._draws_of(epoch))
        else:
            yield self._x[index] / self._max_value, y

    def _draws_of(self, epoch: int) -> list[Floats]:
        if self._draws is None or self._draws[0] != epoch:
            self._draws = epoch, [augment_draws(self.seed, epoch, copy, len(self.rows)) for copy in range(self.copies)]
        return self._draws[1]

    def _to_device(self, array: Array) -> Tensor:
        return send(array, self.device)
