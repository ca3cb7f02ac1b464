"""A labelled data set in memory, and the facts about it that a spec is checked against."""

import json
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import numpy as np
import safetensors.numpy

from steadyfit.base.arrays import Array, Indices
from steadyfit.data.files import Part
from steadyfit.data.raw import RawColumns
from steadyfit.data.tables.cell_hashes import CellHashes
from steadyfit.spec.dataset_info import DatasetInfo, Pixels

_SPARE_BYTES = 2**24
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
    raw: RawColumns | None = None
    """A table's own values, of which `x` is an encoding that was fitted without noise."""

    def __len__(self) -> int:
        return len(self.y)

    def take(self, indices: Indices) -> "Examples":
        """Return the examples at these row numbers."""
        return Examples(self.x[indices], self.y[indices], self.raw and self.raw.take(indices))

    def joined(self, more: "Examples") -> "Examples":
        """Return these examples and then more, whose lists of spellings must start with those of these."""
        raw = (
            self.raw and more.raw and RawColumns(np.concatenate([self.raw.values, more.raw.values]), more.raw.spellings)
        )
        return Examples(np.concatenate([self.x, more.x]), np.concatenate([self.y, more.y]), raw)


@dataclass(frozen=True)
class Dataset:
    """A data set's training, test and public examples, with its description.

    `source_rows` gives each training row's place in the original file, if steadyfit made the test split. `persons`
    gives each training row's person, numbered from 0, if there is a person column; and `test_persons` likewise each
    test row's, if steadyfit split such a table.
    """

    info: DatasetInfo
    train: Examples
    test: Examples
    public: Examples | None = None
    source_rows: Indices | None = None
    persons: Indices | None = None
    test_persons: Indices | None = None
    cell_hashes: dict[Part, CellHashes] = field(default_factory=dict, kw_only=True)
    """Of a table that has just been read: what its files' rows are recognised by. `load` leaves them in the file."""

    def whole_file(self) -> "Dataset":
        """Return the data set with all rows of the private file as its training rows, the held-out ones too."""
        if self.source_rows is None:
            return self
        train, test, persons = self.train, self.test, self.persons
        rows = train.joined(test)
        if persons is not None:
            assert self.test_persons is not None
            persons = np.concatenate([persons, self.test_persons + persons.max() + 1])
        sizes = {"train_rows": len(rows), "persons": None if persons is None else int(persons.max()) + 1}
        return Dataset(self.info.model_copy(update=sizes), rows, test, self.public, persons=persons)

    def to_bytes(self) -> bytes:
        """Return the arrays as a safetensors file. `info` is not in it, and must be stored beside it.

        Raises `MemoryError`.
        """
        tensors = named_arrays(self.train, self.test, self.public)
        for part, hashes in self.cell_hashes.items():
            tensors |= hashes.arrays(f"hashes.{part}.")
        optional: dict[str, Array | None] = {
            "source_rows": self.source_rows,
            "persons": self.persons,
            "test_persons": self.test_persons,
        }
        parts = {"train": self.train, "test": self.test, "public": self.public}
        optional |= {f"raw_{part}": rows.raw.values for part, rows in parts.items() if rows and rows.raw}
        if self.train.raw:
            optional["spellings"] = np.frombuffer(json.dumps(self.train.raw.spellings).encode(), dtype=np.uint8)
        tensors |= {name: array for name, array in optional.items() if array is not None}
        # safetensors makes two copies, and panics or hangs if they do not fit. NumPy raises, and touches no page.
        np.empty(2 * sum(array.nbytes for array in tensors.values()) + _SPARE_BYTES, np.uint8)
        return safetensors.numpy.save(tensors)

    @classmethod
    def load(cls, path: Path, info: DatasetInfo) -> Self:
        """Open a file that `to_bytes` wrote.

        It is memory-mapped, so a job reads only the rows that it uses; but not on Windows, which could not delete it
        meanwhile.
        """
        with safetensors.safe_open(path, framework="pt" if os.name == "posix" else "numpy") as file:
            tensors = {name: np.asarray(file.get_tensor(name)) for name in file.keys()}  # noqa: SIM118
        spellings = tuple(map(tuple, json.loads(tensors["spellings"].tobytes()))) if "spellings" in tensors else None

        def examples(part: str) -> Examples:
            raw = RawColumns(tensors[f"raw_{part}"], spellings) if spellings else None
            return Examples(tensors[f"x_{part}"], tensors[f"y_{part}"], raw)

        optional = (tensors.get(name) for name in ("source_rows", "persons", "test_persons"))
        return cls(
            info, examples("train"), examples("test"), examples("public") if info.public_rows else None, *optional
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
