"""A table's own values, before any scale or list of categories is fitted to them."""

from dataclasses import dataclass, field

import numpy as np

from steadyfit.base.arrays import Floats, Indices


@dataclass(frozen=True)
class RawColumns:
    """The cells of some rows, in the columns of a table's schema.

    A column of numbers or dates holds them, with NaN where one is missing. A column of categories holds indices into
    its `spellings`, which may list values that none of these rows has.
    """

    values: Floats
    """float64 [rows, columns]."""
    spellings: tuple[tuple[str, ...], ...]
    """For each column its distinct texts, which is none for numbers."""
    matches: dict[object, Indices] = field(default_factory=dict, repr=False)
    """Where spellings were found in lists of categories. All rows with these spellings share it, to match them once."""

    @classmethod
    def of_numbers(cls, x: Floats) -> "RawColumns":
        """Return an array [rows, ...] as columns of numbers."""
        values = x.reshape(len(x), int(np.prod(x.shape[1:]))).astype(np.float64)
        return cls(values, ((),) * values.shape[1])

    def take(self, rows: Indices) -> "RawColumns":
        """Return the cells of these rows."""
        return RawColumns(self.values[rows], self.spellings, self.matches)

    def codes(self, column: int) -> Indices:
        """Return each row's index into the spellings of a column of categories."""
        return self.values[:, column].astype(np.int64)
