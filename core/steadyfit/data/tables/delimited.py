"""CSV and TSV files, with whichever encoding and separator they were saved."""

import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice

import charset_normalizer

from steadyfit.data.tables.cells import is_number, tidy
from steadyfit.data.tables.header import Expectation
from steadyfit.data.tables.layout import Numbered, lay_out
from steadyfit.data.tables.table import Table
from steadyfit.errors import DataError

_SEPARATORS = "\t;|,"
_WINDOWS = ["cp1252", "cp1250", "cp1251", "cp1253", "cp1254", "cp1255", "cp1256", "cp932", "gb18030", "cp949", "cp950"]
_SAMPLE_CHARACTERS = 2**20


def read_delimited(content: bytes, expected: Expectation, most_bytes: float) -> Table:
    encoding = _encoding(content)
    lines = io.TextIOWrapper(io.BytesIO(content), encoding, newline="")
    try:
        sample = lines.readlines(_SAMPLE_CHARACTERS)[:300]
        lines.seek(0)
        hint = re.fullmatch(r'\ufeff?"?sep=([^\w"])"?\s*', sample[0]) if sample else None  # as Excel reads it
        separator = hint[1] if hint else max(_SEPARATORS, key=lambda each: _fit(sample, each))
        notes = [] if encoding.startswith("utf") else [f"The text is not UTF-8, and was read as {encoding}."]
        rows = islice(_rows(lines, separator), bool(hint), None)
        return lay_out(rows, expected, most_bytes, "." if separator == "," else None, notes)
    except UnicodeError:
        raise DataError(f"The file starts as {encoding} text, but is cut off or damaged. Save it again.") from None


def _encoding(content: bytes) -> str:
    with suppress(UnicodeDecodeError):
        if content[:1000].count(0) < len(content[:1000]) / 4 or not content:
            content.decode()
            return "utf-8-sig"
    is_wide = 0 in content[:4] or content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    # Digits and separators tell nothing, and would drown the few words that do.
    words = b" ".join(islice(dict.fromkeys(re.findall(rb"[^\0-@]*[\x80-\xff][^\0-@]*", _odd_lines(content))), 2000))
    if not is_wide:
        _refuse_damaged_utf8(content, words)
    candidates = ["utf_16", "utf_16_le", "utf_16_be", "utf_32"] if is_wide else _WINDOWS
    found = charset_normalizer.from_bytes(content[: 2**16] if is_wide else words, cp_isolation=candidates)
    if (best := found.best()) is None or (not is_wide and 0 in content[:1000]):
        raise DataError(
            "This is not a CSV, TSV, Parquet, xlsx or .npz file, nor a zip or tar of images; or its text has an "
            "unusual encoding. Save it as CSV in UTF-8."
        )
    # A few accents suit several code pages equally, and Western Windows is the likeliest.
    ties = [name for match in found if match.chaos <= best.chaos for name in match.could_be_from_charset]
    return "cp1252" if "cp1252" in ties else best.encoding


def _odd_lines(content: bytes) -> bytes:
    return b"\n".join(islice((line[:1000] for line in io.BytesIO(content) if not line.isascii()), 2000)) + b"\n"


def _refuse_damaged_utf8(content: bytes, words: bytes) -> None:
    """Read as another encoding, all its sound letters would be garbled."""
    text = words.decode(errors="replace")
    if content.startswith(codecs.BOM_UTF8) or 4 * text.count("\ufffd") < sum(not c.isascii() for c in text):
        try:
            content.decode()
        except UnicodeDecodeError as error:
            row = content.count(b"\n", 0, error.start) + 1
            raise DataError(f"Row {row} is not UTF-8, though others are. Save the whole file as UTF-8.") from None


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

    def feed() -> Iterator[str]:
        for line in lines:
            taken.append(line)
            yield line

    number = 1
    try:
        for row in csv.reader(feed(), delimiter=separator, skipinitialspace=True):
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
