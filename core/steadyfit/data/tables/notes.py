"""The notes of an upload on columns whose reading a user should check."""

from collections.abc import Iterator, Sequence

from steadyfit.base.messages import listed
from steadyfit.data.tables.cells import quoted
from steadyfit.data.tables.identifiers import codes_among_numbers
from steadyfit.data.tables.inference import UNREAD_DATES
from steadyfit.data.tables.numbers import missing_numbers
from steadyfit.data.tables.roles import Roles
from steadyfit.data.tables.table import Table
from steadyfit.spec.columns import SECONDS, Column

_NAMES_LISTED = 10


def notes_on_columns(table: Table, columns: Sequence[Column], roles: Roles) -> Iterator[str]:
    """Yield a note on the columns that earlier versions read otherwise, and on dates or numbers not read as such."""
    inferred = [column for column in columns if not roles.declared(column.position - 1).known_kind]
    if dates := [f"{quoted(each.name)} ({', '.join(each.parts)})" for each in inferred if each.kind == "date"]:
        yield (
            f"Dates and times became features: {listed(dates, _NAMES_LISTED)}. Earlier versions of steadyfit ignored "
            "them. To leave such a column out, make it `ignored` in `columns`."
        )
    if durations := [quoted(each.name) for each in columns if each.unit == SECONDS]:
        yield (
            f"Durations were read as seconds: {listed(durations, _NAMES_LISTED)}. Earlier versions of steadyfit "
            "ignored them or their unit."
        )
    for column in inferred:
        if column.note and column.note.startswith(UNREAD_DATES):
            yield f"Column {quoted(column.name)}: {column.note}"
        elif column.kind in ("category", "ignored") and (doubt := _doubt_of_codes(table, column)):
            yield doubt


def _doubt_of_codes(table: Table, column: Column) -> str | None:
    """Return a note if codes kept a column that is mostly numbers from being read as numbers."""
    cells = table.columns[column.position - 1]
    present = ~missing_numbers(cells, column.missing)
    if not cells.is_mostly(cells.numeric, present) or not (codes := codes_among_numbers(cells, present)).any():
        return None
    return (
        f"{table.place(column.position - 1, codes)} is a code, so the column's numbers were taken for codes too. "
        "If they are measurements, list the codes under `missing` in `columns`."
    )
