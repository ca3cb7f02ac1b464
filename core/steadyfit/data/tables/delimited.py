"""Read CSV and TSV files, with whichever encoding and separator they were saved."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice

from steadyfit.base.errors import DataError
from steadyfit.base.text import CODE_PAGES, UNICODE, NotTextError, line_of, non_ascii_cells, open_text
from steadyfit.data.tables.cells import is_number, quoted, tidy
from steadyfit.data.tables.header import HeaderHints
from steadyfit.data.tables.layout import NumberedRow, table_from_rows
from steadyfit.data.tables.table import Table

_SEPARATORS = "\t;|,"
_NO_TEXT = (
    "This is not a CSV, TSV, Parquet, xlsx or .npz file, nor a zip or tar of images; or its text has an unusual "
    "encoding. Save it as CSV in UTF-8."
)
_SAMPLE_CHARACTERS = 2**20


def read_delimited(content: bytes, hints: HeaderHints, max_bytes: float) -> Table:
    """Read the table in a text file, with the separator that it names or that fits it best. Raises `DataError`."""
    try:
        lines = open_text(content, (*CODE_PAGES, *UNICODE))
        notes = [] if lines.encoding in UNICODE else _notes_on_code_page(content, lines.encoding)
    except NotTextError:
        raise DataError(_NO_TEXT) from None
    except UnicodeDecodeError as error:
        raise DataError(
            f"Row {line_of(error)} is not in the encoding that the others seem to have, or was cut off. Save the "
            "whole file as CSV in UTF-8."
        ) from None
    sample = lines.readlines(_SAMPLE_CHARACTERS)[:300]
    lines.seek(0)
    hint = re.fullmatch(r'\ufeff?"?sep=([^\w"])"?\s*', sample[0]) if sample else None  # as Excel reads it
    separator = hint[1] if hint else max(_SEPARATORS, key=lambda each: _separator_score(sample, each))
    rows = islice(_rows(lines, separator), bool(hint), None)
    return table_from_rows(rows, hints, max_bytes, "." if separator == "," else None, notes)


def _notes_on_code_page(content: bytes, encoding: str) -> list[str]:
    """Return a note with the first cells that depend on the guessed code page, for the user to check.

    Raises `UnicodeDecodeError` if many of them are sound UTF-8: such a file mixes encodings, and none reads it whole.
    """
    cells = non_ascii_cells(content)
    if 3 * sum(cell == cell.decode(errors="ignore").encode() for cell in cells) > len(cells):
        content.decode()
    words = quoted(b" ".join(dict.fromkeys(cells)).decode(encoding, errors="replace"))
    return [f"The text is not UTF-8. It was read as {encoding}, as in {words}. If that is garbled, save it as UTF-8."]


def _separator_score(lines: list[str], separator: str) -> float:
    """Score a separator by how evenly it cuts the lines, and how seldom it leaves what looks like another one."""
    try:
        rows = [row for row in csv.reader(lines, delimiter=separator, skipinitialspace=True) if any(map(tidy, row))]
    except csv.Error:
        return 0
    widths = Counter(len(row) for row in rows if len(row) > 1)
    if not widths:
        return 0
    cells = [tidy(cell) for row in rows for cell in row[:100]]
    whole = sum(not set(cell) & set(_SEPARATORS) or is_number(cell) for cell in cells)
    return max(widths.values()) / len(rows) * (whole + 1) / len(cells)


def _rows(lines: Iterable[str], separator: str) -> Iterator[NumberedRow]:
    """Yield each row with the number of the line on which it starts."""
    taken: list[str] = []

    def recorded() -> Iterator[str]:
        for line in lines:
            taken.append(line)
            yield line

    number = 1
    try:
        for row in csv.reader(recorded(), delimiter=separator, skipinitialspace=True):
            if len(taken) > 1:  # a line break in quotes, or a stray quote that has swallowed rows
                list(csv.reader(taken, delimiter=separator, skipinitialspace=True, strict=True))
            yield number, row
            number += len(taken)
            taken.clear()
    except csv.Error:
        raise DataError(
            f"Row {number} opens a quote that is not closed, or has a cell of over {csv.field_size_limit():,} "
            'characters. Close the quote, and write a quote within a value as "".'
        ) from None
