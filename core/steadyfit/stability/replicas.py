"""Trained replicas, and their file format."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import numpy as np
import safetensors.numpy

from steadyfit.base.arrays import Array, Floats, Indices, Mask, strip_prefix


@dataclass(frozen=True)
class TrainedReplicas:
    """The trained parameters of all replicas, and what they were trained from.

    They depend on the private pool and carry no noise, so they must not leave the lab.
    """

    parameters: Floats
    """Each replica's trainable parameters [R, m]."""
    initial: Floats
    """The parameters [m] that all replicas started from."""
    membership: Mask
    """Whether each replica trained on each row [R, training rows]. With restarts, this is for the last round."""
    source_rows: Indices | None
    """Each training row's position in the original data, if steadyfit split the data set."""
    mask: Mask | None
    """The pruning mask [m], False where a weight was held at zero. It is None unless pruning came before training."""
    start: dict[str, Array]
    """The whole model at the start, frozen layers included."""
    statistics: dict[str, Array]
    """The running statistics of live BatchNorm layers, by name, each [R, channels]."""
    layout: dict[str, tuple[int, ...]]
    """The name and shape of each parameter in a row of `parameters`, in order."""
    data_fingerprint: str
    """The `PreparedData.fingerprint` of the features that the replicas were trained on."""
    plan: dict[str, Array] = field(default_factory=dict)
    """For `auto`, the arrays of the `Plan` that made those features."""

    def to_bytes(self) -> bytes:
        """Serialize the replicas as safetensors."""
        tensors = {
            "parameters": self.parameters,
            "initial": self.initial,
            "membership": self.membership,
            "source_rows": self.source_rows,
            "mask": self.mask,
            **{f"start.{name}": tensor for name, tensor in self.start.items()},
            **{f"statistics.{name}": tensor for name, tensor in self.statistics.items()},
            **{f"plan.{name}": tensor for name, tensor in self.plan.items()},
        }
        contiguous = {name: np.asarray(tensor, order="C") for name, tensor in tensors.items() if tensor is not None}
        metadata = {"data_fingerprint": self.data_fingerprint, "layout": json.dumps(self.layout)}
        return safetensors.numpy.save(contiguous, metadata)

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read a file that holds what `to_bytes` returned."""
        tensors = safetensors.numpy.load_file(path)
        with safetensors.safe_open(path, framework="numpy") as file:
            metadata = file.metadata()

        return cls(
            tensors["parameters"],
            tensors["initial"],
            tensors["membership"],
            tensors.get("source_rows"),
            tensors.get("mask"),
            strip_prefix("start.", tensors),
            strip_prefix("statistics.", tensors),
            {name: tuple(shape) for name, shape in json.loads(metadata["layout"]).items()},
            metadata["data_fingerprint"],
            strip_prefix("plan.", tensors),
        )
