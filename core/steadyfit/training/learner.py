"""The learner: rows in, parameters out. It knows nothing of noise or of scores."""

import copy
import dataclasses
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from steadyfit.base.arrays import Array, Mask
from steadyfit.base.devices import choose_device
from steadyfit.base.errors import DivergedError
from steadyfit.base.kernels import exact_kernels
from steadyfit.base.progress import Progress
from steadyfit.data.dataset import Examples
from steadyfit.models.build import initial_network
from steadyfit.models.layers import trainable_names
from steadyfit.models.network import Network
from steadyfit.spec.experiment import Spec
from steadyfit.spec.models import LeastSquares, NetworkModel
from steadyfit.tasks.catalog import task_of
from steadyfit.training.auto import AutoEngine
from steadyfit.training.concurrency import shares_passes
from steadyfit.training.engine import Engine, TrainingState, finite_rows
from steadyfit.training.least_squares import LeastSquaresEngine
from steadyfit.training.loader import DeviceLoader
from steadyfit.training.module import ModuleEngine
from steadyfit.training.pretraining import pretrain
from steadyfit.training.pruning import check_heads_survive, prune_each, pruning_mask
from steadyfit.training.stacked import StackedEngine
from steadyfit.training.subsets import Subsets
from steadyfit.training.vectorized import Statistics, VectorizedModel, split_head
from steadyfit.training.vmapped import VmapEngine
from steadyfit.transforms.features import FeatureExtractor
from steadyfit.transforms.prepared_data import PreparedData


class Learner:
    """A spec's training recipe on its data. It turns subsets of the pool into parameter vectors of length m.

    `model` holds the start that all trainings share. `mask` [m] is False where pruning holds a weight at zero, and
    is None if it does so nowhere. Make a learner with `start` or `restore`.
    """

    def __init__(self, spec: Spec, data: PreparedData, network: Network, mask: Tensor | None = None) -> None:
        self.spec, self.data, self.task = spec, data, task_of(data.dataset.info, spec.model)
        self.device, self.mask = choose_device(), mask
        self._names = trainable_names(network, spec.training.trainable)
        is_live = isinstance(spec.model, NetworkModel) and spec.model.norm == "batch"
        self.model = VectorizedModel(network, self.task, self._names, is_live, self.device)

    @classmethod
    def start(cls, spec: Spec, data: PreparedData) -> Self:
        """Build the model, pretrain it and prune it, as far as the spec asks."""
        network = initial_network(spec, data.info)
        learner = cls(spec, data, network)  # first, so that a wrong layer name does not wait for the pretraining
        if spec.pretrain:
            assert data.public is not None
            loader = DeviceLoader(data.public, data.max_value, spec.data.augment if data.info.pixels else (), spec.seed)
            # `frozen` and `batch` differ only after the pretraining, so they share it.
            architecture = spec.model.model_dump_json(exclude={"norm"})
            task, at, norm_batch = learner.task, ("pretrain",), learner._norm_batch
            pretrain(network, task, architecture, loader, spec.pretrain, data.cache, data.on_progress, at, norm_batch)
        if (pruning := spec.training.pruning) and pruning.when == "before":
            vector = learner.model.vector()
            learner.mask = pruning_mask(vector, learner.model.prunable(), pruning.amount)
            learner.model.store(torch.where(learner.mask, vector, 0.0), {})
            check_heads_survive(network, learner.model.named(learner.mask))
        return learner

    @classmethod
    def restore(cls, spec: Spec, data: PreparedData, start: dict[str, Array], mask: Mask | None) -> Self:
        """Rebuild a learner from its stored starting tensors and mask, with no download and no pretraining."""
        network = initial_network(spec, data.info, fetch=False)
        network.load(start)
        return cls(spec, data, network, None if mask is None else torch.from_numpy(mask).to(choose_device()))

    def fit(self, subsets: Subsets) -> Tensor:
        """Train one model on each subset, by the replicas' recipe, and return their parameters [n, m].

        The spec must have no restarts. Raises `DivergedError`.
        """
        epochs, engine, state = self.spec.training.epochs, self.engine(subsets), self.initial_state(len(subsets))
        for epoch in range(epochs + 1):
            state = engine.advance(state, epoch)
            if not finite_rows(state.weights).all():
                raise DivergedError(
                    "Training overflowed on a fresh subset, though on no replica's. So the recipe is less stable than "
                    "its replicas suggest: lower training.learning_rate, and run it again."
                )
            self.data.on_progress(Progress(stage="training", done=epoch, total=epochs))
        return self.prune_after_training(state.weights)

    def initial_state(self, count: int) -> TrainingState:
        """The state of `count` models before their first epoch."""
        return TrainingState.shared(0, count, self.model.vector(), self.model.statistics())

    def engine(self, subsets: Subsets, at_once: int = 1) -> Engine:
        """The fastest engine that can train this model on these subsets, an epoch at a time.

        Of a network's, `at_once` train at a time. Above 1, it must be what `replicas_at_once` gives.
        """
        if self.data.plan:
            return AutoEngine(self.data, subsets)
        spec, pool = self.spec, self.linear_pool
        if pool is None:
            kind = VmapEngine if at_once > 1 and shares_passes() else ModuleEngine
            return kind(self.model, self.pool_loader, subsets, spec.training, self._norm_batch, self.mask, at_once)
        if isinstance(spec.model, LeastSquares):
            return LeastSquaresEngine(pool, self.task, subsets, spec.training.weight_decay, self.device)
        return StackedEngine(pool, self.task, subsets, spec.training, spec.seed, self.device, self.mask)

    def prune_after_training(self, weights: Tensor) -> Tensor:
        """The trained models [n, m], each pruned by its own mask if the spec prunes `after`, and else as they are."""
        if (pruning := self.spec.training.pruning) and pruning.when == "after":
            return prune_each(weights, self.model.prunable(), pruning.amount)
        return weights

    def whole_model(self, vector: Tensor) -> dict[str, Array]:
        """Every tensor of the model with parameters [m]. Live BatchNorm's statistics come from the public rows."""
        return self.model.whole_model(vector, self.public_statistics(vector))

    def public_statistics(self, vector: Tensor) -> Statistics:
        """The statistics of the live BatchNorm layers, if any, of the model [m] on the public rows."""
        if not self.model.has_live_norm:
            return {}
        assert self.data.public is not None
        loader = DeviceLoader(self.data.public, self.data.max_value)
        with exact_kernels():
            return self.model.statistics_of(vector, loader.plain(np.arange(len(loader.rows)), self._norm_batch))

    @property
    def is_stacked(self) -> bool:
        """Whether all replicas train in the same matrix products, and not one after another."""
        return not self.spec.data.augment and self.linear_inputs is not None

    @property
    def linear_pool(self) -> Examples | None:
        """The pool as a lone trained linear layer gets it, if that is the same in every epoch."""
        data = self.linear_inputs if self.is_stacked else None
        return data.flat(data.pool) if data else None

    @cached_property
    def linear_inputs(self) -> PreparedData | None:
        """The data as the trained layer gets it, if that is one linear layer. A frozen body runs once for this."""
        data, network = self.data, self.model.network
        if not isinstance(self.spec.model, NetworkModel):
            return data
        x, _ = next(DeviceLoader(data.test.take(np.arange(1)), data.max_value).plain(np.arange(1), 1))
        if (head := split_head(network, self._names, x)) is None:
            return None
        body = copy.deepcopy(network.module)
        body.set_submodule(head, nn.Identity())
        headless, name = dataclasses.replace(network, module=body), self.spec.model.model_dump_json()
        return data.through(FeatureExtractor(headless, name, data.max_value, data.cache))

    @cached_property
    def pool_loader(self) -> DeviceLoader:
        """The pool on the device, with the spec's augmentation."""
        data, spec = self.data, self.spec
        copies = data.pool_copies or spec.data.augment_copies
        return DeviceLoader(data.pool, data.max_value, spec.data.augment, spec.seed, copies)

    @property
    def _norm_batch(self) -> int:
        return self.spec.model.norm_batch if isinstance(self.spec.model, NetworkModel) else 1
