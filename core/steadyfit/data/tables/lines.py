"""Rows of a wide text file that stay one string each, until Arrow cuts many of them into cells at once."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc


class Line(Sequence[str]):
    """The cells of a line that has no quotes and no line break."""

    def __init__(self, text: str, separator: str) -> None:
        self.text, self.separator, self._width = text, separator, text.count(separator) + 1

    def __len__(self) -> int:
        return self._width

    def __getitem__(self, at: Any) -> Any:
        return self.text.split(self.separator)[at]

    def __iter__(self) -> Iterator[str]:
        yield self.text.partition(self.separator)[0]  # which is all that it takes to tell that most rows are filled
        yield from self[1:]


def cells_of(rows: Sequence[Sequence[str]]) -> pa.Array:
    """Return all cells of the rows as large strings, row by row."""
    if not any(isinstance(row, Line) for row in rows[-1:]):
        return pa.array([*chain.from_iterable(rows)], pa.large_string())
    return pa.concat_arrays(
        [
            pc.split_pattern(pa.array([row.text], pa.large_string()), row.separator).values
            if isinstance(row, Line)
            else pa.array(row, pa.large_string())
            for row in rows
        ]
    )
