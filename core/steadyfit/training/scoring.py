"""Try a learner's models on rows: their metrics on test and validation rows, and their margins on the pool."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from steadyfit.base.arrays import Floats
from steadyfit.base.devices import exact_kernels
from steadyfit.data.dataset import Examples
from steadyfit.tasks.metrics import Metric
from steadyfit.tasks.scores import Scores
from steadyfit.training.learner import Learner
from steadyfit.training.linear_scoring import LinearScorer
from steadyfit.training.loader import DeviceLoader
from steadyfit.training.vectorized import Statistics
from steadyfit.transforms.prepared_data import PreparedData


class Scorer:
    """Scores any parameter vectors of one learner's model: replicas, private models or a baseline's."""

    def __init__(self, learner: Learner) -> None:
        self._learner = learner

    def scores(
        self,
        vectors: Tensor,
        statistics: Sequence[Statistics] | None = None,
        metrics: Sequence[Metric] | None = None,
    ) -> Scores:
        """The `metrics` of the models [n, m]; left out, all of the task's.

        `statistics` has each model's own for its live BatchNorm layers. Left out, they come from the public rows.
        """
        metrics = self._learner.task.metrics if metrics is None else metrics
        if self._learner.linear_inputs:
            test, *rest = (scorer.scores(vectors.cpu().numpy(), metrics) for scorer in self._linear_scorers)
            return Scores(test, rest[0] if rest else {})
        each = []
        for number, vector in enumerate(vectors):
            vector = vector.to(self._learner.device, torch.float32, copy=True)
            own = self._learner.public_statistics(vector) if statistics is None else statistics[number]
            test, *rest = (self._network_scores(vector, own, loader, metrics) for loader in self._loaders)
            each.append(Scores(test, rest[0] if rest else {}))
        return Scores.join(each)

    def margins(self, vectors: Tensor) -> Floats:
        """How well each of the models [n, m] fits each pool row, as [n, pool rows]. See `Task.margins`."""
        if self._learner.linear_inputs:
            margins = self._linear_pool_scorer.margins(vectors)
        else:
            margins = torch.stack([self._network_margins(vector) for vector in vectors])
        return margins.float().nan_to_num().double().cpu().numpy()  # noise can overflow a network

    def _network_scores(
        self, vector: Tensor, statistics: Statistics, loader: DeviceLoader, metrics: Sequence[Metric]
    ) -> dict[str, Floats]:
        with exact_kernels():
            batches = [self._learner.model.outputs(vector, statistics, x) for x, _ in self._batches(loader)]
        outputs = torch.cat(batches).cpu().double().numpy()
        return {metric.name: np.array([metric.compute(outputs, loader.rows.y)]) for metric in metrics}

    def _network_margins(self, vector: Tensor) -> Tensor:
        learner = self._learner
        vector = vector.to(learner.device, torch.float32)
        statistics, batches = learner.public_statistics(vector), self._batches(learner.pool_loader)
        with exact_kernels():
            return torch.cat([learner.model.margins(vector, statistics, x, y) for x, y in batches])

    def _batches(self, loader: DeviceLoader) -> Iterator[tuple[Tensor, Tensor]]:
        return loader.plain(np.arange(len(loader.rows)), self._learner.model.network.rows_per_pass)

    @cached_property
    def _loaders(self) -> list[DeviceLoader]:
        data = self._learner.data
        return [DeviceLoader(rows, data.max_value) for rows in _scored_rows(data)]

    @cached_property
    def _linear_scorers(self) -> list[LinearScorer]:
        data = self._learner.linear_inputs
        assert data is not None
        return [LinearScorer(data.flat(rows), self._learner.task, self._learner.device) for rows in _scored_rows(data)]

    @cached_property
    def _linear_pool_scorer(self) -> LinearScorer:
        data = self._learner.linear_inputs
        assert data is not None
        return LinearScorer(data.flat(data.pool), self._learner.task, self._learner.device)


def _scored_rows(data: PreparedData) -> list[Examples]:
    """The test rows, and then the validation rows if there are any."""
    return [data.test, data.validation] if data.validation else [data.test]
