"""Regression: one output, trained by squared error against the standardized target."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from steadyfit.base.arrays import Array, Floats
from steadyfit.tasks.metrics import Metric
from steadyfit.tasks.predictions import Predictions
from steadyfit.tasks.task import Task


@dataclass(frozen=True)
class Regression(Task):
    """A target y is a float64 number in its own units. The model is fitted to z = (y - mean) / std."""

    mean: float
    std: float

    name = "regression"
    no_variety_words = "all {} rows have the same target"

    @property
    def outputs(self) -> int:
        return 1

    @property
    def curve_metrics(self) -> list[Metric]:
        """All of them, which with one output cost next to nothing."""
        return self.metrics

    def losses(self, outputs: Tensor, y: Tensor) -> Tensor:
        """½ (output - z)²."""
        return self._residuals(outputs[:, 0], y).square() / 2

    def loss_gradients(self, outputs: Tensor, y: Tensor, kept: Tensor, loss_sums: Tensor | None) -> Tensor:
        """The residual, output - z."""
        residuals = self._residuals(outputs, y).mul_(kept)
        if loss_sums is not None:
            loss_sums += residuals.square().sum(dim=(1, 2), dtype=torch.float64) / 2
        return residuals

    def ideal_outputs(self, y: Tensor) -> Tensor:
        return self._standardized(y)[:, None]

    def margins(self, outputs: Tensor, y: Tensor) -> Tensor:
        """Minus the size of the residual."""
        return -self._residuals(outputs.squeeze(1), y).abs()

    def predictions(self, outputs: Floats) -> Predictions:
        return Predictions(self.mean + self.std * outputs[:, 0])

    def baseline(self, y: Array, rows: int) -> Predictions:
        return Predictions(np.full(rows, y.mean()))

    def row_weights(self, y: Array) -> list[tuple[Array, Floats]]:
        """All rows twice: evenly for their mean, and by z for the mean of z·x, which is what least squares sees."""
        everything = np.arange(len(y))
        return [(everything, np.ones(len(y))), (everything, (y - self.mean) / self.std)]

    def _standardized(self, y: Tensor) -> Tensor:
        return (y - self.mean) / self.std

    def _residuals(self, outputs: Tensor, y: Tensor) -> Tensor:
        return outputs - self._standardized(y).to(outputs.dtype)
