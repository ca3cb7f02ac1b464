"""A spec's model on its data: the shared start, and the engine and the scoring that suit it."""

import copy
import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from steadyfit.arrays import Array
from steadyfit.data.dataset import Rows
from steadyfit.data.features import FeatureExtractor
from steadyfit.data.prepare import Prepared
from steadyfit.devices import choose_device
from steadyfit.models.build import build_network
from steadyfit.models.layers import trainable_names
from steadyfit.models.network import Network
from steadyfit.models.vectorized import Statistics, Vectorized, split_head
from steadyfit.spec.experiment import Spec
from steadyfit.spec.models import ImageModel, LeastSquares
from steadyfit.subsets import Subsets
from steadyfit.training.engine import Engine
from steadyfit.training.feed import Feed
from steadyfit.training.least_squares import LeastSquaresEngine
from steadyfit.training.linear import Scorer
from steadyfit.training.module import ModuleEngine
from steadyfit.training.pretraining import pretrain
from steadyfit.training.pruning import pruning_mask
from steadyfit.training.scoring import network_accuracy, public_statistics
from steadyfit.training.stacked import StackedEngine


@dataclass(frozen=True)
class Scores:
    """One accuracy for each model. `validation` is empty if there are no such rows."""

    test: list[float]
    validation: list[float]


class Learner:
    """`model` holds the start. `mask` [m] is False where pruning holds a weight at zero; None if nowhere."""

    def __init__(self, spec: Spec, data: Prepared, network: Network, mask: Tensor | None = None) -> None:
        self._spec, self._data, self.device, self.mask = spec, data, choose_device(), mask
        self._names = trainable_names(network, spec.training.trainable)
        is_live = isinstance(spec.model, ImageModel) and spec.model.norm == "batch"
        self.model = Vectorized(network, self._names, is_live, self.device)

    @classmethod
    def start(cls, spec: Spec, data: Prepared) -> Self:
        """Build the model, pretrain it and prune it, as far as the spec asks."""
        network = build_network(spec, data.info)
        learner = cls(spec, data, network)  # first, so that a wrong layer name does not wait for the pretraining
        if spec.pretrain:
            assert data.public is not None
            feed = Feed(data.public, data.white, spec.data.augment if data.info.pixels else (), spec.seed)
            # `frozen` and `batch` differ only after the pretraining, so they share it.
            architecture = spec.model.model_dump_json(exclude={"norm"})
            at, norm_batch = ("pretrain",), learner._norm_batch
            pretrain(network, architecture, feed, spec.pretrain, data.folders, data.on_progress, at, norm_batch)
        if (pruning := spec.training.pruning) and pruning.when == "before":
            vector = learner.model.vector()
            learner.mask = pruning_mask(vector, learner.model.prunable(), pruning.amount)
            learner.model.store(torch.where(learner.mask, vector, 0.0), {})
        return learner

    @classmethod
    def restore(cls, spec: Spec, data: Prepared, start: dict[str, Array]) -> Self:
        """For scoring, from a start that was stored."""
        network = build_network(spec, data.info, fetch=False)
        network.load(start)
        return cls(spec, data, network)

    def engine(self, subsets: Subsets) -> Engine:
        spec, data, classes = self._spec, self._linear_inputs, self._data.dataset.info.classes
        if isinstance(spec.model, LeastSquares):
            assert data is not None
            return LeastSquaresEngine(data.flat(data.pool), classes, subsets, spec.training.weight_decay, self.device)
        if data and not spec.data.augment:
            pool = data.flat(data.pool)
            return StackedEngine(pool, classes, subsets, spec.training, spec.seed, self.device, self.mask)
        copies = self._data.pool_copies or spec.data.augment_copies
        feed = Feed(self._data.pool, self._data.white, spec.data.augment, spec.seed, copies)
        return ModuleEngine(self.model, feed, subsets, spec.training, self._norm_batch, self.mask)

    def scores(self, vectors: Tensor, statistics: Sequence[Statistics] | None = None) -> Scores:
        """Of the models [n, m]. Without their `statistics`, live BatchNorm layers get them from the public rows."""
        if self._linear_inputs:
            test, *rest = (scorer.accuracies(vectors.cpu().numpy()).tolist() for scorer in self._scorers)
            return Scores(test, rest[0] if rest else [])
        scores = Scores([], [])
        for number, vector in enumerate(vectors):
            vector = vector.to(self.device, torch.float32)
            own = self._public_statistics(vector) if statistics is None else statistics[number]
            for accuracies, feed in zip((scores.test, scores.validation), self._scored_feeds, strict=False):
                accuracies.append(network_accuracy(self.model, vector, own, feed))
        return scores

    @property
    def _norm_batch(self) -> int:
        return self._spec.model.norm_batch if isinstance(self._spec.model, ImageModel) else 1

    @cached_property
    def _linear_inputs(self) -> Prepared | None:
        """If only one linear layer is trained, the data as that layer gets it. A frozen body runs once for this."""
        data, network = self._data, self.model.network
        if not isinstance(self._spec.model, ImageModel):
            return data
        x, _ = next(Feed(data.test.take(np.arange(1)), data.white).plain(np.arange(1), 1))
        if (head := split_head(network, self._names, x)) is None:
            return None
        body = copy.deepcopy(network.module)
        body.set_submodule(head, nn.Identity())
        name = self._spec.model.model_dump_json()
        return data.through(FeatureExtractor(dataclasses.replace(network, module=body), name, data.white, data.folders))

    @cached_property
    def _scorers(self) -> list[Scorer]:
        data = self._linear_inputs
        assert data is not None
        return [Scorer(data.flat(rows), data.dataset.info.classes, self.device) for rows in _scored_rows(data)]

    @cached_property
    def _scored_feeds(self) -> list[Feed]:
        return [Feed(rows, self._data.white) for rows in _scored_rows(self._data)]

    def _public_statistics(self, vector: Tensor) -> Statistics:
        if not self.model.has_live_norm:
            return {}
        assert self._data.public is not None
        return public_statistics(self.model, vector, Feed(self._data.public, self._data.white), self._norm_batch)


def _scored_rows(data: Prepared) -> list[Rows]:
    return [data.test, data.validation] if data.validation else [data.test]
