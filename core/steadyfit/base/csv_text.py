"""Rows as CSV, in which no text can pass for a spreadsheet's formula."""

import csv
import io
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain

_FORMULA = re.compile(r"[\t\r\n]|\s*[=+\-@]")


def csv_text(columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> str:
    """Return a header of these columns, and a line for each row."""
    return csv_lines(chain([columns], ([row[column] for column in columns] for row in rows)))


def csv_lines(lines: Iterable[Sequence[object]]) -> str:
    """Return a line of CSV for each sequence of cells."""
    text = io.StringIO()
    csv.writer(text).writerows(map(_cell, line) for line in lines)
    return text.getvalue()


def _cell(value: object) -> object:
    match value:
        case str():
            return f"'{value}" if _FORMULA.match(value) else value
        case bool() | list() | dict():
            return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
        case _:
            return value
