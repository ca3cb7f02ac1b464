"""Score many linear models at once, in the same matrix products."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from steadyfit.base.arrays import Array, Floats
from steadyfit.base.chunks import chunked
from steadyfit.base.kernels import exact_kernels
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
        size = tile_rows(device)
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
    def accuracies(self, vectors: Floats) -> Floats:
        """The share of rows that each of the models [n, m] classifies correctly. A tie goes to the first class."""
        weights, _ = self._scaled(vectors)
        hits = [torch.cat([_are_right(own, y).sum(dim=1) for own in self._logits(weights, x)]) for x, y in self._tiles]
        return (torch.stack(hits).sum(dim=0, dtype=torch.float64).cpu() / len(self._y)).numpy()

    @exact_kernels()
    def margins(self, vectors: Tensor) -> Tensor:
        """The task's margins [n, rows] of the models [n, m]."""
        weights, margins = from_vectors(vectors.to(self._device, torch.float32), self._task.outputs), self._task.margins
        each = ([margins(own, y.expand(len(own), -1)) for own in self._logits(weights, x)] for x, y in self._tiles)
        return torch.cat([*map(torch.cat, each)], dim=1)

    def outputs(self, vectors: Tensor) -> Tensor:
        """The outputs [n, rows, outputs] of the models [n, m]."""
        weights = from_vectors(vectors.to(self._device, torch.float32), self._task.outputs)
        return self._all_logits(weights).mT

    @exact_kernels()
    def _all_logits(self, weights: Tensor) -> Tensor:
        return torch.cat([torch.cat([*self._logits(weights, x)]) for x, _ in self._tiles], dim=2)

    def _scaled(self, vectors: Floats) -> tuple[Tensor, Array]:
        """Each model's weights divided by a power of two, and the exponents [n, 1].

        That division is exact, and keeps the largest noise within float32.
        """
        _, exponents = np.frexp(np.abs(vectors).sum(axis=1, keepdims=True, dtype=np.float64))
        scaled = torch.from_numpy(np.ldexp(vectors, -exponents).astype(np.float32))
        return from_vectors(scaled.to(self._device), self._task.outputs), exponents

    def _logits(self, weights: Tensor, x: Tensor) -> Iterator[Tensor]:
        together = models_at_once(self._task.outputs, x.shape[1], x.device)
        return (logits(some, x) for some in torch.split(weights, together))


def _are_right(scores: Tensor, y: Tensor) -> Tensor:
    """Whether each model's largest logit [n, classes, rows] is at the row's class, as [n, rows].

    Finding where a maximum lies takes as long as the product, so that is done only if there is a tie.
    """
    labels = y.expand(len(scores), 1, -1)
    own = scores.gather(1, labels)
    lead = own[:, 0] - scores.scatter_(1, labels, -torch.inf).amax(dim=1)
    return lead > 0 if lead.count_nonzero() == lead.numel() else scores.scatter_(1, labels, own).max(dim=1).indices == y
