"""A labelled data set in memory, and the facts about it that a spec is checked against."""

import hashlib
import json
import math
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import safetensors.numpy

from steadyfit.arrays import Array, Indices
from steadyfit.data.tables.columns import Column
from steadyfit.results import Record


class Pixels(Record):
    """How to normalize images: (value / white - mean) / std for each channel.

    These are constants. Statistics of the private rows would leak, outside any budget.
    """

    white: int
    mean: tuple[float, ...]
    std: tuple[float, ...]


# By number of channels. Colour gets ImageNet's statistics. Grey is only scaled: it often has a black background,
# which centring would turn into one large offset that makes training unstable.
UPLOADED_PIXELS = {
    1: Pixels(white=255, mean=(0.0,), std=(1.0,)),
    3: Pixels(white=255, mean=(0.485, 0.456, 0.406), std=(0.229, 0.224, 0.225)),
}


class Lineage(Record):
    """Which raw rows a data set was made of. One table or archive can be read in many ways, and has one ledger."""

    content: str
    """Names the private file's rows, in any order."""
    arrangement: str = ""
    """Data sets that share this and `content` have the same row at each place of their fixed order."""
    public_content: str | None = None
    """Names the public file's rows."""


class DatasetInfo(Record):
    """What is known of a data set without loading it."""

    sha256: str
    train_rows: int
    test_rows: int
    public_rows: int = 0
    shape: tuple[int, ...]
    classes: int
    labels: tuple[str, ...] | None = None
    pixels: Pixels | None = None
    persons: int | None = None
    columns: tuple[Column, ...] | None = None
    header: bool | None = None
    notes: tuple[str, ...] = ()
    lineage: Lineage | None = None

    @property
    def origin(self) -> Lineage:
        return self.lineage or Lineage(content=self.sha256)

    @property
    def records(self) -> int:
        """What splits and subsets are drawn from: the training rows, or with a person column their persons."""
        return self.persons or self.train_rows

    @property
    def units(self) -> str:
        return "persons" if self.persons else "rows"

    def usual_rows(self, records: int) -> int:
        """How many rows so many records have, on average."""
        return math.ceil(records * self.train_rows / self.records)

    @property
    def class_names(self) -> tuple[str, ...]:
        return self.labels or tuple(map(str, range(self.classes)))


@dataclass(frozen=True)
class Rows:
    """Inputs x (images [n, channels, height, width], or float32 features [n, ...]) and class numbers y [n]."""

    x: Array
    y: Indices

    def __len__(self) -> int:
        return len(self.y)

    def take(self, indices: Indices) -> "Rows":
        return Rows(self.x[indices], self.y[indices])


@dataclass(frozen=True)
class Dataset:
    """`source_rows` gives each training row's place in the original, if steadyfit made the split.

    `persons` gives each training row's person, numbered from 0, if there is a person column.
    """

    info: DatasetInfo
    train: Rows
    test: Rows
    public: Rows | None = None
    source_rows: Indices | None = None
    persons: Indices | None = None

    def to_bytes(self) -> bytes:
        """The arrays as safetensors. `info` is stored beside them."""
        tensors = named_arrays(self.train, self.test, self.public)
        beside = {"source_rows": self.source_rows, "persons": self.persons}
        return safetensors.numpy.save(tensors | {name: array for name, array in beside.items() if array is not None})

    @classmethod
    def load(cls, path: Path, info: DatasetInfo) -> Self:
        """The file is mapped, so a job reads only the rows that it uses. Windows could not delete it meanwhile."""
        with safetensors.safe_open(path, framework="pt" if os.name == "posix" else "numpy") as file:
            tensors = {name: np.asarray(file.get_tensor(name)) for name in file.keys()}  # noqa: SIM118
        return cls(
            info,
            Rows(tensors["x_train"], tensors["y_train"]),
            Rows(tensors["x_test"], tensors["y_test"]),
            Rows(tensors["x_public"], tensors["y_public"]) if info.public_rows else None,
            tensors.get("source_rows"),
            tensors.get("persons"),
        )


# Loads the data set of this name.
Sources = Callable[[str], Dataset]


def named_arrays(train: Rows, test: Rows, public: Rows | None) -> dict[str, Array]:
    """The arrays under the names `x_train`, `y_train` and so on, each contiguous in memory."""
    parts = {"train": train, "test": test, "public": public}
    return {
        f"{axis}_{part}": np.ascontiguousarray(array)
        for part, rows in parts.items()
        if rows is not None
        for axis, array in (("x", rows.x), ("y", rows.y))
    }


def content_hash(arrays: dict[str, Array]) -> str:
    """SHA-256 of the arrays' names, types, shapes and values, however they were saved."""
    digest = hashlib.sha256()
    for name, array in sorted(arrays.items()):
        digest.update(json.dumps([name, array.dtype.name, array.shape]).encode())
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()
