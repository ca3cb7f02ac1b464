"""A spec's transforms, as steps that each take one block of rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import torch

from steadyfit.base.arrays import Array, Floats
from steadyfit.base.random_streams import stream
from steadyfit.models.network import Network, Preprocessing
from steadyfit.spec.dataset_info import Pixels
from steadyfit.spec.transforms import Augmentation, Backbone, GaussianNoise, Transform
from steadyfit.transforms.augmentation import augment
from steadyfit.transforms.features import FeatureExtractor
from steadyfit.transforms.fitting import fit
from steadyfit.transforms.modules import pixels_after, row_map

# Rows are transformed in blocks of the data set's fixed order. So any split of a data set shares its cached
# blocks with every other, a stopped run keeps what it did, and a row's rounding and noise never depend on
# which experiment reached it first.
BLOCK_ROWS = 128

Split = Literal["public", "pool", "validation", "test"]


@dataclass(frozen=True)
class Block:
    """Says which block of which split a step is transforming."""

    split: Split
    number: int
    draws: Floats | None = None
    """If given, the block is an augmented copy, with a row of these for each image."""


@dataclass(frozen=True)
class FittedTransform:
    """All that it takes to apply a transform to new rows. Only a backbone has `preprocessing`."""

    transform: Transform
    tensors: Callable[[], dict[str, Array]]
    preprocessing: Preprocessing | None = None


_Step = Callable[[Array, Block], Array]


class Pipeline:
    """The fitted transforms in order, which is built one transform at a time and called on one block at a time.

    `pixels` describes its output, and is None once that is features.
    """

    def __init__(self, pixels: Pixels | None, augmentations: Sequence[Augmentation], seed: int, cache: Path) -> None:
        self.pixels = pixels
        self.fingerprints: tuple[str, ...] = ()
        self.fitted: tuple[FittedTransform, ...] = ()
        self._augmentations, self._seed, self._cache = augmentations, seed, cache
        self._steps: tuple[_Step, ...] = ()

    def __call__(self, x: Array, block: Block) -> Array:
        for step in self._steps:
            x = step(x, block)
        return x

    def add(
        self, transform: Transform, public: Callable[[], Array], at: tuple[str | int, ...], backbone: Network | None
    ) -> None:
        """Fit and append a transform, whose path in the spec is `at`.

        `public` gives the public rows through the steps so far. `backbone` is the network of a `backbone` transform.
        """
        pixels = self.pixels
        if isinstance(transform, Backbone):
            assert pixels is not None
            assert backbone is not None
            name = transform.model.removeprefix("timm/")
            self.add_network(FeatureExtractor(backbone, name, pixels.max_value, self._cache))
            self.fitted += (FittedTransform(transform, backbone.tensors, backbone.preprocessing),)
        elif isinstance(transform, GaussianNoise):
            self._add_noise(transform.std * (pixels.max_value if pixels else 1), f"input noise {at[-1]}")
        else:
            tensors = fit(transform, pixels, public, at, self._cache / "fitted")
            module = row_map(transform, pixels, tensors)
            self._add_map(lambda x: module(torch.from_numpy(x).float()).numpy(), pixels_after(transform, pixels))
            self.fitted += (FittedTransform(transform, lambda: tensors),)

    def add_network(self, extractor: FeatureExtractor) -> None:
        """Append a frozen network that turns images into features, and record its fingerprint."""
        self._add_map(extractor, None)
        self.fingerprints += (extractor.fingerprint,)

    def _add_map(self, function: Callable[[Array], Array], pixels: Pixels | None) -> None:
        if self.pixels and pixels is None:  # the last point at which rows can be augmented
            self._add_augmentation(self.pixels.max_value)
        self._steps += (lambda x, _: function(x),)
        self.pixels = pixels

    def _add_augmentation(self, max_value: int) -> None:
        def augmented(x: Array, block: Block) -> Array:
            if block.draws is None:
                return x
            return (
                augment(torch.from_numpy(x).float() / max_value, self._augmentations, block.draws) * max_value
            ).numpy()

        self._steps += (augmented,)

    def _add_noise(self, std: float, name: str) -> None:
        def noised(x: Array, block: Block) -> Array:
            if block.split != "pool":
                return x
            return (x + std * stream(self._seed, name, block.number).standard_normal(x.shape)).astype(np.float32)

        self._steps += (noised,)
