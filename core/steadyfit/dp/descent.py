"""Full-batch gradient descent with momentum, whose result is the mean of its last steps."""

from collections.abc import Callable, Iterator

import numpy as np

from steadyfit.base.arrays import Floats
from steadyfit.base.frozen import FrozenModel
from steadyfit.dp.gradients import Loss

_MOMENTUM = 0.5


class Descent(FrozenModel):
    """The settings of a descent from zero weights [outputs, inputs]."""

    loss: Loss
    outputs: int
    inputs: int
    steps: int
    averaged: int
    """How many of the last steps' weights are averaged."""
    step_size: float
    max_norm: float
    """What each record's gradient is clipped to."""
    ridge: float

    def run(self, mean_gradient: Callable[[Floats], Floats]) -> Iterator[Floats]:
        """Yield the model after each step: the weights, or once averaging has begun their mean so far."""
        weights = velocity = mean = np.zeros((self.outputs, self.inputs))
        for step in range(1, self.steps + 1):
            velocity = _MOMENTUM * velocity + mean_gradient(weights) + self.ridge * weights
            weights = weights - self.step_size * velocity
            mean = mean + (weights - mean) / max(step - (self.steps - self.averaged), 1)
            yield mean
