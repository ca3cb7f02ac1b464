"""Read the table in an xlsx workbook."""

import datetime
import re
import zipfile
from collections.abc import Iterator
from itertools import islice
from typing import IO

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from steadyfit.base.errors import DataError
from steadyfit.base.messages import listed
from steadyfit.data.files import ARCHIVE_ERRORS, check_unpacked, damaged_file_error
from steadyfit.data.tables.cells import quoted, tidy
from steadyfit.data.tables.header import HeaderHints
from steadyfit.data.tables.layout import NumberedRow, table_from_rows
from steadyfit.data.tables.table import Table

_CELL_BYTES = 32
_FILLED_CELL = re.compile(rb"""<(?:\w+:)?c\s(?:[^>]*?\s)?r=["']([A-Z]{1,7})(\d{1,10})["'][^>]*(?<!/)>""")
_SHARED_TEXT = re.compile(rb"""\st=["']s["'][^>]*>\s*<(?:\w+:)?v>(\d{1,10})<""")
_LIKE_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")


def read_workbook(file: IO[bytes], hints: HeaderHints, max_bytes: float) -> Table:
    """Read the table on the one visible sheet that has it. Raises `DataError`."""
    try:
        _check_size(file, max_bytes)
        file.seek(0)
        with CalamineWorkbook.from_filelike(file) as book:
            sheet, notes = _choose_sheet(book, hints)
    except (CalamineError, *ARCHIVE_ERRORS) as error:
        raise damaged_file_error("xlsx file", error) from None
    return table_from_rows(_rows(sheet), hints, max_bytes, None, notes)


def _check_size(file: IO[bytes], max_bytes: float) -> None:
    """Refuse a workbook that would take more than `max_bytes` in memory, before calamine opens it.

    calamine holds a sheet as one rectangle, with each text in full, and ends the process if that does not fit.
    """
    with zipfile.ZipFile(file) as archive:
        check_unpacked(sum(member.file_size for member in archive.infolist()), max_bytes, "The workbook's parts")
        parts = [name for name in archive.namelist() if name.lower().endswith(".xml")]
        shared = b"".join(archive.read(name) for name in parts if name.lower() == "xl/sharedstrings.xml")
        lengths, size = dict(enumerate(map(len, re.split(rb"<(?:\w+:)?si\b", shared)[1:]))), 0
        for xml in map(archive.read, parts):
            count, bottom, right = 0, 0, b""
            for cell in _FILLED_CELL.finditer(xml):
                count, bottom, right = count + 1, max(bottom, int(cell[2])), max(right, cell[1].rjust(7, b"@"))
            area = bottom * sum((letter - ord("@")) * 26**place for place, letter in enumerate(reversed(right)))
            if area > max(100 * count, 10**7):
                raise DataError(
                    f"A sheet reaches to row {bottom:,} and column {right.decode().lstrip('@')}, but is nearly empty. "
                    "Delete the stray cells, or copy the table to a new workbook."
                )
            size += area * _CELL_BYTES + sum(lengths.get(int(cell[1]), 0) for cell in _SHARED_TEXT.finditer(xml))
            check_unpacked(size, max_bytes, "The workbook's cells")


def _choose_sheet(book: CalamineWorkbook, hints: HeaderHints) -> tuple[CalamineSheet, list[str]]:
    """Return the visible sheet that holds the most expected names, and a note if there were others."""
    kinds = (SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible)
    sheets = [book.get_sheet_by_name(each.name) for each in book.sheets_metadata if (each.typ, each.visible) == kinds]
    sheets = [sheet for sheet in sheets if sheet.start]
    if not sheets:
        raise DataError("No sheet that is shown has any values. Save the workbook with its table.")
    tables = [sheet for sheet in sheets if sheet.width > 1 and sheet.height > 1] or sheets
    found = [max(hints.found_in([*map(tidy, row)]) for _, row in islice(_rows(each), 100)) for each in tables]
    tables = [sheet for sheet, count in zip(tables, found, strict=True) if count == max(found)]
    if len(tables) > 1:
        names = listed([quoted(sheet.name) for sheet in tables], 10)
        raise DataError(f"The sheets {names} could each be the table. Hide the others, or save it by itself.")
    return tables[0], [f"The sheet {quoted(tables[0].name)} was read, and no other."] * (len(sheets) > 1)


def _rows(sheet: CalamineSheet) -> Iterator[NumberedRow]:
    """Yield the rows, numbered as in the sheet. A cell that is merged with those below it gives them its value."""
    assert sheet.start is not None
    left, below = sheet.start[1], dict[int, tuple[int, str]]()
    merged = {start: end[0] for start, end in sheet.merged_cell_ranges or () if start[1] == end[1]}
    for number, values in enumerate(sheet.iter_rows()):
        row = [""] * left + [_as_text(value) for value in values]
        for column in range(len(row)) if merged else ():
            if (number, column) in merged:
                below[column] = merged[number, column], row[column]
            elif column in below and number <= below[column][0]:
                row[column] = below[column][1]
        yield number + 1, row


def _as_text(value: object) -> str:
    """Return a cell as text, with a number written so that it can be read in only one way."""
    if isinstance(value, float):
        text = repr(value).removesuffix(".0")
        return f"{text}0" if _LIKE_THOUSANDS.fullmatch(text) else text
    return value.isoformat(" ") if isinstance(value, datetime.datetime) else str(value)
