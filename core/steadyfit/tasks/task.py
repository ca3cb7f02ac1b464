"""The interface through which training, scoring and audits use a task without knowing which it is."""

from abc import ABC, abstractmethod
from typing import ClassVar

from torch import Tensor

from steadyfit.base.arrays import Array, Floats
from steadyfit.spec.tables import TaskName
from steadyfit.tasks.metrics import Metric, metrics_of
from steadyfit.tasks.predictions import Predictions


class Task(ABC):
    """What a model's outputs mean: its targets, its loss, its metrics and its predictions.

    In every method the outputs lie along axis 1, and `y` holds the targets as the data set stores them.
    """

    name: ClassVar[TaskName]
    no_variety_words: ClassVar[str]
    """Why a metric is not defined on the rows of the split `{}`, for a warning."""

    @property
    @abstractmethod
    def outputs(self) -> int:
        """How many numbers the model gives for each row."""

    @property
    def metrics(self) -> list[Metric]:
        """The metrics that a finished model is scored by."""
        return metrics_of(self.name)

    @property
    @abstractmethod
    def curve_metrics(self) -> list[Metric]:
        """The metrics that are measured at every point of a curve."""

    @abstractmethod
    def losses(self, outputs: Tensor, y: Tensor) -> Tensor:
        """Each row's loss [n], from outputs [n, outputs] and targets [n], in a form that autograd can follow."""

    @abstractmethod
    def loss_gradients(self, outputs: Tensor, y: Tensor, kept: Tensor, loss_sums: Tensor | None) -> Tensor:
        """The gradient of each row's loss in the outputs [r, outputs, n] of r models, which it overwrites.

        `y` and `kept` are [r, 1, n]. Rows whose `kept` is 0 get a gradient of zero. The other rows' losses are
        added to `loss_sums` [r], if that is given.
        """

    @abstractmethod
    def ideal_outputs(self, y: Tensor) -> Tensor:
        """The outputs [n, outputs] that least squares fits to the targets [n], in float64."""

    @abstractmethod
    def margins(self, outputs: Tensor, y: Tensor) -> Tensor:
        """How well the outputs fit each row, on the scale on which an audit takes that to be Gaussian.

        The result has the shape of `y`. It is larger for a better fit.
        """

    @abstractmethod
    def predictions(self, outputs: Floats) -> Predictions:
        """What a model predicts if it gives these float64 outputs [n, outputs]."""

    @abstractmethod
    def baseline(self, y: Array, rows: int) -> Predictions:
        """The predictions, for so many rows, of the best model of the targets `y` that ignores the features."""

    @abstractmethod
    def row_weights(self, y: Array) -> list[tuple[Array, Floats]]:
        """The weighted means of the inputs that sum up a training set, each as row numbers and their weights."""
