"""Classification: one logit for each class, trained by softmax cross-entropy."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from steadyfit.base.arrays import Array, Floats
from steadyfit.tasks.metrics import ACCURACY, Metric
from steadyfit.tasks.predictions import Predictions
from steadyfit.tasks.task import Task

_LOG2_E = 1 / math.log(2)
# The k of softplus(k·x) / k, which lies within ln 2 / k = 0.014 of max(x, 0).
_SHARPNESS = 50


@dataclass(frozen=True)
class Classification(Task):
    """A target is the number of a class, from 0."""

    classes: int

    name = "classification"
    no_variety_words = "the {} rows hold one class"

    @property
    def outputs(self) -> int:
        return self.classes

    @property
    def curve_metrics(self) -> list[Metric]:
        return [ACCURACY]

    def losses(self, outputs: Tensor, y: Tensor) -> Tensor:
        return functional.cross_entropy(outputs, y, reduction="none")

    def loss_gradients(self, outputs: Tensor, y: Tensor, kept: Tensor, loss_sums: Tensor | None) -> Tensor:
        """Softmax minus one-hot."""
        outputs -= outputs.amax(dim=1, keepdim=True)
        own = outputs.gather(1, y)
        totals = outputs.mul_(_LOG2_E).exp2_().sum(dim=1, keepdim=True)
        if loss_sums is not None:
            loss_sums += ((totals.log() - own) * kept).sum(dim=(1, 2), dtype=torch.float64)
        return outputs.mul_(kept / totals).scatter_add_(1, y, -kept)

    def ideal_outputs(self, y: Tensor) -> Tensor:
        return functional.one_hot(y, self.classes).double()

    def margins(self, outputs: Tensor, y: Tensor) -> Tensor:
        """The logit of the true class's probability: its own logit less the log-sum-exp of the others'."""
        own = y.unsqueeze(1)
        return outputs.gather(1, own).squeeze(1) - outputs.scatter(1, own, -torch.inf).logsumexp(dim=1)

    def predictions(self, outputs: Floats) -> Predictions:
        """The class with the largest logit, of equals the first, and the softmax."""
        with np.errstate(invalid="ignore"):  # noise can overflow a network
            weights = np.exp(outputs - outputs.max(axis=1, keepdims=True))
        return Predictions(outputs.argmax(axis=1), weights / weights.sum(axis=1, keepdims=True))

    def baseline(self, y: Array, rows: int) -> Predictions:
        shares = np.bincount(y, minlength=self.classes) / len(y)
        return Predictions(np.full(rows, shares.argmax()), np.broadcast_to(shares, (rows, self.classes)))

    def row_weights(self, y: Array) -> list[tuple[Array, Floats]]:
        """The rows of each class, evenly, which gives the class means."""
        by_class = (np.flatnonzero(y == label) for label in np.unique(y))
        return [(rows, np.ones(len(rows))) for rows in by_class]


@dataclass(frozen=True)
class LeastSquaresClassification(Classification):
    """For a model that was fitted to one-hot targets, whose outputs estimate probabilities and are no logits."""

    def predictions(self, outputs: Floats) -> Predictions:
        """The class with the largest output, and the outputs made positive and scaled to a sum of 1.

        A softplus makes them positive, since cutting them off at 0 would tie rows that the model tells apart.
        """
        sharpened = _SHARPNESS * outputs
        # Below -30 the softplus is exp(x) to 13 digits, and soon underflows.
        logs = np.log(np.logaddexp(0, np.maximum(sharpened, -30))) + np.minimum(sharpened + 30, 0)
        return Predictions(outputs.argmax(axis=1), super().predictions(logs).probabilities)


def log_odds_gradients(log_odds: Tensor, y: Tensor, kept: Tensor, loss_sums: Tensor | None) -> Tensor:
    """`Task.loss_gradients` for two classes, in the second logit less the first. `y` may be [1, 1, n]."""
    signs = 1 - 2 * y.to(log_odds.dtype)
    against = log_odds.mul_(signs)
    if loss_sums is not None:
        loss_sums += functional.softplus(against).mul_(kept).sum(dim=(1, 2), dtype=torch.float64)
    return against.sigmoid_().mul_(signs).mul_(kept)
