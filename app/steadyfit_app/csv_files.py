"""Rows as CSV files, in which no text can pass for a spreadsheet's formula."""

import csv
import io
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Any, Literal

from fastapi import Query, Response
from pydantic import JsonValue

Format = Annotated[Literal["json", "csv"], Query(description="`csv` gives a file with a line for each item.")]
CSV_RESPONSES: dict[int | str, dict[str, Any]] = {200: {"content": {"text/csv": {}}}}

_FORMULA = re.compile(r"[\t\r\n]|\s*[=+\-@]")


def csv_file(filename: str, columns: Sequence[str], rows: Iterable[Mapping[str, JsonValue]]) -> Response:
    """`filename` goes into a header as it is, so it must hold no user's text."""
    text = io.StringIO()
    table = csv.writer(text)
    table.writerow(map(_cell, columns))
    table.writerows([_cell(row[column]) for column in columns] for row in rows)
    headers = {"Content-Disposition": f'attachment; filename="{filename}"'}
    return Response(text.getvalue(), headers=headers, media_type="text/csv")


def _cell(value: JsonValue) -> str | float | None:
    match value:
        case str():
            return f"'{value}" if _FORMULA.match(value) else value
        case bool() | list() | dict():
            return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
        case _:
            return value
