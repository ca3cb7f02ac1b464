"""A spec's transforms, as steps that each take one block of rows."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, assert_never

import numpy as np
import torch

from steadyfit.arrays import Array, Floats
from steadyfit.data import transforms
from steadyfit.data.augment import augment
from steadyfit.data.backbone import load_backbone
from steadyfit.data.dataset import Pixels, Sources
from steadyfit.data.features import FeatureExtractor
from steadyfit.folders import Folders
from steadyfit.results import OnProgress
from steadyfit.spec import transforms as kinds
from steadyfit.spec.transforms import Augmentation, Transform
from steadyfit.streams import stream

# Rows are transformed in blocks of the data set's fixed order. So any split of a data set shares its cached
# blocks with every other, a stopped run keeps what it did, and a row's rounding and noise never depend on
# which experiment reached it first.
BLOCK_ROWS = 128

Split = Literal["public", "pool", "validation", "test"]


@dataclass(frozen=True)
class Block:
    split: Split
    number: int
    draws: Floats | None = None
    """If given, the block is an augmented copy, with a row of these for each image."""


_Step = Callable[[Array, Block], Array]


class Pipeline:
    """Grows a transform at a time. `pixels` describes its output, and is None once that is features."""

    def __init__(self, pixels: Pixels | None, augmentations: Sequence[Augmentation], seed: int) -> None:
        self.pixels = pixels
        self.fingerprints: list[str] = []
        self._augmentations, self._seed = augmentations, seed
        self._steps: list[_Step] = []

    def __call__(self, x: Array, block: Block) -> Array:
        for step in self._steps:
            x = step(x, block)
        return x

    def copy(self) -> "Pipeline":
        twin = Pipeline(self.pixels, self._augmentations, self._seed)
        twin.fingerprints, twin._steps = [*self.fingerprints], [*self._steps]
        return twin

    def add(
        self,
        transform: Transform,
        public: Callable[[], Iterator[Array]],
        at: tuple[str | int, ...],
        sources: Sources,
        folders: Folders,
        report: OnProgress,
    ) -> None:
        """`public` gives the public rows through the steps so far. `at` is the transform's path in the spec."""
        pixels = self.pixels
        match transform:
            case kinds.Backbone():
                assert pixels is not None
                network = load_backbone(transform, at, sources, folders, report)
                self.add_network(
                    FeatureExtractor(network, transform.model.removeprefix("timm/"), pixels.white, folders)
                )
            case kinds.Standardize():
                self._flatten()
                self._map(transforms.fit_standardize(np.concatenate([*public()])))
            case kinds.Pca():
                self._flatten()
                self._map(
                    transforms.fit_pca(np.concatenate([*public()]), transform, at, folders.under_home("features"))
                )
            case kinds.UnitNorm():
                self._flatten()
                self._map(lambda x: transforms.unit_norm(x, transform.scale))
            case kinds.Downsample():
                self._map(lambda x: transforms.downsample(x, transform.factor))
            case kinds.Grayscale():
                assert pixels is not None
                self._map(transforms.grayscale)
                self.pixels = transforms.gray_pixels(pixels)
            case kinds.Quantize():
                ends = np.array([0, pixels.white]) if pixels else np.concatenate([*public()])
                low, high = ends.min(axis=0), ends.max(axis=0)
                self._map(lambda x: transforms.quantize(x, transform.levels, low, high))
            case kinds.GaussianNoise():
                self._add_noise(transform.std * (pixels.white if pixels else 1), f"input noise {at[-1]}")
            case _:
                assert_never(transform)

    def add_network(self, extractor: FeatureExtractor) -> None:
        self._leave_images()
        self._map(extractor)
        self.fingerprints.append(extractor.fingerprint)

    def _map(self, function: Callable[[Array], Array]) -> None:
        self._steps.append(lambda x, _: function(x))

    def _flatten(self) -> None:
        pixels = self.pixels
        self._leave_images()
        self._map(lambda x: transforms.as_features(x, pixels))

    def _leave_images(self) -> None:
        """The last point at which rows can be augmented."""
        if self.pixels is None:
            return
        white, self.pixels = self.pixels.white, None

        def augmented(x: Array, block: Block) -> Array:
            if block.draws is None:
                return x
            images = augment(torch.from_numpy(x).float() / white, self._augmentations, block.draws)
            return (images * white).numpy()

        self._steps.append(augmented)

    def _add_noise(self, std: float, name: str) -> None:
        def noised(x: Array, block: Block) -> Array:
            if block.split != "pool":
                return x
            return (x + std * stream(self._seed, name, block.number).standard_normal(x.shape)).astype(np.float32)

        self._steps.append(noised)
