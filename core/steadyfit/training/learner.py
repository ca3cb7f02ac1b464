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

from steadyfit.base.arrays import Array, Floats, Mask
from steadyfit.base.devices import choose_device
from steadyfit.base.errors import FieldError, SpecError
from steadyfit.data.dataset import Examples
from steadyfit.mechanisms.calibration import calibrate
from steadyfit.mechanisms.noise import Noise
from steadyfit.models.build import first_network
from steadyfit.models.layers import trainable_names
from steadyfit.models.network import Network
from steadyfit.models.vectorized import Statistics, VectorizedModel, split_head
from steadyfit.spec.experiment import Spec
from steadyfit.spec.models import LeastSquares, NetworkModel
from steadyfit.spec.privacy import Privacy
from steadyfit.training.engine import Engine
from steadyfit.training.least_squares import LeastSquaresEngine
from steadyfit.training.linear import Scorer
from steadyfit.training.loader import DeviceLoader
from steadyfit.training.module import ModuleEngine
from steadyfit.training.pretraining import pretrain
from steadyfit.training.pruning import check_heads_survive, pruning_mask
from steadyfit.training.scoring import network_accuracy, network_margins, public_statistics
from steadyfit.training.stacked import StackedEngine
from steadyfit.training.subsets import Subsets
from steadyfit.transforms.features import FeatureExtractor
from steadyfit.transforms.prepared_data import PreparedData


@dataclass(frozen=True)
class Scores:
    """One accuracy for each model. `validation` is empty if there are no such rows."""

    test: list[float]
    validation: list[float]


class Learner:
    """`model` holds the start. `mask` [m] is False where pruning holds a weight at zero; None if nowhere."""

    def __init__(self, spec: Spec, data: PreparedData, network: Network, mask: Tensor | None = None) -> None:
        self._spec, self._data, self.device, self.mask = spec, data, choose_device(), mask
        self._names = trainable_names(network, spec.training.trainable)
        is_live = isinstance(spec.model, NetworkModel) and spec.model.norm == "batch"
        self.model = VectorizedModel(network, self._names, is_live, self.device)

    @classmethod
    def start(cls, spec: Spec, data: PreparedData) -> Self:
        """Build the model, pretrain it and prune it, as far as the spec asks."""
        network = first_network(spec, data.info)
        learner = cls(spec, data, network)  # first, so that a wrong layer name does not wait for the pretraining
        if spec.pretrain:
            assert data.public is not None
            loader = DeviceLoader(data.public, data.max_value, spec.data.augment if data.info.pixels else (), spec.seed)
            # `frozen` and `batch` differ only after the pretraining, so they share it.
            architecture = spec.model.model_dump_json(exclude={"norm"})
            at, norm_batch = ("pretrain",), learner._norm_batch
            pretrain(network, architecture, loader, spec.pretrain, data.cache, data.on_progress, at, norm_batch)
        if (pruning := spec.training.pruning) and pruning.when == "before":
            vector = learner.model.vector()
            learner.mask = pruning_mask(vector, learner.model.prunable(), pruning.amount)
            learner.model.store(torch.where(learner.mask, vector, 0.0), {})
            check_heads_survive(network, learner.model.named(learner.mask))
        return learner

    @classmethod
    def restore(cls, spec: Spec, data: PreparedData, start: dict[str, Array], mask: Mask | None) -> Self:
        """From a start that was stored."""
        network = first_network(spec, data.info, fetch=False)
        network.load(start)
        return cls(spec, data, network, None if mask is None else torch.from_numpy(mask).to(choose_device()))

    def engine(self, subsets: Subsets) -> Engine:
        spec, pool, classes = self._spec, self.linear_pool, self._data.dataset.info.classes
        if pool is None:
            return ModuleEngine(self.model, self.pool_loader, subsets, spec.training, self._norm_batch, self.mask)
        if isinstance(spec.model, LeastSquares):
            return LeastSquaresEngine(pool, classes, subsets, spec.training.weight_decay, self.device)
        return StackedEngine(pool, classes, subsets, spec.training, spec.seed, self.device, self.mask)

    @property
    def is_stacked(self) -> bool:
        """Whether all replicas train in the same matrix products, and not one after another."""
        return not self._spec.data.augment and self._linear_inputs is not None

    @property
    def linear_pool(self) -> Examples | None:
        """The pool as a lone trained linear layer gets it, if that is the same in every epoch."""
        data = self._linear_inputs if self.is_stacked else None
        return data.flat(data.pool) if data else None

    def noise(self, theta: Floats, entry: Privacy) -> Noise:
        """What `entry` asks for, given replicas Θ [R, m] of this model."""
        data, public = self._linear_inputs, None
        if entry.shape == "feature":
            if data is None:
                reason = "`feature` noise is for one linear layer, and this model's head is not. Use `diagonal`."
                raise SpecError([FieldError(("shape",), reason)])
            assert data.public is not None
            public = data.flat(data.public).x
        mask = None if self.mask is None else self.mask.cpu().numpy()
        return calibrate(theta, entry, self._data.pool_size, mask, public)

    def scores(self, vectors: Tensor, statistics: Sequence[Statistics] | None = None) -> Scores:
        """Of the models [n, m]. Without their `statistics`, live BatchNorm layers get them from the public rows."""
        if self._linear_inputs:
            test, *rest = (scorer.accuracies(vectors.cpu().numpy()).tolist() for scorer in self._scorers)
            return Scores(test, rest[0] if rest else [])
        scores = Scores([], [])
        for number, vector in enumerate(vectors):
            vector = vector.to(self.device, torch.float32, copy=True)
            own = self._public_statistics(vector) if statistics is None else statistics[number]
            for accuracies, loader in zip((scores.test, scores.validation), self._scored_feeds, strict=False):
                accuracies.append(network_accuracy(self.model, vector, own, loader))
        return scores

    def margins(self, vectors: Tensor) -> Floats:
        """[n, pool rows]: how sure each model [n, m] is of each row's class, as a logit."""
        if self._linear_inputs:
            margins = self._pool_scorer.margins(vectors)
        else:
            each = (vector.to(self.device, torch.float32) for vector in vectors)
            margins = torch.stack(
                [network_margins(self.model, v, self._public_statistics(v), self.pool_loader) for v in each]
            )
        return margins.float().nan_to_num().double().cpu().numpy()  # noise can overflow a network

    def whole_model(self, vector: Tensor) -> dict[str, Array]:
        """Every tensor of the model [m], with live BatchNorm's statistics from the public rows."""
        return self.model.whole_model(vector, self._public_statistics(vector))

    @property
    def _norm_batch(self) -> int:
        return self._spec.model.norm_batch if isinstance(self._spec.model, NetworkModel) else 1

    @cached_property
    def _linear_inputs(self) -> PreparedData | None:
        """If only one linear layer is trained, the data as that layer gets it. A frozen body runs once for this."""
        data, network = self._data, self.model.network
        if not isinstance(self._spec.model, NetworkModel):
            return data
        x, _ = next(DeviceLoader(data.test.take(np.arange(1)), data.max_value).plain(np.arange(1), 1))
        if (head := split_head(network, self._names, x)) is None:
            return None
        body = copy.deepcopy(network.module)
        body.set_submodule(head, nn.Identity())
        name = self._spec.model.model_dump_json()
        return data.through(
            FeatureExtractor(dataclasses.replace(network, module=body), name, data.max_value, data.cache)
        )

    @cached_property
    def pool_loader(self) -> DeviceLoader:
        data, spec = self._data, self._spec
        return DeviceLoader(
            data.pool, data.max_value, spec.data.augment, spec.seed, data.pool_copies or spec.data.augment_copies
        )

    @cached_property
    def _pool_scorer(self) -> Scorer:
        data = self._linear_inputs
        assert data is not None
        return Scorer(data.flat(data.pool), data.dataset.info.classes, self.device)

    @cached_property
    def _scorers(self) -> list[Scorer]:
        data = self._linear_inputs
        assert data is not None
        return [Scorer(data.flat(rows), data.dataset.info.classes, self.device) for rows in _scored_rows(data)]

    @cached_property
    def _scored_feeds(self) -> list[DeviceLoader]:
        return [DeviceLoader(rows, self._data.max_value) for rows in _scored_rows(self._data)]

    def _public_statistics(self, vector: Tensor) -> Statistics:
        if not self.model.has_live_norm:
            return {}
        assert self._data.public is not None
        return public_statistics(
            self.model, vector, DeviceLoader(self._data.public, self._data.max_value), self._norm_batch
        )


def _scored_rows(data: PreparedData) -> list[Examples]:
    return [data.test, data.validation] if data.validation else [data.test]
