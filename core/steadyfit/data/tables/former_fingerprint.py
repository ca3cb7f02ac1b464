"""The hashes under which earlier versions kept a table's ledger. They find those ledgers again: never change them.

They ignore signs and powers of ten, and which cells share a row, so unrelated tables can have the same ones.
"""

import hashlib
from itertools import groupby

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from steadyfit.base.arrays import Array, Indices, Mask
from steadyfit.data.tables.cells import DATE, NO_NUMBER, Cells
from steadyfit.data.tables.significant_digits import rounded_digits
from steadyfit.data.tables.table import Table
from steadyfit.data.tables.value_pool import ValuePool, utf8_of

# A value without its signs, marks, exponent, and zeros at either end is the same in every spelling.
_FORM = r"[eE][+-]?[0-9]+$|[[:punct:] ’–]"
_FRACTION = r"^[+-]?[0-9]*[.,][0-9]+([eE][+-]?[0-9]{1,3})?$"
_LONG = r"([0-9][.,]?){16}"
_LINE = np.dtype([("text", ">u8"), ("end", "u1")])
_FIRST_BYTES = np.array([2**64 - 2 ** (64 - 8 * count) for count in range(9)], np.uint64)


def former_fingerprints(table: Table) -> tuple[str, str]:
    """Return two hashes: one that no order of rows or columns changes, and one that tells orders of rows apart.

    Neither counts the header, nor a column that has one value, only numbers the rows, or holds dates, which every
    spreadsheet spells anew.
    """
    columns: list[tuple[bytes, bytes]] = []
    for pool, neighbours in groupby(table.columns, lambda cells: cells.pool):
        if counting := [*filter(_counts, neighbours)]:
            bare = _BareValues(pool)
            columns += filter(None, (_digests(cells, bare) for cells in counting))
    unordered, ordered = (b"".join(sorted(column[which] for column in columns)) for which in (0, 1))
    return hashlib.sha256(b"table" + unordered).hexdigest(), hashlib.sha256(ordered).hexdigest()


def _counts(cells: Cells) -> bool:
    """Tell whether a column neither numbers the rows nor holds dates."""
    numbers_the_rows = len(cells.values) == len(cells.codes) and is_a_count(cells)
    return not (numbers_the_rows or cells.is_mostly(cells.shaped(DATE), ~cells.among_words(NO_NUMBER)))


def _digests(cells: Cells, bare: "_BareValues") -> tuple[bytes, bytes] | None:
    """Return a column's hashes without and with the order of its rows, or None if it has only one value."""
    places, lines = bare.ranked(cells.span)
    if b"\n" not in lines:
        return None
    text, ranks = hashlib.sha256(lines).digest(), places.astype("<i8", copy=False).take(cells.codes)
    counts = np.bincount(ranks).astype("<i8", copy=False)
    return hashlib.sha256(text + counts.tobytes()).digest(), hashlib.sha256(text + ranks.tobytes()).digest()


class _BareValues:
    """A pool's values as they are in every spelling."""

    def __init__(self, pool: ValuePool) -> None:
        self._texts = pc.replace_substring(pc.ascii_trim(pool.values, "-.0"), ".", "")  # enough for most numbers
        if (is_long := pool.shaped(_FRACTION) & pool.shaped(_LONG)).any():
            numbers = pc.replace_substring(pool.values.filter(is_long), ",", ".").cast(pa.float64()).to_numpy()
            digits = pc.ascii_trim(rounded_digits(numbers), "0")
            self._texts = pc.replace_with_mask(self._texts, pa.array(is_long), digits)
        if (others := ~pool.shaped(r"^-?[0-9]+(\.[0-9]+)?$") & ~is_long).any():
            present = pc.if_else(pa.array(pool.among(NO_NUMBER)), pa.scalar("", pa.large_string()), pool.values)
            bare = pc.utf8_trim(pc.replace_substring_regex(pc.utf8_lower(present.filter(others)), _FORM, ""), "0")
            self._texts = pc.replace_with_mask(self._texts, pa.array(others), bare)
        self._keys, self._are_cut = _as_integers(self._texts)

    def ranked(self, span: slice) -> tuple[Indices, bytes]:
        """Return the dense rank of each value in `span`, from 1; and the distinct ones in that order, as lines."""
        if np.count_nonzero(self._are_cut[span]):
            places = pc.rank(texts := self._texts[span], tiebreaker="dense").to_numpy().astype(np.int64)
            ascending = np.empty(places.max(), np.int64)
            ascending[places - 1] = np.arange(len(places))
            return places, "\n".join(texts.take(ascending).to_pylist()).encode()
        order = self._keys[span].argsort()  # integers sort ten times as fast as texts
        keys, is_new, places = self._keys[span].take(order), np.ones(len(order), bool), np.empty(len(order), np.int64)
        np.not_equal(keys[1:], keys[:-1], out=is_new[1:])
        places[order] = is_new.cumsum()
        lines = np.empty(np.count_nonzero(is_new), _LINE)
        lines["text"], lines["end"] = keys.compress(is_new), ord("\n")
        return places, lines.tobytes().translate(None, b"\0")[:-1]


def _as_integers(texts: pa.Array) -> tuple[Array, Mask]:
    """Return each text's first eight bytes as a uint64 that sorts as they do, and a mask of the longer texts."""
    starts, data = utf8_of(texts)
    padded, lengths = np.concatenate([data, np.zeros(8, np.uint8)]), np.diff(starts)
    from_each_byte = np.ndarray(len(data) + 1, ">u8", padded, strides=(1,))
    return from_each_byte[starts[:-1]] & _FIRST_BYTES.take(lengths, mode="clip"), lengths > 8


def is_a_count(cells: Cells) -> bool:
    """Tell whether the distinct values are consecutive whole numbers, in any order."""
    if not cells.shaped(r"^[0-9]{1,18}$").all():
        return False
    numbers = cells.values.cast(pa.int64()).to_numpy()
    return bool(np.ptp(numbers) == len(numbers) - 1)
