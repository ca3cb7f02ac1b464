"""Decide which rows are public, private, validation and test. None of this depends on a spec's seed."""

from dataclasses import dataclass

import numpy as np

from steadyfit.base.arrays import Array, Indices
from steadyfit.base.random_streams import shuffled, stream
from steadyfit.spec.data import Data


def fixed_order(rows: int) -> Indices:
    """Return the one permutation of this many rows. Stored experiments rely on it: never change it."""
    return shuffled(stream(0, "fixed order"), rows)


def order_by_person(persons: Indices) -> tuple[Indices, Indices]:
    """Group rows by person, given each row's person [rows], with the persons in their fixed order.

    Returns the row numbers [rows] and offsets [persons + 1]: the i-th person has `rows[offsets[i]:offsets[i + 1]]`.
    """
    ranks = np.argsort(fixed_order(int(persons.max()) + 1))[persons]
    return np.argsort(ranks, kind="stable"), np.concatenate([[0], np.cumsum(np.bincount(ranks))])


@dataclass(frozen=True)
class Splits:
    """Each split's positions in the fixed order: of the training rows or their persons, or for `test` of test rows."""

    public: range
    pool: range
    validation: range
    test: range


def split(data: Data, records: int, test_rows: int) -> Splits:
    """Return the splits that `data` asks for: public rows first, validation rows last, and the pool between them."""
    pool_end = records - data.validation_size
    return Splits(
        public=range(data.public_size),
        pool=range(data.public_size, pool_end)[: data.pool_size],
        validation=range(pool_end, records),
        test=range(test_rows)[: data.test_size],
    )


def strata(y: Array) -> Indices:
    """Return the groups that each give a fifth to the test [rows]: the classes, or one group for float targets."""
    return np.zeros(len(y), dtype=np.int64) if y.dtype.kind == "f" else y


def hold_out_test(labels: Indices) -> tuple[Indices, Indices]:
    """Return training and test row numbers, both ascending. A fifth of each class, rounded, goes to the test."""
    order = fixed_order(len(labels))
    by_class = order[np.argsort(labels[order], kind="stable")]
    is_test = np.zeros(len(labels), dtype=bool)
    for members in np.split(by_class, np.cumsum(np.bincount(labels))[:-1]):
        is_test[members[: round(len(members) / 5)]] = True
    return np.flatnonzero(~is_test), np.flatnonzero(is_test)


def hold_out_persons(labels: Indices, persons: Indices) -> tuple[Indices, Indices]:
    """Split as `hold_out_test` does, but whole persons, each of whom counts under the class of most of their rows."""
    (owners, classes), counts = np.unique(np.stack([persons, labels]), axis=1, return_counts=True)
    order = np.lexsort((-counts, owners))
    usual = classes[order][np.unique(owners[order], return_index=True)[1]]
    is_test = np.isin(persons, hold_out_test(usual)[1])
    return np.flatnonzero(~is_test), np.flatnonzero(is_test)
