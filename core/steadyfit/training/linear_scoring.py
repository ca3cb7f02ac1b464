"""Score many linear models at once, in the same matrix products."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from steadyfit.base.arrays import Array, Floats
from steadyfit.base.chunks import chunked
from steadyfit.base.kernels import exact_kernels
from steadyfit.base.threads import map_to_list, single_threaded
from steadyfit.data.dataset import Examples
from steadyfit.tasks.metrics import ACCURACY, Metric
from steadyfit.tasks.predictions import Predictions
from steadyfit.tasks.scores import score
from steadyfit.tasks.task import Task
from steadyfit.training.linear import from_vectors, logits, models_at_once, tile_rows, with_bias_feature

# The most outputs that are held at once, unless one model alone has more.
_OUTPUTS_AT_ONCE = 2**23


class LinearScorer:
    """Labelled rows, held on the device, to try linear models on."""

    def __init__(self, rows: Examples, task: Task, device: torch.device) -> None:
        x, y = with_bias_feature(rows.x, device)[None], torch.from_numpy(rows.y).to(device)
        size = tile_rows(device, rows.x.shape[1])
        self._tiles = list(zip(torch.split(x, size, dim=1), torch.split(y, size), strict=True))
        self._y, self._task, self._device = rows.y, task, device

    def scores(self, vectors: Floats, metrics: Sequence[Metric]) -> dict[str, Floats]:
        """Each metric's value [n] for the models [n, m]. Accuracy, which every epoch needs, takes a shorter way."""
        others = [metric for metric in metrics if metric is not ACCURACY]
        scores = score(self.predictions(vectors), self._y, others) if others else {}
        return {ACCURACY.name: self.accuracies(vectors), **scores} if ACCURACY in metrics else scores

    def predictions(self, vectors: Floats) -> Iterator[Predictions]:
        """The predictions of each of the models [n, m] in turn."""
        for some in chunked(vectors, max(_OUTPUTS_AT_ONCE // (len(self._y) * self._task.outputs), 1)):
            weights, exponents = self._scaled(some)
            scaled = self._all_logits(weights).cpu()
            for own, exponent in zip(scaled.numpy(), exponents[:, 0], strict=True):
                yield self._task.predictions(own.T.astype(np.float64) * 2.0 ** int(exponent))

    @exact_kernels()
    @single_threaded
    def accuracies(self, vectors: Floats) -> Floats:
        """The share of rows that each of the models [n, m] classifies correctly. A tie goes to the first class."""
        weights, _ = self._scaled(vectors)
        hits = self._by_tile(weights, lambda own, y: _are_right(own, y).sum(dim=1))
        return (torch.stack(hits).sum(dim=0, dtype=torch.float64).cpu() / len(self._y)).numpy()

    @exact_kernels()
    @single_threaded
    def margins(self, vectors: Tensor) -> Tensor:
        """The task's margins [n, rows] of the models [n, m]."""
        weights, margins = from_vectors(vectors.to(self._device, torch.float32), self._task.outputs), self._task.margins
        return torch.cat(self._by_tile(weights, lambda own, y: margins(own, y.expand(len(own), -1))), dim=1)

    def outputs(self, vectors: Tensor) -> Tensor:
        """The outputs [n, rows, outputs] of the models [n, m]."""
        weights = from_vectors(vectors.to(self._device, torch.float32), self._task.outputs)
        return self._all_logits(weights).mT

    @exact_kernels()
    @single_threaded
    def _all_logits(self, weights: Tensor) -> Tensor:
        return torch.cat(self._by_tile(weights, lambda own, _: own), dim=2)

    def _scaled(self, vectors: Floats) -> tuple[Tensor, Array]:
        """Each model's weights divided by a power of two, and the exponents [n, 1].

        That division is exact, and keeps the largest noise within float32.
        """
        _, exponents = np.frexp(np.abs(vectors).sum(axis=1, keepdims=True, dtype=np.float64))
        scaled = torch.from_numpy(np.ldexp(vectors, -exponents).astype(np.float32))
        return from_vectors(scaled.to(self._device), self._task.outputs), exponents

    def _by_tile(self, weights: Tensor, function: Callable[[Tensor, Tensor], Tensor]) -> list[Tensor]:
        """For each tile, what `function` makes of some models' logits and the labels, joined over all the models."""

        def of_tile(tile: tuple[Tensor, Tensor]) -> Tensor:
            x, y = tile
            together = models_at_once(self._task.outputs, x.shape[1], x.device)
            return torch.cat(map_to_list(lambda some: function(logits(some, x), y), torch.split(weights, together)))

        return map_to_list(of_tile, self._tiles)


def _are_right(scores: Tensor, y: Tensor) -> Tensor:
    """Whether each model's largest logit [n, classes, rows] is at the row's class, as [n, rows].

    Finding where a maximum lies takes as long as the product, so that is done only if there is a tie.
    """
    labels = y.expand(len(scores), 1, -1)
    own = scores.gather(1, labels)
    lead = own[:, 0] - scores.scatter_(1, labels, -torch.inf).amax(dim=1)
    return lead > 0 if lead.count_nonzero() == lead.numel() else scores.scatter_(1, labels, own).max(dim=1).indices == y
