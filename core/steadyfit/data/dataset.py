"""A labelled data set in memory, and the facts about it that a spec is checked against."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import safetensors.numpy

from steadyfit.base.arrays import Array, Indices
from steadyfit.spec.dataset_info import DatasetInfo, Pixels

# By number of channels. Colour gets ImageNet's statistics. Grey is only scaled: it often has a black background,
# which centring would turn into one large offset that makes training unstable.
UPLOADED_PIXELS = {
    1: Pixels(max_value=255, mean=(0.0,), std=(1.0,)),
    3: Pixels(max_value=255, mean=(0.485, 0.456, 0.406), std=(0.229, 0.224, 0.225)),
}


@dataclass(frozen=True)
class Examples:
    """Inputs x (images [n, channels, height, width], or float32 features [n, ...]) and labels y [n].

    The labels are int64 class numbers, or in regression float64 targets in their own units.
    """

    x: Array
    y: Array

    def __len__(self) -> int:
        return len(self.y)

    def take(self, indices: Indices) -> "Examples":
        """Return the examples at these row numbers."""
        return Examples(self.x[indices], self.y[indices])


@dataclass(frozen=True)
class Dataset:
    """A data set's training, test and public examples, with its description.

    `source_rows` gives each training row's place in the original file, if steadyfit made the test split. `persons`
    gives each training row's person, numbered from 0, if there is a person column.
    """

    info: DatasetInfo
    train: Examples
    test: Examples
    public: Examples | None = None
    source_rows: Indices | None = None
    persons: Indices | None = None

    def to_bytes(self) -> bytes:
        """Return the arrays as a safetensors file. `info` is not in it, and must be stored beside it."""
        tensors = named_arrays(self.train, self.test, self.public)
        optional = {"source_rows": self.source_rows, "persons": self.persons}
        return safetensors.numpy.save(tensors | {name: array for name, array in optional.items() if array is not None})

    @classmethod
    def load(cls, path: Path, info: DatasetInfo) -> Self:
        """Open a file that `to_bytes` wrote.

        It is memory-mapped, so a job reads only the rows that it uses; but not on Windows, which could not delete it
        meanwhile.
        """
        with safetensors.safe_open(path, framework="pt" if os.name == "posix" else "numpy") as file:
            tensors = {name: np.asarray(file.get_tensor(name)) for name in file.keys()}  # noqa: SIM118
        return cls(
            info,
            Examples(tensors["x_train"], tensors["y_train"]),
            Examples(tensors["x_test"], tensors["y_test"]),
            Examples(tensors["x_public"], tensors["y_public"]) if info.public_rows else None,
            tensors.get("source_rows"),
            tensors.get("persons"),
        )


# A function that loads a data set by its name.
Sources = Callable[[str], Dataset]


def named_arrays(train: Examples, test: Examples, public: Examples | None) -> dict[str, Array]:
    """Return the arrays under the names `x_train`, `y_train` and so on, each contiguous in memory."""
    parts = {"train": train, "test": test, "public": public}
    return {
        f"{axis}_{part}": np.ascontiguousarray(array)
        for part, rows in parts.items()
        if rows is not None
        for axis, array in (("x", rows.x), ("y", rows.y))
    }
