"""The mechanism of the `everyone` guarantee for any model but `auto`: DP-SGD with the spec's own settings."""

import dataclasses
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from steadyfit.base.arrays import Floats, Mask
from steadyfit.base.errors import DivergedError
from steadyfit.base.progress import Progress
from steadyfit.base.randomness import Randomness
from steadyfit.data.dataset import Dataset, Examples
from steadyfit.dp.accounting import noise_multiplier_for
from steadyfit.dp.auto import PrivateFit
from steadyfit.dp.budget import Budget, PublicFacts
from steadyfit.dp.encoding import encode
from steadyfit.dp.preprocessing import Preprocessed, preprocess
from steadyfit.mechanisms.everyone import EveryoneMechanism
from steadyfit.mechanisms.sgd_curator import SgdCurator
from steadyfit.spec.schema import PrivateEncoding
from steadyfit.tasks.predictions import Predictions
from steadyfit.tasks.scores import Scores
from steadyfit.training.engine import sgd_step
from steadyfit.training.learner import Learner
from steadyfit.training.scoring import Scorer
from steadyfit.transforms.prepared_data import PreparedData


@dataclass(frozen=True)
class SgdFit(PrivateFit):
    """A model of DP-SGD: the `parameters` [1, m] of a learner that has this model's own encoding and target scale."""

    learner: Learner
    parameters: Tensor
    encoding: PrivateEncoding | None


class DpSgdMechanism(EveryoneMechanism[SgdFit]):
    """Counts the records, encodes a table, and then takes clipped and noised steps on Poisson-sampled batches.

    The sampling rate, the number of steps and the gradients' divisor all follow from the noisy count.
    """

    def _fit(self, data: PreparedData, members: Mask, randomness: Randomness) -> SgdFit:
        info, training = data.dataset.info, self.ensemble.spec.training
        assert training.clipping is not None
        facts = PublicFacts.of(info, info.table_schema, 0)
        curator, budget = SgdCurator(data, members, randomness), Budget.of(self._epsilon, self._delta, facts)
        found = preprocess(curator, facts, budget)
        learner = self._learner(data, found)
        curator.train(learner)

        steps = math.ceil(found.count / (training.batch_size or found.count))
        rate, max_norm, mask = 1 / steps, training.clipping.max_norm, learner.mask
        noise = _noise_multiplier(budget, curator.spending.mu, rate, steps * training.epochs)
        weights = learner.model.vector()
        velocity = torch.zeros_like(weights)
        for epoch in range(1, training.epochs + 1):
            for _ in range(steps):
                total = curator.batch_gradient_sum(weights, epoch, max_norm, rate, noise)
                gradient = torch.from_numpy(total / (found.count * rate)).to(weights)
                weights, velocity = sgd_step(weights, velocity, gradient if mask is None else gradient * mask, training)
            if not weights.isfinite().all():
                raise DivergedError(f"DP-SGD overflowed in epoch {epoch}. Lower training.learning_rate or max_norm.")
            data.on_progress(Progress(stage="training", done=epoch, total=training.epochs))
        noise_norm = noise * max_norm * math.sqrt(len(weights) if mask is None else mask.sum()) / (found.count * rate)
        parameters = learner.prune_after_training(weights[None])
        return SgdFit(curator.spending, found.count, noise_norm, found.warnings, learner, parameters, found.encoding)

    def scores(self, models: SgdFit) -> Scores:
        return Scorer(models.learner).scores(models.parameters)

    def test_predictions(self, models: SgdFit, most: int) -> Iterator[Predictions]:
        return Scorer(models.learner).test_predictions(models.parameters)

    def margins(self, models: SgdFit) -> Floats:
        return Scorer(models.learner).margins(models.parameters)

    def outputs(self, models: SgdFit) -> Floats:
        return self._on_the_replicas_scale(Scorer(models.learner).pool_outputs(models.parameters), models.learner.task)

    def encoding(self, models: SgdFit) -> PrivateEncoding | None:
        return models.encoding

    def _learner(self, data: PreparedData, found: Preprocessed) -> Learner:
        """The experiment's learner, with the private encoding and target scale in place of those of the upload."""
        spec, replicas = self.ensemble.spec, self.ensemble.replicas
        if found.encoding or found.target:
            data = data.rebuilt(_recoded(data.dataset, found))
        if found.encoding:  # it has its own number of features, and so its own start
            return Learner.start(spec, data)
        return Learner.restore(spec, data, replicas.start, replicas.mask)


def _noise_multiplier(budget: Budget, spent_mu: float, rate: float, steps: int) -> float:
    """The noise at which these steps spend the rest of the budget. Steps on the whole file are plain Gaussian ones."""
    if rate == 1:
        return math.sqrt(steps) / budget.share(budget.share_left(spent_mu))
    return noise_multiplier_for(budget.epsilon, budget.delta - budget.categories_delta, spent_mu, rate, steps)


def _recoded(dataset: Dataset, found: Preprocessed) -> Dataset:
    """The data set with nothing left of the encoding and the target scale that its upload fitted without noise."""
    info, encoding = dataset.info.with_target(found.target), found.encoding
    if encoding is None:
        return dataclasses.replace(dataset, info=info)

    def recode(rows: Examples) -> Examples:
        assert rows.raw is not None
        return Examples(encode(rows.raw, encoding).astype(np.float32), rows.y)

    facts = {"shape": (encoding.features,), "columns": None, "labels": encoding.label.categories}
    return dataclasses.replace(
        dataset,
        info=info.model_copy(update=facts),
        train=recode(dataset.train),
        test=recode(dataset.test),
        public=dataset.public and recode(dataset.public),
    )
