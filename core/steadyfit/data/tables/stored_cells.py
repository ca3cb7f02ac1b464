"""Read the hashes of a stored table's cells. Those of a table that has none are recovered from its encoded arrays."""

from collections.abc import Iterator
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np
import safetensors

from steadyfit.base.arrays import Array, Floats
from steadyfit.data.files import Part
from steadyfit.data.tables.cell_hashes import CellHashes, ColumnValues
from steadyfit.spec.columns import Column
from steadyfit.spec.dataset_info import DatasetInfo


def read_cell_hashes(path: Path, info: DatasetInfo, part: Part) -> CellHashes:
    """Return the hashes of the `file` or the `public_file` of a table that `Dataset.to_bytes` wrote."""
    with safetensors.safe_open(path, framework="numpy") as file:
        stored = set(file.keys())
        if f"hashes.{part}.cells" in stored:
            return CellHashes(*(file.get_tensor(f"hashes.{part}.{field.name}") for field in fields(CellHashes)))
        # Without `source_rows`, the test rows came from a file of their own.
        splits = ["public"] if part == "public_file" else ["train", "test"] if "source_rows" in stored else ["train"]
        return CellHashes.of(_decode(file, splits, info))


def _decode(file: Any, splits: list[str], info: DatasetInfo) -> Iterator[ColumnValues]:
    """Yield the values of the columns whose encoding lost nothing."""
    start = 0
    for column in info.columns or ():
        start += column.width
        name = column.name if info.header else ""
        if column.kind in ("ignored", "person") or _has_lost_values(column):
            continue
        if column.kind == "label":
            y = np.concatenate([file.get_tensor(f"y_{split}") for split in splits])
            yield _categories(name, column, y) if column.categories else _numbers(name, y)
            continue
        block = np.concatenate([file.get_slice(f"x_{split}")[:, start - column.width : start] for split in splits])
        if column.kind == "category":
            yield _categories(name, column, np.where(block.any(axis=1), block.argmax(axis=1), column.width))
        else:
            values = _unscale(block[:, 0], column.mean or 0.0, column.std or 1.0)
            yield _numbers(name, np.where(block[:, 1] > 0, np.nan, values) if column.flags_missing else values)


def _has_lost_values(column: Column) -> bool:
    """Tell whether different cells were encoded alike: as missing, or as the mean."""
    is_filled_in = column.kind == "number" and not column.flags_missing
    return bool(column.unknown_rows or (column.missing_rows and (column.missing or is_filled_in)))


def _unscale(x: Array, mean: float, std: float) -> Floats:
    """Return the numbers with the fewest decimals that are encoded as the float32 values x = (number - mean) / std."""
    distinct, codes = np.unique(x, return_inverse=True)
    rough = distinct.astype(np.float64) * std + mean
    numbers, coarsest = rough.copy(), -int(np.ceil(np.log10(max(np.abs(rough).max(), 1e-30))))
    for decimals in reversed(range(coarsest, coarsest + 12)):
        shorter = np.round(rough, decimals)
        numbers = np.where(((shorter - mean) / std).astype(np.float32) == distinct, shorter, numbers)
    return numbers[codes]


def _numbers(name: str, values: Floats) -> ColumnValues:
    distinct, codes = np.unique(values, return_inverse=True)
    return ColumnValues(name, distinct, dict.fromkeys(np.flatnonzero(np.isnan(distinct)).tolist(), ""), codes)


def _categories(name: str, column: Column, codes: Array) -> ColumnValues:
    """Return a column of categories, of which the code after the last is a missing value."""
    spellings = [*(column.categories or ()), ""]
    numbers = np.array([_as_number(text) for text in spellings])
    return ColumnValues(name, numbers, {at: text for at, text in enumerate(spellings) if np.isnan(numbers[at])}, codes)


def _as_number(text: str) -> float:
    """Return the number that a category spells, or NaN."""
    try:
        return float(text.replace(",", ".")) if set(text) <= set("0123456789+-.,eE") else np.nan
    except ValueError:
        return np.nan
