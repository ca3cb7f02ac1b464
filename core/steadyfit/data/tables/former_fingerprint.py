"""The hashes under which earlier versions kept a table's ledger. They find those ledgers again: never change them.

They ignore signs and powers of ten, and which cells share a row, so unrelated tables can have the same ones.
"""

import hashlib

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from steadyfit.base.arrays import Indices
from steadyfit.data.tables.cells import DATE, NO_NUMBER, Cells
from steadyfit.data.tables.table import Table

# A value without its signs, marks, exponent, and zeros at either end is the same in every spelling.
_FORM = r"[eE][+-]?[0-9]+$|[[:punct:] ’–]"
_FRACTION = r"^[+-]?[0-9]*[.,][0-9]+([eE][+-]?[0-9]{1,3})?$"


def former_fingerprints(table: Table) -> tuple[str, str]:
    """Return two hashes: one that no order of rows or columns changes, and one that tells orders of rows apart.

    Neither counts the header, nor a column that has one value, only numbers the rows, or holds dates, which every
    spreadsheet spells anew.
    """
    columns = [digests for digests in map(_digests, table.columns) if digests]
    unordered, ordered = (b"".join(sorted(column[which] for column in columns)) for which in (0, 1))
    return hashlib.sha256(b"table" + unordered).hexdigest(), hashlib.sha256(ordered).hexdigest()


def _digests(cells: Cells) -> tuple[bytes, bytes] | None:
    """Return a column's hashes without and with the order of its rows, or None if the column does not count."""
    absent = cells.among(NO_NUMBER)
    if (len(cells.values) == len(cells.codes) and is_a_count(cells)) or cells.is_mostly(cells.matching(DATE), ~absent):
        return None
    present = pc.if_else(pa.array(absent), pa.scalar("", pa.large_string()), _rounded(cells))
    bare = pc.utf8_trim(pc.replace_substring_regex(pc.utf8_lower(present), _FORM, ""), "0")
    ranks: Indices = pc.rank(bare, tiebreaker="dense").to_numpy().astype("<i8")[cells.codes]
    distinct = pc.unique(bare).sort()
    if len(distinct) < 2:
        return None
    text = hashlib.sha256("\n".join(distinct.to_pylist()).encode()).digest()
    counts = np.bincount(ranks).astype("<i8")
    return hashlib.sha256(text + counts.tobytes()).digest(), hashlib.sha256(text + ranks.tobytes()).digest()


def _rounded(cells: Cells) -> pa.Array:
    """Round long numbers to the 15 digits that a spreadsheet keeps. NumPy writes 7.4 as 7.400000000000000355e+00."""
    is_long = pa.array(cells.matching(_FRACTION) & cells.matching(r"([0-9][.,]?){16}"))
    numbers = pc.replace_substring(cells.values.filter(is_long), ",", ".").cast(pa.float64()).to_numpy()
    return pc.replace_with_mask(cells.values, is_long, pa.array(map("{:.14e}".format, numbers), pa.large_string()))


def is_a_count(cells: Cells) -> bool:
    """Tell whether the distinct values are consecutive whole numbers, in any order."""
    if not cells.matching(r"^[0-9]{1,18}$").all():
        return False
    numbers = cells.values.cast(pa.int64()).to_numpy()
    return bool(np.ptp(numbers) == len(numbers) - 1)
