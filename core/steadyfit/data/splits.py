"""Which rows are public, private, validation and test. None of this depends on a spec's seed."""

from dataclasses import dataclass

import numpy as np

from steadyfit.arrays import Indices
from steadyfit.spec.data import Data
from steadyfit.streams import shuffled, stream


def fixed_order(rows: int) -> Indices:
    """The one shuffle of a table with this many rows. Stored experiments rely on it: never change it."""
    return shuffled(stream(0, "fixed order"), rows)


@dataclass(frozen=True)
class Splits:
    """Positions in the fixed order: of the training rows, or for `test` of the test rows."""

    public: range
    pool: range
    validation: range
    test: range


def split(data: Data, train_rows: int, test_rows: int) -> Splits:
    """Public rows start the order, validation rows end it, and the pool lies between."""
    pool_end = train_rows - data.validation_size
    return Splits(
        public=range(data.public_size),
        pool=range(data.public_size, pool_end)[: data.pool_size],
        validation=range(pool_end, train_rows),
        test=range(test_rows)[: data.test_size],
    )


def hold_out_test(labels: Indices) -> tuple[Indices, Indices]:
    """Training and test row numbers, both ascending. A fifth of each class, rounded, goes to the test."""
    order = fixed_order(len(labels))
    by_class = order[np.argsort(labels[order], kind="stable")]
    is_test = np.zeros(len(labels), dtype=bool)
    for members in np.split(by_class, np.cumsum(np.bincount(labels))[:-1]):
        is_test[members[: round(len(members) / 5)]] = True
    return np.flatnonzero(~is_test), np.flatnonzero(is_test)
