"""Make a table of the rows of a text file or a sheet: without its title, and with every row equally wide."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice

import numpy as np
import pyarrow as pa

from steadyfit.base.errors import DataError
from steadyfit.data.files import check_unpacked
from steadyfit.data.tables.cells import Cells, match_key, quoted, tidy
from steadyfit.data.tables.forced_header import refuse_data_as_header
from steadyfit.data.tables.header import HeaderHints, Row, as_names, find_start
from steadyfit.data.tables.lines import cells_of
from steadyfit.data.tables.table import Table, check_header, check_width
from steadyfit.spec.tables import Mark

NumberedRow = tuple[int, Row]
_HEAD_ROWS = 500
_HEAD_CELLS = 2**17
_BATCH_ROWS = 512
_UNIT = re.compile(r"\((?![$€£]?\d).*\)|\[.*\]|-")
_SUMMARIES = {"total", "totals", "grand total", "sum", "mean", "average", "summe", "gesamt", "totale", "totaal"}


def table_from_rows(
    rows: Iterable[NumberedRow],
    hints: HeaderHints,
    max_bytes: float,
    mark: Mark | None,
    notes: Sequence[str],
    *,
    are_row_names: Callable[[list[str]], bool] = lambda _: False,
) -> Table:
    """Find the header and the data among numbered rows, and return them as a table. Raises `DataError`.

    `mark` is the decimal mark that the format suggests, and `notes` are those that its reader has made so far.
    Rows with one cell more than the header start with their names, if these count the rows or `are_row_names`.
    """
    blank: list[tuple[int, int]] = []
    filled = _filled(rows, blank)
    head = [*_head(filled)]
    if not head:
        raise DataError("The file is empty. Save the table again.")
    start, has_header = find_start([row for _, row in head], [number for number, _ in head], hints)
    body, names = head[start + has_header :], as_names(head[start][1]) if has_header else None
    if not body:
        raise DataError(f"No rows follow the header, row {head[start][0]}. Save the table with its rows.")
    if hints.header and names and not {*names} <= {"", *hints.names}:  # a further file may repeat the first one's names
        refuse_data_as_header(head[start][0], names, [row for _, row in body])
    check_header(names or ())
    usual = Counter(len(row) for _, row in body).most_common(1)[0][0]
    if names and len(names) == usual - 1 and _start_with_row_names([row for _, row in body], are_row_names):
        names = ["", *names]
        notes = [*notes, "The header has one cell fewer than the rows, so each row's first was taken for its name."]
    width = len(names) if names else usual
    check_width(width, max_bytes)

    numbers: list[int] = []
    parts: list[list[pa.Array]] = [[] for _ in range(width)]
    size, rest = 0, chain(body, filled)
    while batch := list(islice(rest, _BATCH_ROWS)):
        numbers += (number for number, _ in batch)
        even = [
            row if len(row) == usual == width else _fit_to_width(number, row, usual, names) for number, row in batch
        ]
        by_row = cells_of(even)
        check_unpacked(size := size + by_row.nbytes, max_bytes, "The table's cells")
        by_column = by_row.take(np.arange(len(by_row)).reshape(len(even), width).T.ravel())
        for at, column in enumerate(parts):
            column.append(by_column.slice(at * len(even), len(even)))
    if start:
        notes = [*notes, f"The table starts in row {head[start][0]}. What is above it was skipped."]
    columns = Cells.of_columns(parts.pop(0) for _ in range(width))
    top = head[start][0] if start or has_header else 0
    table = Table(
        columns,
        names,
        np.array(numbers),
        mark,
        tuple(notes),
        blank_rows=tuple(each for each in blank if each[0] > top),
        has_cells_above=any(len(row) > 1 for _, row in head[:start]),
    )
    _refuse_totals_and_repeated_header(table)
    return table


def refuse_units_row(table: Table) -> None:
    """Raise `DataError` if the first of several rows has only cells such as (kg) or -, which no other row has."""
    if not table.header or len(table) < 2:
        return
    filled = []
    for column in range(len(table.columns)):
        cells = table.columns[column]
        if text := cells.text(0):
            if not _UNIT.fullmatch(text) or _UNIT.fullmatch(cells.text(1)) or cells.counts()[cells.codes[0]] > 1:
                return
            if text != "-" or len(table.columns) > 1:
                filled.append(column)
    for column in filled:
        cells = table.columns[column]
        table.refuse(column, cells.among([cells.text(0)]), "seems to start a row of units. Delete that row.")


def _start_with_row_names(rows: Sequence[Row], are_row_names: Callable[[list[str]], bool]) -> bool:
    """Tell whether each row starts with a name of its own, and the cell that it has more is no remark at its end."""
    first = [row[0] for row in rows]
    if 2 * sum(bool(row[-1]) for row in rows) <= len(rows) or len(set(first) - {""}) < len(rows):
        return False
    counts = ([*map(str, range(start, start + len(rows)))] for start in (0, 1))
    return (len(rows) > 2 and first in counts) or are_row_names(first)


def _filled(rows: Iterable[NumberedRow], blank: list[tuple[int, int]]) -> Iterator[NumberedRow]:
    """Yield the rows that hold a value, and add each other row's number and width to `blank`."""
    for number, row in rows:
        if any(map(tidy, row)):
            yield number, row
        else:
            blank.append((number, len(row)))


def _head(rows: Iterator[NumberedRow]) -> Iterator[NumberedRow]:
    """Yield the first rows, tidied, among which the header is looked for."""
    cells = 0
    for count, (number, row) in enumerate(islice(rows, _HEAD_ROWS)):
        check_width(len(row))
        yield number, [*map(tidy, row)]
        if (cells := cells + len(row)) > _HEAD_CELLS and count > 20:
            return


def _fit_to_width(number: int, row: Row, usual: int, names: Row | None) -> Row:
    """Pad or cut a row to the table's width, or refuse it.

    Only a separator at the end of every row, or of the header, is accepted. Any other may have shifted the cells.
    """
    width = len(names) if names else usual
    if len(row) in (usual, width) and not any(map(tidy, row[width:])) and not any((names or ())[len(row) :]):
        return [*row[:width], *[""] * (width - len(row))]
    if len(row) > width:
        remedy = "Put quotes around values that hold the separator, and give each column a name, also one of row names"
    else:
        remedy = "Give it a cell for each column, or delete it if it is a remark or was cut off"
    others = "the header has" if names else "the others have"
    raise DataError(
        f"Row {number}, which starts with {quoted(tidy(row[0]))}, has {len(row)} cell(s) where {others} {width}. "
        f"{remedy}."
    )


def _refuse_totals_and_repeated_header(table: Table) -> None:
    """Refuse the rows that are as wide as the data but hold none: a last row of totals, or the header again."""
    last = len(table) - 1
    column = next(column for column, cells in enumerate(table.columns) if cells.text(last))
    cells = table.columns[column]
    if last and match_key(cells.text(last)).rstrip(":") in _SUMMARIES and cells.counts()[cells.codes[last]] == 1:
        table.refuse(column, cells.among([cells.text(last)]), "seems to start a row of totals. Delete that row.")
    if table.header:
        repeats, fewest = np.ones(len(table), dtype=bool), len(table)
        for name, cells in zip(table.header, table.columns, strict=True):
            repeats &= (has_name := cells.among([name])[cells.codes])
            fewest = min(fewest, int(has_name.sum()))
            if not repeats.any():
                return
        if fewest == repeats.sum():  # otherwise each name is a value of other rows too, as 0 and 1 may be
            raise DataError(f"Row {table.row_numbers[repeats][0]} repeats the header. Delete it.")
