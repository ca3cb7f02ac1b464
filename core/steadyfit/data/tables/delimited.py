"""CSV and TSV files, with whichever encoding and separator they were saved."""

import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice

import charset_normalizer

from steadyfit.base.errors import DataError
from steadyfit.data.tables.cells import is_number, shown, tidy
from steadyfit.data.tables.header import Expectation
from steadyfit.data.tables.layout import Numbered, lay_out
from steadyfit.data.tables.table import Table

_SEPARATORS = "\t;|,"
_NOT_LATIN = ["cp1251", "cp1253", "cp1255", "cp1256", "cp932", "gb18030", "cp949", "cp950"]
# Polish and Slovak letters that cp1252 lacks, or would read as signs inside a word.
_NOT_WESTERN = re.compile(rb"[a-z\xc0-\xff][\xb3\xb9\xbe\xbf][a-z]|[\x8d\x8f\x9d\x9f]")
_NO_TEXT = (
    "This is not a CSV, TSV, Parquet, xlsx or .npz file, nor a zip or tar of images; or its text has an unusual "
    "encoding. Save it as CSV in UTF-8."
)
_SAMPLE_CHARACTERS = 2**20


def read_delimited(content: bytes, expected: Expectation, most_bytes: float) -> Table:
    encoding, notes = _encoding(content)
    lines = io.TextIOWrapper(io.BytesIO(content), encoding, newline="")
    try:
        sample = lines.readlines(_SAMPLE_CHARACTERS)[:300]
        lines.seek(0)
        hint = re.fullmatch(r'\ufeff?"?sep=([^\w"])"?\s*', sample[0]) if sample else None  # as Excel reads it
        separator = hint[1] if hint else max(_SEPARATORS, key=lambda each: _fit(sample, each))
        rows = islice(_rows(lines, separator), bool(hint), None)
        return lay_out(rows, expected, most_bytes, "." if separator == "," else None, notes)
    except UnicodeError:
        raise DataError(
            f"The file seems to be {encoding} text, but not all of it is. Save it as CSV in UTF-8."
        ) from None


def _encoding(content: bytes) -> tuple[str, list[str]]:
    """And a note, if it is a guess."""
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-32" if content.startswith(codecs.BOM_UTF32_LE) else "utf-16", []
    if 4 * content[:1000].count(0) > len(content[:1000]):
        raise DataError(_NO_TEXT)
    try:
        content.decode()
        return "utf-8-sig", []
    except UnicodeDecodeError as error:
        row = content.count(b"\n", 0, error.start) + 1
    # Digits and separators tell nothing, and would drown the few words that do.
    lines = islice((line for line in io.BytesIO(content) if not line.isascii()), 2000)
    cells = [cell for line in lines for cell in re.split(rb'[\t\r\n",;]', line) if not cell.isascii()]
    words = b" ".join(islice(dict.fromkeys(cells), 2000))
    if re.search(rb"[\0-\x08]", words):
        raise DataError(_NO_TEXT)
    sound = sum(cell == cell.decode(errors="ignore").encode() for cell in cells)
    if content.startswith(codecs.BOM_UTF8) or 3 * sound > len(cells):
        raise DataError(f"Row {row} is not UTF-8, though others seem to be. Save the whole file as UTF-8.")
    # A few accents among Latin letters suit many code pages, and the library's pick among those is chance.
    odd = [sum(byte > 127 for byte in cell) for cell in cells]
    is_latin = max(odd) == 1 or 2 * sum(odd) < sum(len(cell.replace(b" ", b"")) for cell in cells)
    best = None if is_latin else charset_normalizer.from_bytes(words, cp_isolation=_NOT_LATIN).best()
    encoding = best.encoding if best else "cp1250" if _NOT_WESTERN.search(words) else "cp1252"
    sample = shown(words.decode(encoding, errors="replace"))
    return encoding, [
        f"The text is not UTF-8. It was read as {encoding}, as in {sample}. If that is garbled, save it as UTF-8."
    ]


def _fit(lines: list[str], separator: str) -> float:
    """How evenly it cuts the lines, and how seldom it leaves what looks like another separator."""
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


def _rows(lines: Iterable[str], separator: str) -> Iterator[Numbered]:
    taken: list[str] = []

    def loader() -> Iterator[str]:
        for line in lines:
            taken.append(line)
            yield line

    number = 1
    try:
        for row in csv.reader(loader(), delimiter=separator, skipinitialspace=True):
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
