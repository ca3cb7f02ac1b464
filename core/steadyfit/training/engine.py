"""What every engine offers, and the step that they share."""

from dataclasses import dataclass, field
from typing import Protocol, Self

import numpy as np
import torch
from torch import Tensor

from steadyfit.base.arrays import Array, Floats, strip_prefix
from steadyfit.spec.training import Sgd


@dataclass(frozen=True)
class TrainingState:
    """All that training needs to go on from the end of `epoch`. Its tensors are never changed in place."""

    epoch: int
    weights: Tensor
    """Θ [R, m]"""
    velocity: Tensor
    """[R, m]"""
    statistics: dict[str, Tensor] = field(default_factory=dict)
    """Each [R, channels]: the running statistics of live BatchNorm layers."""

    @classmethod
    def shared(cls, epoch: int, count: int, vector: Tensor, statistics: dict[str, Tensor]) -> Self:
        """`count` replicas of one model, at rest."""
        spread = {name: tensor.expand(count, -1) for name, tensor in statistics.items()}
        return cls(epoch, vector.expand(count, -1), vector.new_zeros(len(vector)).expand(count, -1), spread)

    def arrays(self) -> dict[str, Array]:
        """For a file."""
        tensors = {"weights": self.weights, "velocity": self.velocity}
        tensors |= {f"statistics.{name}": tensor for name, tensor in self.statistics.items()}
        return {name: tensor.contiguous().cpu().numpy() for name, tensor in tensors.items()} | {
            "epoch": np.array(self.epoch)
        }

    @classmethod
    def from_arrays(cls, arrays: dict[str, Array], device: torch.device) -> Self:
        weights, velocity = (torch.from_numpy(arrays[name]).to(device) for name in ("weights", "velocity"))
        statistics = {
            name: torch.from_numpy(array).to(device) for name, array in strip_prefix("statistics.", arrays).items()
        }
        return cls(int(arrays["epoch"]), weights, velocity, statistics)

    def statistics_of(self, replica: int) -> dict[str, Tensor]:
        return {name: tensor[replica].clone() for name, tensor in self.statistics.items()}


class Engine(Protocol):
    def advance(self, state: TrainingState, epoch: int) -> TrainingState:
        """Train from `state` to the end of `epoch`. Where a run is cut into such calls changes nothing."""

    def loss_sums(self, state: TrainingState) -> Floats:
        """[R]: each replica's loss, summed over its own rows."""


def sgd_step(weights: Tensor, velocity: Tensor, gradient: Tensor, sgd: Sgd) -> tuple[Tensor, Tensor]:
    """Weight decay, then momentum, as in `torch.optim.SGD`. An entry that is 0 in all three stays 0."""
    assert sgd.learning_rate is not None
    gradient = gradient + weights * sgd.weight_decay
    velocity = velocity * sgd.momentum + gradient
    direction = gradient + velocity * sgd.momentum if sgd.nesterov else velocity
    return weights - direction * sgd.learning_rate, velocity
