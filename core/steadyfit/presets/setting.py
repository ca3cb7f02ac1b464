"""The scale and the data that a preset runs on."""

import math
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

from steadyfit.base.errors import SpecError
from steadyfit.spec.data_checks import Lookup

ScaleName = Literal["paper", "small", "tiny"]
Source = Literal["cifar100", "imagenet"]

_PAPER_DATASET = "cifar10"
_PAPER_ROWS = 50_000


@dataclass(frozen=True)
class Scale:
    """How far a preset is scaled down from the paper.

    The first three fields are shares of the paper's numbers of rows. Those that start with `most_` are caps.
    """

    linear_rows: float
    network_rows: float
    network_public_rows: float
    most_linear_epochs: int
    most_network_epochs: int
    most_linear_replicas: int
    network_replicas: int
    pretrain_epochs: int
    test_rows: int | None
    draws: int
    backbone_epochs: int
    backbone_pixels: int


SCALES: dict[ScaleName, Scale] = {
    "paper": Scale(
        linear_rows=1,
        network_rows=1,
        network_public_rows=1,
        most_linear_epochs=100,
        most_network_epochs=100,
        most_linear_replicas=16,
        network_replicas=8,
        pretrain_epochs=50,
        test_rows=None,
        draws=32,
        backbone_epochs=50,
        backbone_pixels=128,
    ),
    "small": Scale(
        linear_rows=0.2,
        network_rows=0.05,
        network_public_rows=0.2,
        most_linear_epochs=100,
        most_network_epochs=10,
        most_linear_replicas=16,
        network_replicas=3,
        pretrain_epochs=20,
        test_rows=1000,
        draws=8,
        backbone_epochs=10,
        backbone_pixels=128,
    ),
    "tiny": Scale(
        linear_rows=0.01,
        network_rows=0.0004,
        network_public_rows=0.002,
        most_linear_epochs=2,
        most_network_epochs=1,
        most_linear_replicas=2,
        network_replicas=2,
        pretrain_epochs=1,
        test_rows=10,
        draws=1,
        backbone_epochs=1,
        backbone_pixels=32,
    ),
}


class Setting:
    """Turns the paper's numbers into those to run. On a data set smaller than CIFAR-10, rows shrink in proportion."""

    def __init__(self, scale: ScaleName, dataset: str | None, lookup: Lookup) -> None:
        self.scale, self._lookup = SCALES[scale], lookup
        self._has_chosen_dataset = dataset is not None
        self._dataset = _PAPER_DATASET if dataset is None else dataset
        self._info = lookup(self._dataset)
        self.has_images = self._info.pixels is not None

    @property
    def sources(self) -> tuple[Source, ...]:
        """The backbones' training sets that can be compared. CIFAR-100 suits only images like CIFAR-10's."""
        return ("cifar100", "imagenet") if self._dataset == _PAPER_DATASET else ("imagenet",)

    def rows(self, in_paper: int, share: float, least: int = 2) -> int:
        """Return how many rows to use where the paper has `in_paper`: that `share` of them, and at least `least`."""
        return max(round(in_paper * min(share, self._info.records / _PAPER_ROWS)), least)

    def public_rows(self, share: float) -> int:
        """Return the number of the data set's own public rows, or else that share of the paper's 5,000."""
        return self._info.public_rows or self.rows(5000, share)

    def split(self, share: float, public_share: float) -> dict[str, Any]:
        """Return `public_size` and `pool_size`, scaled from the paper's 5,000 public rows and its pool of 45,000."""
        public = 0 if self._info.public_rows else self.public_rows(public_share)
        pool = min(self.rows(45_000, share, least=4), self._info.records - public)
        return {"public_size": public, "pool_size": pool}

    def plain_data(self, share: float, public_share: float) -> dict[str, Any]:
        """Return a `data` section with the sizes of `split`, and no transform."""
        return {"dataset": self._dataset, "test_size": self._test_rows, **self.split(share, public_share)}

    @property
    def feature_count(self) -> int:
        """The number of features that the ImageNet backbone gives, or that the data set has if it holds no images."""
        return 512 if self.has_images else math.prod(self._info.shape)

    def features(self, source: Source) -> dict[str, Any]:
        """Return a `data` section for the paper's linear experiments, whose pool is all training rows."""
        sizes = {"pool_size": self.rows(_PAPER_ROWS, self.scale.linear_rows, least=4), "test_size": self._test_rows}
        if not self.has_images:
            return {"dataset": self._dataset, **sizes}
        if not self._has_chosen_dataset:
            with suppress(SpecError):  # the lab may have these features already
                stored = self._lookup(name := f"{_PAPER_DATASET}-{source}-features")
                if (stored.train_rows, stored.test_rows) == (self._info.train_rows, self._info.test_rows):
                    return {"dataset": name, **sizes}
        return {"dataset": self._dataset, **sizes, "transforms": [self._backbone(source)]}

    @property
    def _test_rows(self) -> int | None:
        return self.scale.test_rows and min(self.scale.test_rows, self._info.test_rows)

    def _backbone(self, source: Source) -> dict[str, Any]:
        if source == "imagenet" or source not in self.sources:
            return {"kind": "backbone", "model": "timm/resnet18.a1_in1k", "image_size": self.scale.backbone_pixels}
        pretrain = {
            "dataset": "cifar100",
            "size": self.rows(_PAPER_ROWS, self.scale.linear_rows),
            "augment": ["crop", "flip"],
            "epochs": self.scale.backbone_epochs,
            "batch_size": 128,
            "weight_decay": 1e-4,
        }
        return {"kind": "backbone", "model": "resnet20", "pretrain": pretrain}
