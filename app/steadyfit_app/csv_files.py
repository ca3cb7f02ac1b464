"""Answer a request with rows as a CSV file."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Any, Literal

from fastapi import Query, Response
from pydantic import JsonValue

from steadyfit.base.csv_text import csv_text

Format = Annotated[Literal["json", "csv"], Query(description="`csv` gives a file with a line for each item.")]
CSV_RESPONSES: dict[int | str, dict[str, Any]] = {200: {"content": {"text/csv": {}}}}


def csv_file(filename: str, columns: Sequence[str], rows: Iterable[Mapping[str, JsonValue]]) -> Response:
    """Return the rows as a download."""
    return Response(csv_text(columns, rows), headers=attachment(filename), media_type="text/csv")


def attachment(filename: str) -> dict[str, str]:
    """Return the headers of a download. `filename` goes into one as it is, so it must hold no user's text."""
    return {"Content-Disposition": f'attachment; filename="{filename}"'}
