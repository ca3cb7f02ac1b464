"""A table's cells as hashes, by which the same row is recognised in another file. This module loads no pyarrow.

Stored tables and sketches hold these hashes: never change how one is computed.
"""

import re
import unicodedata
import zlib
from collections.abc import Iterable
from dataclasses import dataclass, fields
from typing import NamedTuple, Self

import numpy as np

from steadyfit.base.arrays import Array, Floats

MAX_COLUMNS = 200
_BINS = 64
# Few enough to survive float32, and the encoding of a table that was stored without its hashes.
_DIGITS = 5
# Short decimals often end in a 5, and the last bit of a float would then decide which way they are rounded.
_ROUND_UP_FROM = 0.46633
_INCREMENT, _LAST_SHIFT = np.uint64(0x9E3779B97F4A7C15), np.uint64(31)
_ROUNDS = ((np.uint64(30), np.uint64(0xBF58476D1CE4E5B9)), (np.uint64(27), np.uint64(0x94D049BB133111EB)))


class ColumnValues(NamedTuple):
    """A dictionary-encoded column: row i holds the value number `codes[i]`.

    A value is `numbers[code]`, or `texts[code]` where that is NaN. A missing value is the empty text.
    """

    name: str
    numbers: Floats
    texts: dict[int, str]
    codes: Array

    def hashes(self, numbers: Floats) -> Array:
        """Return a uint64 hash of each distinct value, with `numbers` in place of its own."""
        bits = (numbers + 0.0).view(np.uint64)  # adding 0 makes -0 plain 0
        if self.texts:
            bits[list(self.texts)] = [zlib.crc32(_fold(text).encode()) + 1 for text in self.texts.values()]
        return mix(bits)


@dataclass(frozen=True)
class CellHashes:
    """The hashes of a table's cells, without the columns that do not tell rows apart."""

    cells: Array
    """uint32 [columns, rows]."""
    names: Array
    """uint32 [columns]: the hash of each column's name, or 0 if it has none."""
    histograms: Array
    """float32 [columns, bins]: the shares of each column's rows by coarse value, which most subsets of rows keep."""

    @classmethod
    def of(cls, columns: Iterable[ColumnValues]) -> Self:
        """Hash the columns. Of more than `MAX_COLUMNS`, those are kept whose names have the smallest hashes."""
        named = [(_hash_name(column.name), at, column) for at, column in enumerate(columns)]
        kept = []
        for name, at, column in sorted(named, key=lambda each: each[:2]):
            hashes = (column.hashes(_rounded(column.numbers, _DIGITS)) >> np.uint64(32)).astype(np.uint32)
            if len(hashes) and np.ptp(cells := hashes[column.codes]) and not _numbers_the_rows(column):
                kept.append((at, name, cells, _histogram(column)))
            if len(kept) == MAX_COLUMNS:
                break
        kept.sort(key=lambda each: each[0])
        return cls(
            np.array([each[2] for each in kept], np.uint32).reshape(len(kept), -1 if kept else 0),
            np.array([each[1] for each in kept], np.uint32),
            np.array([each[3] for each in kept], np.float32).reshape(len(kept), _BINS),
        )

    def arrays(self, prefix: str) -> dict[str, Array]:
        """Return the arrays for a safetensors file, each under `prefix` and its field's name."""
        return {f"{prefix}{field.name}": getattr(self, field.name) for field in fields(self)}


def mix(values: Array) -> Array:
    """Return SplitMix64's hash of each uint64."""
    mixed: Array = values + _INCREMENT
    for shift, factor in _ROUNDS:
        mixed ^= mixed >> shift
        mixed *= factor
    mixed ^= mixed >> _LAST_SHIFT
    return mixed


def _fold(text: str) -> str:
    """Return a text without case or a final stop."""
    folded = unicodedata.normalize("NFKC", text).casefold()
    return folded.removesuffix(".") or folded


def _hash_name(name: str) -> int:
    return zlib.crc32(re.sub(r"[\W_]+", "", _fold(name)).encode())


def _rounded(numbers: Floats, digits: int) -> Floats:
    """Return a float64 that stands for each number's first significant digits, its sign and its power of ten."""
    size = np.where(np.isfinite(numbers) & (np.abs(numbers) > 1e-300), np.abs(numbers), 0.0)
    power = np.floor(np.log10(np.where(size > 0, size, 1.0)))
    leading = np.floor(size / 10 ** (power - digits + 1) + 1 - _ROUND_UP_FROM)
    is_carried = leading >= 10**digits
    leading, power = np.where(is_carried, 10 ** (digits - 1), leading), power + is_carried
    rounded: Floats = np.where(size > 0, np.copysign(leading * 1000 + power + 500, numbers), 0.0)
    return rounded


def _numbers_the_rows(column: ColumnValues) -> bool:
    """Tell whether each row has a whole number of its own, with few gaps between them. Unrelated tables share those."""
    if column.texts or len(column.numbers) != len(column.codes) or not np.isfinite(column.numbers).all():
        return False
    return bool((column.numbers % 1 == 0).all() and np.ptp(column.numbers) < 2 * len(column.codes))


def _histogram(column: ColumnValues) -> Floats:
    """Return the shares of the rows [bins], binned by a number's first digit or by a text's ends and length."""
    folded = ((code, _fold(text)) for code, text in column.texts.items())
    coarse = column._replace(texts={code: f"{text[:1]}{text[-1:]}{len(text)}" for code, text in folded})
    bins = (coarse.hashes(_rounded(column.numbers, 1)) % np.uint64(_BINS)).astype(np.int64)
    return np.bincount(bins[column.codes], minlength=_BINS) / len(column.codes)
