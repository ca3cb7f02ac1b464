"""Trained replicas, and their file format."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import safetensors.numpy

from steadyfit.base.arrays import Array, Floats, Indices, Mask, strip_prefix


@dataclass(frozen=True)
class TrainedReplicas:
    """These depend on the private pool and carry no noise: they are for the lab alone."""

    parameters: Floats
    """[R, m]: those that were trainable."""
    initial: Floats
    """[m]: the start that all replicas shared."""
    membership: Mask
    """[R, training rows]: whether the replica trained on the row; with restarts, in the last round."""
    source_rows: Indices | None
    """[training rows]: each row's place in the original, if steadyfit split the data set."""
    mask: Mask | None
    """[m]: False where pruning held the weight at zero, if it came before the training."""
    start: dict[str, Array]
    """The whole model at the start, frozen layers included."""
    statistics: dict[str, Array]
    """Each [R, channels]: the running statistics of live BatchNorm layers."""
    layout: dict[str, tuple[int, ...]]
    """The name and shape of each parameter in a row of `parameters`, in order."""
    data_fingerprint: str
    """Names the features that the replicas were trained on."""

    def to_bytes(self) -> bytes:
        tensors = {
            "parameters": self.parameters,
            "initial": self.initial,
            "membership": self.membership,
            "source_rows": self.source_rows,
            "mask": self.mask,
            **{f"start.{name}": tensor for name, tensor in self.start.items()},
            **{f"statistics.{name}": tensor for name, tensor in self.statistics.items()},
        }
        contiguous = {name: np.asarray(tensor, order="C") for name, tensor in tensors.items() if tensor is not None}
        metadata = {"data_fingerprint": self.data_fingerprint, "layout": json.dumps(self.layout)}
        return safetensors.numpy.save(contiguous, metadata)

    @classmethod
    def load(cls, path: Path) -> Self:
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
        )
