"""A table as its file has it, before anything is made of the values."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from steadyfit.base.arrays import Indices, Mask
from steadyfit.base.errors import DataError
from steadyfit.base.messages import did_you_mean, listed
from steadyfit.data.files import check_unpacked
from steadyfit.data.tables.cells import NO_NUMBER, Cells, match_key, quoted, tidy
from steadyfit.spec.tables import Mark

MAX_COLUMNS = 50_000
# About what describing one column takes, however few rows it has.
_COLUMN_BYTES = 4096
POSITION = re.compile(r"-?[0-9]{1,9}")


def name_key(name: str) -> str:
    """Return the key under which column names match, whatever their case, spaces, hyphens and underscores."""
    return re.sub(r"[ _-]+", " ", match_key(tidy(name)))


@dataclass(frozen=True)
class Table:
    """Columns of text, with their header. They are counted from 0 here, and from 1 in all that a user sees."""

    columns: Sequence[Cells]
    header: Sequence[str] | None
    row_numbers: Indices
    """Each row's number, as an editor or a spreadsheet shows it."""
    usual_mark: Mark | None = "."
    """The decimal mark that the format suggests."""
    notes: tuple[str, ...] = ()
    """What was assumed or skipped in reading it."""
    source: str = ""
    """What messages call it, if there are several files."""
    blank_rows: tuple[tuple[int, int], ...] = ()
    """The number of each row in the table that was skipped for having no value, and how many cells it has."""
    code_page: str | None = None
    """The encoding that was guessed for a text file that is not Unicode."""
    has_cells_above: bool = False
    """Whether a row of several cells was skipped above the table."""
    ticks_per_second: Mapping[int, int] = field(default_factory=dict)
    """For each column whose type is a duration, how many of the ticks that its cells count make a second."""

    def __len__(self) -> int:
        return len(self.row_numbers)

    @cached_property
    def width(self) -> int:
        """The number of columns, without the blank ones at the end."""
        return next((column + 1 for column in reversed(range(len(self.columns))) if not self.is_blank(column)), 0)

    @cached_property
    def marks(self) -> set[Mark]:
        """The decimal marks that the table's columns of numbers are seen to have."""
        seen: set[Mark] = set()
        for cells in self.columns:
            missing = cells.among_words(NO_NUMBER)
            fitting = {mark for mark, fits in cells.numbers.items() if (fits | missing).all()}
            seen |= fitting if len(fitting) == 1 else set()
        return seen

    def is_blank(self, column: int) -> bool:
        """Tell whether a column has neither a name nor a value."""
        return not (self.header and self.header[column]) and self.columns[column].is_empty

    def name(self, column: int) -> str:
        """Return a column's name, or its position from 1 if it has none."""
        return (self.header[column] if self.header else "") or str(column + 1)

    def named(self, name: str) -> int | None:
        """Return the column of this name; failing that, the one whose name differs only in case or spacing; or None."""
        exact, alike = self._by_name
        found = alike.get(name_key(name), [])
        return exact.get(tidy(name), found[0] if len(found) == 1 else None)

    def find(self, reference: str, purpose: str) -> int:
        """Return the column that a user means, by name or else by position. `purpose` names the option for errors."""
        if (column := self.named(reference)) is not None:
            return column
        if POSITION.fullmatch(reference.strip()) and 0 < abs(position := int(reference)) <= self.width:
            return position - 1 if position > 0 else self.width + position
        raise self.error(f"There is no column {quoted(reference)} for {purpose}.{self.choices(reference)}")

    def choices(self, near: str = "") -> str:
        """Return sentences, with a space before them, that say how a column of this table can be named."""
        positions = f"a position from 1 to {self.width}, or -1 for the last"
        if not self.header:
            return f" No row names the columns, so give {positions}; or set `header` to true."
        names = [name for name in self.header if name]
        return f"{did_you_mean(near, names)} Give one of {listed([*map(quoted, names)], 30)}; or {positions}."

    def error(self, message: str) -> DataError:
        """Return a `DataError` whose message says which file it is about."""
        return DataError(f"{self.source}: {message}" if self.source else message)

    def place(self, column: int, values: Mask) -> str:
        """Describe for a message the first cell that holds one of the masked values, and count the others."""
        cells = self.columns[column]
        rows = np.flatnonzero(values[cells.codes])
        name = quoted(self.header[column]) if self.header and self.header[column] else column + 1
        more = f" (and {len(rows) - 1:,} more)" if len(rows) > 1 else ""
        text = cells.text(rows[0])
        return f"Row {self.row_numbers[rows[0]]}{more}, column {name}: {quoted(text) if text else 'an empty cell'}"

    def refuse(self, column: int, values: Mask, reason: str) -> None:
        """Raise `DataError`, with the cell and the reason, if the column holds any of the masked values."""
        if np.count_nonzero(values):
            raise self.error(f"{self.place(column, values)} {reason}")

    @cached_property
    def _by_name(self) -> tuple[dict[str, int], dict[str, list[int]]]:
        exact = {name: column for column, name in enumerate(self.header or ()) if name}
        alike: dict[str, list[int]] = {}
        for name, column in exact.items():
            alike.setdefault(name_key(name), []).append(column)
        return exact, alike


def check_header(names: Sequence[str]) -> None:
    """Raise `DataError` if two columns have the same name."""
    first: dict[str, int] = {}
    for column, name in enumerate(names, start=1):
        if name and first.setdefault(name, column) != column:
            raise DataError(f"Columns {first[name]} and {column} are both named {quoted(name)}. Rename one.")


def check_width(width: int, max_bytes: float = math.inf) -> None:
    """Raise `DataError` if a table has more than `MAX_COLUMNS` columns, or if they alone would take `max_bytes`."""
    if width > MAX_COLUMNS:
        raise DataError(f"The table has {width:,} columns, past the limit of {MAX_COLUMNS:,}. Save it as an .npz file.")
    check_unpacked(width * _COLUMN_BYTES, max_bytes, "The table's columns")
