"""From a data set and a spec's `data` section to the feature matrices that a model sees."""

from functools import cached_property

import numpy as np

from steadyfit.arrays import Array, Floats, Indices
from steadyfit.data.dataset import Dataset, Pixels, Rows
from steadyfit.data.splits import fixed_order, split
from steadyfit.folders import Folders
from steadyfit.results import OnProgress, Progress
from steadyfit.spec.data import Data


class Prepared:
    """The splits as float32 rows [n, features]. Each is computed when first asked for.

    `fingerprint` names the data together with whatever transformed it.
    """

    def __init__(self, dataset: Dataset, data: Data, folders: Folders, on_progress: OnProgress) -> None:
        self.dataset = dataset
        self.fingerprint = dataset.info.sha256
        self._splits = split(data, len(dataset.train), len(dataset.test))
        self._on_progress = on_progress
        self._rows_transformed = 0
        self._extractor = None
        if data.transforms:
            from steadyfit.data.backbone import FeatureExtractor  # timm takes seconds to import

            assert dataset.info.pixels is not None
            self._report()
            cache = folders.under_home("features")
            self._extractor = FeatureExtractor(data.transforms[0], dataset.info.pixels.white, cache)
            self.fingerprint += f"+{self._extractor.fingerprint}"

    @property
    def pool_rows(self) -> Indices:
        """The training row number of each pool row."""
        return fixed_order(len(self.dataset.train))[self._splits.pool.start : self._splits.pool.stop]

    @cached_property
    def pool(self) -> Rows:
        return self._features(self.dataset.train, self._splits.pool)

    @cached_property
    def validation(self) -> Rows | None:
        return self._features(self.dataset.train, self._splits.validation) if self._splits.validation else None

    @cached_property
    def test(self) -> Rows:
        return self._features(self.dataset.test, self._splits.test)

    def _features(self, rows: Rows, positions: range) -> Rows:
        order = fixed_order(len(rows))
        chosen = order[positions.start : positions.stop]
        if self._extractor:
            blocks = []
            for block in self._extractor.blocks(rows.x, order, positions):
                blocks.append(block)
                self._rows_transformed += len(block)
                self._report()
            x = np.concatenate(blocks)
        elif self.dataset.info.pixels:
            x = _normalize(rows.x[chosen], self.dataset.info.pixels)
        else:
            x = rows.x[chosen]
        return Rows(x.reshape(len(chosen), -1), rows.y[chosen])

    def _report(self) -> None:
        total = len(self._splits.pool) + len(self._splits.validation) + len(self._splits.test)
        self._on_progress(Progress(stage="transforming", done=self._rows_transformed, total=total))


def _normalize(images: Array, pixels: Pixels) -> Floats:
    x = images.astype(np.float32, order="C")
    x -= (pixels.white * np.array(pixels.mean, dtype=np.float32))[:, None, None]
    x /= (pixels.white * np.array(pixels.std, dtype=np.float32))[:, None, None]
    return x
