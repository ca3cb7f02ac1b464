"""The mechanism of the `everyone` guarantee for the `auto` model."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import torch

from steadyfit.base.arrays import Floats, Mask
from steadyfit.base.progress import Progress
from steadyfit.base.randomness import Randomness
from steadyfit.data.dataset import Examples
from steadyfit.dp.auto import AutoFit, fit_auto
from steadyfit.dp.budget import Budget, PublicFacts
from steadyfit.dp.curator import Curator
from steadyfit.mechanisms.everyone import EveryoneMechanism
from steadyfit.spec.schema import PrivateEncoding
from steadyfit.tasks.classification import Classification
from steadyfit.tasks.predictions import Predictions
from steadyfit.tasks.regression import Regression
from steadyfit.tasks.scores import Scores, score
from steadyfit.tasks.task import Task
from steadyfit.transforms.auto_inputs import auto_facts, auto_rows
from steadyfit.transforms.prepared_data import PreparedData


class AutoMechanism(EveryoneMechanism[AutoFit]):
    """Runs the `auto` recipe, which is the very code of the estimators."""

    def _fit(self, data: PreparedData, members: Mask, randomness: Randomness) -> AutoFit:
        data.on_progress(Progress(stage="privatizing", done=0, total=1))
        rows = auto_rows(data, data.pool, self._facts).take(np.flatnonzero(members))
        budget = Budget.of(self._epsilon, self._delta, self._facts)
        return fit_auto(Curator(rows, data.persons_among(members), randomness), self._facts, budget)

    def scores(self, models: AutoFit) -> Scores:
        data, task = self.ensemble.data.source, self._task(models)
        splits = filter(None, [data.test, data.validation])
        return Scores(
            *(score([task.predictions(self._outputs(models, rows))], rows.y, task.metrics) for rows in splits)
        )

    def test_predictions(self, models: AutoFit, most: int) -> Iterator[Predictions]:
        yield self._task(models).predictions(self._outputs(models, self.ensemble.data.source.test))

    def margins(self, models: AutoFit) -> Floats:
        pool = self.ensemble.data.source.pool
        outputs, y = torch.from_numpy(self._outputs(models, pool)), torch.from_numpy(pool.y)
        return self._task(models).margins(outputs, y).numpy()[None]

    def outputs(self, models: AutoFit) -> Floats:
        outputs = self._outputs(models, self.ensemble.data.source.pool)[None]
        return self._on_the_replicas_scale(outputs, self._task(models))

    def encoding(self, models: AutoFit) -> PrivateEncoding | None:
        return models.model.features if isinstance(models.model.features, PrivateEncoding) else None

    @cached_property
    def _facts(self) -> PublicFacts:
        return auto_facts(self.ensemble.spec, self.ensemble.data.source)

    def _task(self, fit: AutoFit) -> Task:
        target = fit.model.target
        return Regression(target.mean, target.std) if target else Classification(self._facts.classes)

    def _outputs(self, fit: AutoFit, rows: Examples) -> Floats:
        rows = auto_rows(self.ensemble.data.source, rows, self._facts)
        return fit.model.outputs(rows.raw or rows.x)
