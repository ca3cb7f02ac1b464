"""The interface of a training engine, the state that it advances, and the SGD step that engines share."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol, Self

import numpy as np
import torch
from torch import Tensor

from steadyfit.base.arrays import Array, Floats, Mask, strip_prefix
from steadyfit.spec.training import Sgd


@dataclass(frozen=True)
class TrainingState:
    """All that training needs to continue from the end of `epoch`. Its tensors are never changed in place."""

    epoch: int
    weights: Tensor
    """The parameters Θ [R, m]: a vector of length m for each of R replicas."""
    velocity: Tensor
    """SGD's momentum buffers [R, m]."""
    statistics: dict[str, Tensor] = field(default_factory=dict)
    """The running statistics of live BatchNorm layers, by name, each [R, channels]."""

    @classmethod
    def shared(cls, epoch: int, count: int, vector: Tensor, statistics: dict[str, Tensor]) -> Self:
        """Return the state of `count` copies of one model, with zero momentum."""
        spread = {name: tensor.expand(count, -1) for name, tensor in statistics.items()}
        return cls(epoch, vector.expand(count, -1), vector.new_zeros(len(vector)).expand(count, -1), spread)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """Return the state of all the parts' replicas, in order. The parts must be at the same epoch."""
        weights, velocity = torch.cat([part.weights for part in parts]), torch.cat([part.velocity for part in parts])
        statistics = {name: torch.cat([part.statistics[name] for part in parts]) for name in parts[0].statistics}
        return cls(parts[0].epoch, weights, velocity, statistics)

    def part(self, replicas: range) -> Self:
        """Return the state of these replicas alone, as views of this one's tensors."""
        own = slice(replicas.start, replicas.stop)
        statistics = {name: tensor[own] for name, tensor in self.statistics.items()}
        return type(self)(self.epoch, self.weights[own], self.velocity[own], statistics)

    def arrays(self) -> dict[str, Array]:
        """Return the state as named arrays, to be saved in a file."""
        tensors = {"weights": self.weights, "velocity": self.velocity}
        tensors |= {f"statistics.{name}": tensor for name, tensor in self.statistics.items()}
        return {name: tensor.contiguous().cpu().numpy() for name, tensor in tensors.items()} | {
            "epoch": np.array(self.epoch)
        }

    @classmethod
    def from_arrays(cls, arrays: dict[str, Array], device: torch.device) -> Self:
        """Rebuild a state on `device` from what `arrays` returned."""
        weights, velocity = (torch.from_numpy(arrays[name]).to(device) for name in ("weights", "velocity"))
        statistics = {
            name: torch.from_numpy(array).to(device) for name, array in strip_prefix("statistics.", arrays).items()
        }
        return cls(int(arrays["epoch"]), weights, velocity, statistics)

    def statistics_of(self, replica: int) -> dict[str, Tensor]:
        """Return a copy of one replica's BatchNorm statistics."""
        return {name: tensor[replica].clone() for name, tensor in self.statistics.items()}


class Engine(Protocol):
    """Trains one model on each of a fixed list of subsets, an epoch at a time."""

    def advance(self, state: TrainingState, epoch: int) -> TrainingState:
        """Train from `state` to the end of `epoch`. The result does not depend on how a run is cut into such calls."""

    def loss_sums(self, state: TrainingState) -> Floats:
        """Return each replica's loss [R], summed over its own rows."""


def finite_rows(*tensors: Tensor) -> Mask:
    """Return a mask [R] of the replicas that have no NaN or infinity in any of these tensors [R, ...]."""
    if tensors[0].is_cpu:  # NumPy is quicker, and wakes none of torch's threads
        return np.asarray(np.all([np.isfinite(tensor.numpy()).all(axis=1) for tensor in tensors], axis=0))
    return torch.stack([tensor.isfinite().all(dim=1) for tensor in tensors]).all(dim=0).cpu().numpy()


def sgd_step(weights: Tensor, velocity: Tensor, gradient: Tensor, sgd: Sgd) -> tuple[Tensor, Tensor]:
    """Return the weights and the velocity after one step, with weight decay and momentum as in `torch.optim.SGD`.

    An entry that is 0 in the weights, the velocity and the gradient stays 0.
    """
    assert sgd.learning_rate is not None
    gradient = gradient + weights * sgd.weight_decay
    velocity = velocity * sgd.momentum + gradient
    direction = gradient + velocity * sgd.momentum if sgd.nesterov else velocity
    return weights - direction * sgd.learning_rate, velocity


def sgd_step_of_sums(weights: Tensor, velocity: Tensor, sums: Tensor, rows: Tensor, sgd: Sgd) -> tuple[Tensor, Tensor]:
    """Return `sgd_step` for several replicas, from their gradients' sums over `rows` rows. One with no row sits out."""
    stepped, new_velocity = sgd_step(weights, velocity, sums / rows, sgd)
    return torch.where(rows > 0, stepped, weights), torch.where(rows > 0, new_velocity, velocity)
