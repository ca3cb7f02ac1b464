"""Trained replicas, and their file format."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import safetensors.numpy

from steadyfit.arrays import Array, Floats, Indices, Mask


@dataclass(frozen=True)
class TrainedReplicas:
    """These depend on the private pool and carry no noise: they are for the lab alone."""

    parameters: Floats
    """[R, m]"""
    initial: Floats
    """[m]: the start that all replicas shared."""
    membership: Mask
    """[R, training rows]: whether the replica trained on the row."""
    source_rows: Indices | None
    """[training rows]: each row's place in the original, if steadyfit split the data set."""
    data_fingerprint: str
    """Names the features that the replicas were trained on."""

    def to_bytes(self) -> bytes:
        tensors: dict[str, Array] = {
            "parameters": self.parameters,
            "initial": self.initial,
            "membership": self.membership,
        }
        if self.source_rows is not None:
            tensors["source_rows"] = self.source_rows
        contiguous = {name: np.ascontiguousarray(tensor) for name, tensor in tensors.items()}
        return safetensors.numpy.save(contiguous, metadata={"data_fingerprint": self.data_fingerprint})

    @classmethod
    def load(cls, path: Path) -> Self:
        tensors = safetensors.numpy.load_file(path)
        with safetensors.safe_open(path, framework="numpy") as file:
            fingerprint = file.metadata()["data_fingerprint"]
        return cls(
            tensors["parameters"],
            tensors["initial"],
            tensors["membership"],
            tensors.get("source_rows"),
            fingerprint,
        )
