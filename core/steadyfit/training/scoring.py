"""Try a learner's models on rows: their metrics on test and validation rows, and their margins on the pool."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from steadyfit.base.arrays import Floats
from steadyfit.base.kernels import exact_kernels
from steadyfit.data.dataset import Examples
from steadyfit.tasks.metrics import ACCURACY, Metric
from steadyfit.tasks.predictions import Predictions
from steadyfit.tasks.scores import Scores, score
from steadyfit.tasks.warnings import score_warnings
from steadyfit.training.learner import Learner
from steadyfit.training.linear_scoring import LinearScorer
from steadyfit.training.loader import DeviceLoader
from steadyfit.training.vectorized import Statistics
from steadyfit.transforms.prepared_data import PreparedData

T = TypeVar("T")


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
            return Scores(*(scorer.scores(vectors.cpu().numpy(), metrics) for scorer in self._linear_scorers))
        each = []
        for vector, own in self._networks(vectors, statistics):
            splits = (
                score([self._network_predictions(vector, own, loader, metrics != [ACCURACY])], loader.rows.y, metrics)
                for loader in self._loaders
            )
            each.append(Scores(*splits))
        return Scores.join(each)

    def replica_scores(
        self, weights: Tensor, statistics: Sequence[Statistics], metrics: Sequence[Metric] | None = None
    ) -> Scores:
        """The scores of replicas [n, m] with their own statistics, which do not depend on how they were sharded."""
        if self._learner.is_stacked:
            return self.scores(weights, metrics=metrics)
        # One by one, since a product of several models would round by how many a shard has.
        return Scores.join([self.scores(weights[[place]], [own], metrics) for place, own in enumerate(statistics)])

    def test_predictions(
        self, vectors: Tensor, statistics: Sequence[Statistics] | None = None
    ) -> Iterator[Predictions]:
        """What each of the models [n, m] predicts for the test rows. `statistics` is as for `scores`."""
        if self._learner.linear_inputs:
            return self._linear_scorers[0].predictions(vectors.cpu().numpy())
        networks = self._networks(vectors, statistics)
        return (self._network_predictions(vector, own, self._loaders[0], True) for vector, own in networks)

    @cached_property
    def baseline(self) -> Scores:
        """The scores of the one model that ignores the features, and knows only the pool's targets."""
        data, task = self._learner.data, self._learner.task
        pool = data.dataset.train.y[data.pool_rows]
        return Scores(*(score([task.baseline(pool, len(rows))], rows.y, task.metrics) for rows in _scored_rows(data)))

    def warnings(self, models: str, scores: Scores) -> list[str]:
        """The warnings that must go with these scores. `models` names what was scored, in the plural."""
        learner = self._learner
        return score_warnings(models, scores, self.baseline, learner.task, learner.data.dataset.info.class_names)

    def margins(self, vectors: Tensor) -> Floats:
        """How well each of the models [n, m] fits each pool row, as [n, pool rows]. See `Task.margins`."""
        if self._learner.linear_inputs:
            margins = self._linear_pool_scorer.margins(vectors)
        else:
            margins = torch.stack([self._network_margins(vector) for vector in vectors])
        return margins.float().nan_to_num().double().cpu().numpy()  # noise can overflow a network

    def pool_outputs(self, vectors: Tensor) -> Floats:
        """The float32 outputs [n, pool rows, outputs] of the models [n, m]."""
        if self._learner.linear_inputs:
            outputs = self._linear_pool_scorer.outputs(vectors)
        else:
            outputs = torch.stack([self._network_outputs(*network) for network in self._networks(vectors, None)])
        return outputs.nan_to_num().cpu().numpy()

    def head_inputs(self, vector: Floats) -> Floats | None:
        """The pool [rows, features] as the last layer of the model [m] gets it; None unless that layer is linear."""
        if data := self._learner.linear_inputs:
            return data.flat(data.pool).x
        model, inputs = self._learner.model, list[Tensor]()
        head = model.network.module.get_submodule(model.network.heads[0]) if len(model.network.heads) == 1 else None
        if model.is_tree or not isinstance(head, nn.Linear):
            return None
        [network] = self._networks(torch.from_numpy(vector[None]), None)

        def collect() -> int:
            inputs.clear()
            return sum(len(model.outputs(*network, x)) for x, _ in self._batches(self._learner.pool_loader))

        with head.register_forward_pre_hook(lambda _, given: inputs.extend(each.cpu() for each in given)):
            rows = self._in_passes(collect)
        is_last = all(each.ndim == 2 for each in inputs) and sum(map(len, inputs)) == rows
        return torch.cat(inputs).numpy() if is_last else None

    def _network_outputs(self, vector: Tensor, statistics: Statistics) -> Tensor:
        return self._of_rows(self._learner.pool_loader, lambda x, _: self._learner.model.outputs(vector, statistics, x))

    def _networks(
        self, vectors: Tensor, statistics: Sequence[Statistics] | None
    ) -> Iterator[tuple[Tensor, Statistics]]:
        """Each model's parameters on the device, with the statistics of its live BatchNorm layers."""
        for number, vector in enumerate(vectors):
            vector = vector.to(self._learner.device, torch.float32, copy=True)
            yield vector, self._learner.public_statistics(vector) if statistics is None else statistics[number]

    def _network_predictions(
        self, vector: Tensor, statistics: Statistics, loader: DeviceLoader, needs_probabilities: bool
    ) -> Predictions:
        """A tree net's outputs are hard decisions, so its probabilities take a pass of their own."""
        model = self._learner.model

        def of_all_rows(function: Callable[[Tensor, Statistics, Tensor], Tensor]) -> Floats:
            return self._of_rows(loader, lambda x, _: function(vector, statistics, x)).cpu().double().numpy()

        predicted = self._learner.task.predictions(of_all_rows(model.outputs))
        if not model.is_tree:
            return predicted
        return Predictions(predicted.values, of_all_rows(model.tree_probabilities) if needs_probabilities else None)

    def _network_margins(self, vector: Tensor) -> Tensor:
        learner = self._learner
        vector = vector.to(learner.device, torch.float32)
        margins = partial(learner.model.margins, vector, learner.public_statistics(vector))
        return self._of_rows(learner.pool_loader, margins)

    def _of_rows(self, loader: DeviceLoader, function: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
        """What `function` gives for the inputs and labels of all the loader's rows."""
        return self._in_passes(lambda: torch.cat([function(x, y) for x, y in self._batches(loader)]))

    def _in_passes(self, compute: Callable[[], T]) -> T:
        with exact_kernels():
            return self._learner.model.network.pass_size.halving(compute)

    def _batches(self, loader: DeviceLoader) -> Iterator[tuple[Tensor, Tensor]]:
        return loader.plain(np.arange(len(loader.rows)), self._learner.model.network.pass_size.rows)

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
