"""Training's state between two epochs, as a file."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import safetensors.numpy
import torch

from steadyfit.training.engine import State

_STATISTICS = "statistics."


@dataclass(frozen=True)
class Checkpoint:
    state: State
    earlier_deviation: float
    """The sum over the rounds that have ended."""
    origin: str
    """Names the spec, the data, the start and the environment. Going on under any other would mix two runs."""

    def to_bytes(self) -> bytes:
        state = self.state
        tensors = {"weights": state.weights, "velocity": state.velocity}
        tensors |= {_STATISTICS + name: tensor for name, tensor in state.statistics.items()}
        return safetensors.numpy.save(
            {name: tensor.contiguous().cpu().numpy() for name, tensor in tensors.items()}
            | {
                "epoch": np.array(state.epoch),
                "earlier_deviation": np.array(self.earlier_deviation, dtype=np.float64),
                "origin": np.frombuffer(self.origin.encode(), dtype=np.uint8),
            }
        )

    @classmethod
    def from_bytes(cls, content: bytes, device: torch.device) -> Self:
        arrays = safetensors.numpy.load(content)
        epoch, earlier_deviation, origin = (arrays.pop(name) for name in ("epoch", "earlier_deviation", "origin"))
        tensors = {name.removeprefix(_STATISTICS): torch.tensor(array, device=device) for name, array in arrays.items()}
        state = State(int(epoch), tensors.pop("weights"), tensors.pop("velocity"), tensors)
        return cls(state, float(earlier_deviation), origin.tobytes().decode())
