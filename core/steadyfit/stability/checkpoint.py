"""A checkpoint of training between two epochs, and its file format."""

import dataclasses
import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import safetensors.numpy
import torch

from steadyfit.base.arrays import Array, Mask, strip_prefix
from steadyfit.training.engine import TrainingState


@dataclass(frozen=True)
class Checkpoint:
    """The training state of all replicas, or of a range of them.

    With the spec and the data, it is all that training needs to resume.
    """

    state: TrainingState
    replicas: range
    next_epoch: int
    """The first epoch that has yet to be trained and measured. At the start that is 0, which is only measured."""
    earlier_deviation: float
    """The sum of the deviations of the rounds that have ended."""
    origin: str
    """Identifies the spec, the data and the environment. Resuming under any other would mix two runs."""
    start: dict[str, Array]
    """The whole model at the start, frozen layers included."""
    mask: Mask | None

    def part(self, replicas: range) -> Self:
        """Return the checkpoint of these replicas alone. This one must hold all replicas."""
        return dataclasses.replace(self, state=self.state.part(replicas), replicas=replicas)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """Return the checkpoint of all replicas from all of its parts, which must be in order and at the same epoch."""
        state = TrainingState.join([part.state for part in parts])
        return dataclasses.replace(parts[0], state=state, replicas=range(parts[-1].replicas.stop))

    @property
    def name(self) -> str:
        """Says how far the training has come."""
        return f"before-epoch-{self.next_epoch}"

    def to_bytes(self) -> bytes:
        """Serialize the checkpoint as safetensors."""
        arrays = self.state.arrays() | {f"start.{name}": array for name, array in self.start.items()}
        if self.mask is not None:
            arrays["mask"] = self.mask
        metadata = [self.replicas.start, self.next_epoch, self.earlier_deviation, self.origin]
        arrays["facts"] = np.frombuffer(json.dumps(metadata).encode(), dtype=np.uint8)
        return safetensors.numpy.save({name: np.asarray(array, order="C") for name, array in arrays.items()})

    @classmethod
    def from_bytes(cls, content: bytes, device: torch.device) -> Self:
        """Read what `to_bytes` wrote, with the training state on `device`."""
        arrays = safetensors.numpy.load(content)
        first, next_epoch, earlier_deviation, origin = json.loads(arrays["facts"].tobytes())
        state = TrainingState.from_arrays(arrays, device)
        replicas = range(first, first + len(state.weights))
        return cls(
            state, replicas, next_epoch, earlier_deviation, origin, strip_prefix("start.", arrays), arrays.get("mask")
        )
