"""Read CSV and TSV files, with whichever encoding and separator they were saved."""

import csv
import dataclasses
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice, pairwise

from steadyfit.base.errors import DataError
from steadyfit.base.text import CODE_PAGES, UNICODE, NotTextError, line_of, non_ascii_cells, open_text
from steadyfit.data.tables.cells import DATE, is_number, quoted, tidy
from steadyfit.data.tables.header import HeaderHints
from steadyfit.data.tables.layout import NumberedRow, table_from_rows
from steadyfit.data.tables.lines import Line
from steadyfit.data.tables.table import Table
from steadyfit.data.tables.units import is_amount
from steadyfit.spec.tables import Mark

_SEPARATORS = "\t;|,"
_NO_TEXT = (
    "This is not a CSV, TSV, Parquet, xlsx or .npz file, nor a zip or tar of images; or its text has an unusual "
    "encoding. Save it as CSV in UTF-8."
)
_SAMPLE_CHARACTERS = 2**20
# Fewer lines of one cell may have as many separators as a row by chance, as those of an address do.
_SWALLOWED_ROWS = 5
# Fewer measurements may rise from row to row by chance.
_RISING_ROWS = 10
# With fewer, cutting a line into cells costs less than putting it off does.
_MANY_COLUMNS = 200
_WORD = r'(?:"(?:\\"|[^"]|"")*+"|[^\s",;|]+(?:,[0-9]+)?)'
_WORDS = re.compile(rf" *{_WORD}(?: +{_WORD})+\s*")


def read_delimited(content: bytes, hints: HeaderHints, max_bytes: float) -> Table:
    """Read the table in a text file, with the separator that it names or that fits it best. Raises `DataError`."""
    try:
        lines = open_text(content, (*CODE_PAGES, *UNICODE))
        code_page = None if lines.encoding in UNICODE else lines.encoding
        notes = _notes_on_code_page(content, code_page) if code_page else []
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
    separator = hint[1] if hint else _find_separator(sample, hints)
    # R's write.table puts a backslash before a quote in a value.
    text = (line.replace('\\"', '""') for line in lines) if separator == " " else lines
    is_wide = bool(sample) and sample[-1].count(separator) >= _MANY_COLUMNS
    are_plain = is_wide and separator != " " and b'"' not in content
    rows = islice((_unquoted_rows if are_plain else _rows)(text, separator), bool(hint), None)
    starts_quoted = all(line.startswith('"') for line in sample[-2:] if line.strip())
    are_row_names = partial(_are_row_names, are_quoted=starts_quoted, separator=separator)
    mark: Mark | None = "." if separator == "," else None
    table = table_from_rows(rows, hints, max_bytes, mark, notes, are_row_names=are_row_names)
    return dataclasses.replace(table, code_page=code_page)


def _are_row_names(first: list[str], *, are_quoted: bool, separator: str) -> bool:
    """Tell whether the distinct first cells of rows that have one cell more than the header are names, as R has them.

    If they may be measurements, it may as well be the last column that lacks a name.
    """
    if are_quoted:
        return True
    if separator == ",":  # a comma in a value that lacks its quotes is the likelier cause
        return False
    if all(re.fullmatch("[0-9]{1,18}", text) for text in first):
        return len(first) >= _RISING_ROWS and all(one < other for one, other in pairwise(map(int, first)))
    return 2 * sum(is_amount(text) or bool(re.match(DATE, text)) for text in first) < len(first)


def _notes_on_code_page(content: bytes, encoding: str) -> list[str]:
    """Return a note with the first cells that depend on the guessed code page, for the user to check.

    Raises `UnicodeDecodeError` if many of them are sound UTF-8: such a file mixes encodings, and none reads it whole.
    """
    cells = non_ascii_cells(content)
    if 3 * sum(cell == cell.decode(errors="ignore").encode() for cell in cells) > len(cells):
        content.decode()
    words = quoted(b" ".join(dict.fromkeys(cells)).decode(encoding, errors="replace"))
    return [f"The text is not UTF-8. It was read as {encoding}, as in {words}. If that is garbled, save it as UTF-8."]


def _find_separator(lines: list[str], hints: HeaderHints) -> str:
    if _are_parted_by_spaces([line for line in lines if line.strip() and not line.startswith("#")], hints):
        return " "
    return max(_SEPARATORS, key=lambda each: _separator_score(lines, each))


def _are_parted_by_spaces(lines: list[str], hints: HeaderHints) -> bool:
    """Tell whether spaces part the cells, as R's write.table has it, and not the words of a single column."""
    rows = [re.findall(_WORD, line) for line in lines[1:] if _WORDS.fullmatch(line)]
    if not rows or Counter(map(len, rows)).most_common(1)[0][1] < 0.8 * (len(lines) - 1):
        return False
    if any('"' in line for line in lines):
        return True
    names = lines[0].split()
    if any(hints.found_in(re.split(f"[{_SEPARATORS}]", line.strip())) for line in lines[:20]):
        return False
    is_header = len(names) > 1 and not any(name[0].isdigit() for name in names)
    return bool(_WORDS.fullmatch(lines[0])) and (is_header or (len(names) > 2 and any(map(is_number, names))))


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
    whole = sum(not set(cell) & set(_SEPARATORS) or is_amount(cell) for cell in cells)
    with_tabs = sum(any("\t" in cell.strip() for cell in row) for row in rows)  # which values seldom hold
    return max(widths.values()) / len(rows) * (whole + 1) / len(cells) * (1 - 0.75 * with_tabs / len(rows))


def _unquoted_rows(lines: Iterable[str], separator: str) -> Iterator[NumberedRow]:
    """Yield what `_rows` does of lines without quotes, but for spaces before cells. It is quicker for wide ones."""
    for number, line in enumerate(lines, start=1):
        if separator in line and len(line) <= csv.field_size_limit():
            yield number, Line(line.rstrip("\r\n"), separator)
        else:
            yield from _rows([line], separator, number)


def _rows(lines: Iterable[str], separator: str, number: int = 1) -> Iterator[NumberedRow]:
    """Yield each row with the number of the line on which it starts. The first line has `number`."""
    taken: list[str] = []

    def recorded() -> Iterator[str]:
        for line in lines:
            taken.append(line)
            yield line

    try:
        for row in csv.reader(recorded(), delimiter=separator, skipinitialspace=True):
            if len(taken) > 1:  # a line break in quotes, or a stray quote that has swallowed rows
                list(csv.reader(taken, delimiter=separator, skipinitialspace=True, strict=True))
                if _are_rows(taken, separator, len(row)):
                    raise csv.Error
            yield number, row
            number += len(taken)
            taken.clear()
    except csv.Error:
        raise DataError(
            f"Row {number} opens a quote that is not closed, or has a cell of over {csv.field_size_limit():,} "
            'characters. Close the quote, and write a quote within a value as "".'
        ) from None


def _are_rows(lines: list[str], separator: str, width: int) -> bool:
    """Tell whether the lines of one row are rows themselves, which lie between two stray quotes."""
    separators, alike = Counter(line.count(separator) for line in lines).most_common(1)[0]
    return separators >= max(width - 1, 1) and alike >= max(0.9 * len(lines), _SWALLOWED_ROWS)
