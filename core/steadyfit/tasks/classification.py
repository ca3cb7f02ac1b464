"""Classification: one logit for each class, trained by softmax cross-entropy."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from steadyfit.tasks.metrics import CLASSIFICATION_METRICS, Metric
from steadyfit.tasks.task import Task

_LOG2_E = 1 / math.log(2)


@dataclass(frozen=True)
class Classification(Task):
    """A target is the number of a class, from 0."""

    classes: int

    @property
    def outputs(self) -> int:
        return self.classes

    @property
    def metrics(self) -> tuple[Metric, ...]:
        return CLASSIFICATION_METRICS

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
