"""Hash what a table holds, however it was saved or is read. Ledgers are kept under this hash: never change it."""

import hashlib
from collections.abc import Sequence

import numpy as np

from steadyfit.base.arrays import Array, Indices
from steadyfit.base.chunks import chunked
from steadyfit.base.hashing import content_hash
from steadyfit.data.files import Part
from steadyfit.data.tables.cell_hashes import CellHashes, ColumnValues, mix
from steadyfit.data.tables.cells import DATE, MISSING, NO_NUMBER
from steadyfit.data.tables.former_fingerprint import former_fingerprints, is_a_count
from steadyfit.data.tables.significant_digits import rounded
from steadyfit.data.tables.table import Table
from steadyfit.spec.dataset_info import Lineage
from steadyfit.spec.tables import Mark

_BLOCK_CELLS = 2**14


def identify(
    table: Table, public: Table | None, kept: Indices, person_arrays: dict[str, Array]
) -> tuple[Lineage, dict[Part, CellHashes]]:
    """Return the lineage of a data set whose training rows are `kept` of `table`, and the hashes of its files' cells.

    Neither counts a column that has one value, only numbers the rows, or holds dates, which every spreadsheet spells
    anew. The lineage does not count the header.
    """

    def lineage(own: tuple[str, str], of_public: tuple[str, str] | None, former: Lineage | None = None) -> Lineage:
        arrangement = content_hash({"order": np.array(own[1]), "rows": kept, **person_arrays})
        return Lineage(
            content=own[0], arrangement=arrangement, public_content=of_public and of_public[0], former=former
        )

    tables: dict[Part, Table] = {"file": table, "public_file": public} if public else {"file": table}
    prints, hashes = {}, {}
    for part, each in tables.items():
        columns = _columns(each)
        prints[part] = _fingerprints(columns, len(each))
        # A column with no name among named ones is a data frame's index, which is often numbered anew.
        hashes[part] = CellHashes.of(column for column in columns if column.name or not each.header)
    former = lineage(former_fingerprints(table), former_fingerprints(public) if public else None)
    return lineage(prints["file"], prints.get("public_file"), former), hashes


def _fingerprints(columns: Sequence[ColumnValues], rows: int) -> tuple[str, str]:
    """Return two hashes: one that no order of rows or columns changes, and one that tells orders of rows apart.

    A row's hash sums its cells', each mixed with its column's; a column's sums its cells', each mixed with its row's.
    Taking turns tells apart even columns that hold the same values equally often, as in colour refinement of a graph.
    """
    hashed = [(column.hashes(column.numbers), column.codes) for column in columns]
    varying = [(values, codes) for values, codes in hashed if np.count_nonzero(values != values[0])]
    of_rows, at_once = np.zeros(rows, np.uint64), max(_BLOCK_CELLS // rows, 1)
    for _ in range(2):
        sums = np.zeros(rows, np.uint64)
        for some in chunked(varying, at_once):
            cells = np.array([values.take(codes) for values, codes in some])
            sums += mix(cells ^ mix(cells ^ of_rows).sum(axis=1, keepdims=True)).sum(axis=0)
        of_rows = mix(sums)
    unordered, ordered = (each.astype("<u8").tobytes() for each in (np.sort(of_rows), of_rows))
    return hashlib.sha256(b"rows" + unordered).hexdigest(), hashlib.sha256(ordered).hexdigest()


def _columns(table: Table) -> list[ColumnValues]:
    """Return the values of the columns that hold neither dates nor consecutive numbers."""
    columns = []
    for at, cells in enumerate(table.columns):
        absent = cells.among_words(NO_NUMBER)
        if (len(cells.values) == len(table) and is_a_count(cells)) or cells.is_mostly(cells.shaped(DATE), ~absent):
            continue
        if not cells.is_mostly(cells.numeric, ~absent):
            absent = cells.among_words(MISSING)
        mark = _decimal_mark(table, at)
        is_number, numbers = cells.numbers[mark], cells.floats(mark)
        if np.count_nonzero(is_long := is_number & cells.shaped(".{16}")):
            numbers = numbers.copy()
            numbers[is_long] = rounded(numbers[is_long])
        texts = dict.fromkeys(absent.nonzero()[0].tolist(), "")
        if others := (~(is_number | absent)).nonzero()[0].tolist():
            written = cells.values.take(others) if len(others) < len(numbers) else cells.values
            texts |= zip(others, written.to_pylist(), strict=True)
        columns.append(ColumnValues(table.header[at] if table.header else "", numbers, texts, cells.codes))
    return columns


def _decimal_mark(table: Table, column: int) -> Mark:
    """Return the mark under which more of a column's values are numbers; failing that, the table's."""
    points, commas = (np.count_nonzero(table.columns[column].numbers[mark]) for mark in (".", ","))
    if points != commas:
        return "." if points > commas else ","
    return next(iter(table.marks)) if len(table.marks) == 1 else table.usual_mark or "."
