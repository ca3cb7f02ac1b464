"""From a data set and a spec's `data` section to the rows that a model sees."""

import copy
import dataclasses
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from steadyfit.base.arrays import Array, Floats, Indices, Mask
from steadyfit.base.errors import DataError
from steadyfit.base.folders import Folders
from steadyfit.base.progress import OnProgress, Progress
from steadyfit.data.dataset import Dataset, Examples
from steadyfit.data.splits import fixed_order, order_by_person, split
from steadyfit.dp.plan import Plan
from steadyfit.models.network import Network
from steadyfit.spec.data import Data
from steadyfit.spec.dataset_info import DatasetInfo
from steadyfit.transforms.augmentation import augment_draws
from steadyfit.transforms.features import FeatureExtractor
from steadyfit.transforms.modules import as_features
from steadyfit.transforms.pipeline import BLOCK_ROWS, Block, FittedTransform, Pipeline, Split


class _Part(NamedTuple):
    """One split: the `rows` at these `positions` of their fixed `order`."""

    rows: Examples
    order: Indices
    positions: range


class PreparedData:
    """The splits after the transforms, each computed when first asked for.

    Rows are images, from 0 to `info.pixels.max_value`, or else float32 features.
    """

    def __init__(
        self,
        dataset: Dataset,
        data: Data,
        seed: int,
        backbone: Network | None,
        folders: Folders,
        on_progress: OnProgress,
        planted: int = 0,
    ) -> None:
        """`backbone` is the finished network of the `backbone` transform, if `data` has one.

        The last `planted` training rows are not in the data set's `info`. Each is a record at the end of the pool.
        """
        self.dataset, self._planted = dataset, planted
        self.cache, self.on_progress = folders.cache_of(dataset.info.sha256), on_progress
        self._data, self._seed, self._backbone, self._folders = data, seed, backbone, folders
        self._planned: tuple[PreparedData, Plan, Callable[[Examples], Floats]] | None = None
        splits = split(data, dataset.info.records, len(dataset.test))
        rows = len(dataset.train) - planted
        if dataset.persons is None:
            order, starts = fixed_order(rows), np.arange(rows + 1)
        else:
            order, starts = order_by_person(dataset.persons)

        def of_training(records: range) -> _Part:
            return _Part(dataset.train, order, range(starts[records.start], starts[records.stop]))

        public, pool = dataset.public, of_training(splits.pool).positions
        with_planted = np.insert(order, pool.stop, rows + np.arange(planted))
        self._splits: dict[Split, _Part] = {
            "public": _Part(public, fixed_order(len(public)), range(len(public)))
            if public
            else of_training(splits.public),
            "pool": _Part(dataset.train, with_planted, range(pool.start, pool.stop + planted)),
            "validation": of_training(splits.validation),
            "test": _Part(dataset.test, fixed_order(len(dataset.test)), splits.test),
        }
        self.pool_size = len(splits.pool) + planted
        """The pool's records: its rows, or with a person column its persons."""
        sizes = np.append(np.diff(starts)[splits.pool.start : splits.pool.stop], np.ones(planted, int))
        self.pool_persons = None if dataset.persons is None else np.repeat(np.arange(self.pool_size), sizes)
        """Each pool row's person, ascending from 0."""
        self._rows: dict[Split, Examples] = {}
        self._pipeline = Pipeline(dataset.info.pixels, data.augment, seed, self.cache)
        self._is_transformed = bool(data.transforms)
        for position, transform in enumerate(data.transforms):
            at = ("data", "transforms", position)
            self._pipeline.add(transform, lambda: np.concatenate([*self._blocks("public")]), at, backbone)

    @property
    def plan(self) -> Plan | None:
        """In an `auto` experiment, the encoding and whitening that made these rows, which its replicas share."""
        return self._planned[1] if self._planned else None

    @property
    def source(self) -> "PreparedData":
        """The same data before any `plan`."""
        return self._planned[0] if self._planned else self

    @property
    def fingerprint(self) -> str:
        """The hash of the data set, joined with that of any network that transformed it."""
        return "+".join([self.dataset.info.sha256, *self._pipeline.fingerprints])

    @property
    def fitted(self) -> tuple[FittedTransform, ...]:
        """The fitted transforms, which a release carries so that it can apply them to new rows."""
        return self._pipeline.fitted

    @property
    def info(self) -> DatasetInfo:
        """The data set's facts, with the shape and the pixels that the transforms leave."""
        return self.dataset.info.model_copy(update={"shape": self.test.x.shape[1:], "pixels": self._pipeline.pixels})

    @property
    def max_value(self) -> int:
        """The number that a network's inputs are divided by: white for images, and 1 for features."""
        return self._pipeline.pixels.max_value if self._pipeline.pixels else 1

    @property
    def pool_rows(self) -> Indices:
        """The training row number of each pool row."""
        return self._row_numbers("pool")

    @property
    def pool(self) -> Examples:
        """The private rows, from which the replicas' subsets are drawn."""
        return self._split("pool")

    @property
    def test(self) -> Examples:
        """The rows on which models are scored."""
        return self._split("test")

    @property
    def public(self) -> Examples | None:
        """The rows that need no protection, or None if there are none."""
        return self._split("public") if self._splits["public"].positions else None

    @property
    def validation(self) -> Examples | None:
        """The rows for choosing between recipes, or None if there are none."""
        return self._split("validation") if self._splits["validation"].positions else None

    @cached_property
    def pool_copies(self) -> list[Floats] | None:
        """The augmented copies of the pool, if the transforms turn its images into features, and otherwise None.

        Features cannot be augmented, so the copies are made once, from augmented images.
        """
        if self._pipeline.pixels or not self._data.augment:
            return None
        records = len(self.dataset.train)
        draws = (augment_draws(self._seed, 0, number, records) for number in range(self._data.augment_copies))
        return [np.concatenate([*self._blocks("pool", table)]) for table in draws]

    def flat(self, rows: Examples) -> Examples:
        """Return these rows as a linear model sees them: [n, features]."""
        return Examples(as_features(rows.x, self._pipeline.pixels), rows.y)

    def persons_among(self, members: Mask) -> Indices | None:
        """Return the person of each of these pool rows, numbered anew from 0; or None if records are rows."""
        return None if self.pool_persons is None else np.unique(self.pool_persons[members], return_inverse=True)[1]

    def rebuilt(self, dataset: Dataset, seed: int | None = None, **sizes: int) -> "PreparedData":
        """Return another data set through the same transforms, perhaps with another seed or other sizes of splits."""
        data, seed = self._data.model_copy(update=sizes), self._seed if seed is None else seed
        other = PreparedData(dataset, data, seed, self._backbone, self._folders, self.on_progress, self._planted)
        return other.planned(*self._planned[1:]) if self._planned else other

    def with_pool_rows(self, rows: Examples) -> "PreparedData":
        """Return a copy whose pool ends with these rows too. They come as the data set has its own."""
        source = copy.copy(self)
        source._planted += len(rows)
        dataset = self.source.dataset
        return source.rebuilt(dataclasses.replace(dataset, train=dataset.train.joined(rows)))

    def planned(self, plan: Plan, features: Callable[[Examples], Floats]) -> Self:
        """Return the same data with the plan's target scale, and with each split's inputs mapped by `features`."""
        mapped = copy.copy(self)
        mapped._rows, mapped._pipeline, mapped._planned = {}, copy.copy(self._pipeline), (self, plan, features)
        mapped._pipeline.pixels = None
        mapped.dataset = dataclasses.replace(self.dataset, info=self.dataset.info.with_target(plan.target))
        return mapped

    def through(self, extractor: FeatureExtractor) -> Self:
        """Return the same data with one more network at the end of its transforms."""
        extended = copy.copy(self)
        extended._rows, extended._pipeline, extended._is_transformed = {}, copy.copy(self._pipeline), True
        extended._pipeline.add_network(extractor)
        return extended

    def _row_numbers(self, name: Split) -> Indices:
        _, order, positions = self._splits[name]
        return order[positions.start : positions.stop]

    def _split(self, name: Split) -> Examples:
        if name not in self._rows and self._planned:
            source, _, features = self._planned
            rows = source._split(name)
            self._rows[name] = Examples(features(rows).astype(np.float32), rows.y)
        elif name not in self._rows:
            rows, chosen = self._splits[name].rows, self._row_numbers(name)
            x = np.concatenate([*self._blocks(name)]) if self._is_transformed else rows.x[chosen]
            self._rows[name] = Examples(x, rows.y[chosen], rows.raw and rows.raw.take(chosen))
        return self._rows[name]

    def _blocks(self, name: Split, draws: Floats | None = None) -> Iterator[Array]:
        """Yield a split's transformed rows a block at a time, augmented if `draws` are given. Raises `DataError`."""
        rows, order, positions = self._splits[name]
        for start in range(positions.start - positions.start % BLOCK_ROWS, positions.stop, BLOCK_ROWS):
            self.on_progress(Progress(stage="transforming", done=max(start - positions.start, 0), total=len(positions)))
            numbers = order[start : start + BLOCK_ROWS]
            block = Block(name, start // BLOCK_ROWS, None if draws is None else draws[numbers])
            with np.errstate(over="ignore", invalid="ignore"):
                x = self._pipeline(rows.x[numbers], block)[max(positions.start - start, 0) : positions.stop - start]
            if not np.isfinite(x).all():
                raise DataError(f"The transforms overflow on the {name} rows. Scale the data, or check the backbone.")
            yield x
        self.on_progress(Progress(stage="transforming", done=len(positions), total=len(positions)))
