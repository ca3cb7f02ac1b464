"""Rows as CSV, in which no text can pass for a spreadsheet's formula."""

import csv
import io
import json
import re
from collections.abc import Iterable, Mapping, Sequence

_FORMULA = re.compile(r"[\t\r\n]|\s*[=+\-@]")


def csv_text(columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> str:
    text = io.StringIO()
    table = csv.writer(text)
    table.writerow(map(_cell, columns))
    table.writerows([_cell(row[column]) for column in columns] for row in rows)
    return text.getvalue()


def _cell(value: object) -> object:
    match value:
        case str():
            return f"'{value}" if _FORMULA.match(value) else value
        case bool() | list() | dict():
            return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
        case _:
            return value
