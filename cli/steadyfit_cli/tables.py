"""Tables that fit the terminal. Words fold, numbers never do, and columns that are too many go on in a second table."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from rich.cells import cell_len
from rich.table import Table
from rich.text import Text

from steadyfit_cli.terminal import console, one_line

Row = Mapping[str, object]

_NUMBER = re.compile(r"[-+\d.,e%/ ]+")
_GAP = 2
_NARROWEST_WORDS = 14


@dataclass
class _Column:
    """A column's text. `width` is the least room that it needs, and `full_width` the room in which no cell folds."""

    header: str
    cells: list[str]

    def __post_init__(self) -> None:
        self.is_numeric = all(map(_NUMBER.fullmatch, self.cells))
        self.full_width = max(map(cell_len, [*_breakable(self.header).split(), *self.cells]))
        self.width = self.full_width if self.is_numeric else min(self.full_width, _NARROWEST_WORDS)


def print_table(rows: Sequence[Row]) -> None:
    """Print rows that map headers to cells. None is a dash, and a column that has nothing else is left out."""
    headers = dict.fromkeys(header for row in rows for header in row)
    columns = [
        _Column(one_line(header), ["-" if row.get(header) is None else one_line(str(row[header])) for row in rows])
        for header in headers
        if any(row.get(header) is not None for row in rows)
    ]
    out = console()
    for position, part in enumerate(_parts(columns, out.width) if columns else ()):
        table = Table(box=None, padding=(0, _GAP, 0, 0), pad_edge=False)
        for column, width in zip(part, _widths(part, out.width), strict=True):
            header = Text(column.header if cell_len(column.header) <= width else _breakable(column.header))
            table.add_column(header, width=width, overflow="fold", justify="right" if column.is_numeric else "left")
        for cells in zip(*(column.cells for column in part), strict=True):
            table.add_row(*map(Text, cells))
        out.line(min(position, 1))
        out.print(table)


def _parts(columns: Sequence[_Column], room: int) -> Iterator[list[_Column]]:
    """Split the columns into tables that fit `room`. Each begins with the first column, which names the row."""
    part = [columns[0]]
    for column in columns[1:]:
        if len(part) > 1 and sum(each.width + _GAP for each in part) + column.width > room:
            yield part
            part = [columns[0]]
        part.append(column)
    yield part


def _widths(part: Sequence[_Column], room: int) -> list[int]:
    """Return each column's width. Spare room goes first to the cells that lack the least, and then to the headers."""
    widths = [column.width for column in part]
    spare = max(room - sum(widths) - _GAP * (len(part) - 1), 0)
    lacking = sorted((each.full_width - each.width, place) for place, each in enumerate(part))
    for served, (lack, place) in enumerate(lacking):
        extra = min(lack, spare // (len(lacking) - served))
        widths[place] += extra
        spare -= extra
    for place, column in enumerate(part):
        if 0 < (lack := cell_len(column.header) - widths[place]) <= spare:
            widths[place] += lack
            spare -= lack
    return widths


def _breakable(header: str) -> str:
    """Put a space after each dot of a field's path, so that the header may break there."""
    return re.sub(r"\.(?=\w)", ". ", header)
