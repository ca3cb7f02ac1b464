"""The records that an audit attacks. A person is attacked as one record, by the mean score of their rows."""

from collections.abc import Iterable

import numpy as np

from steadyfit.base.arrays import Floats, Indices, Mask
from steadyfit.stability.ensemble import Ensemble
from steadyfit.stability.training_sets import ReplicaSets


class AttackedRecords:
    """The pool's records, from the number `first` on, that some replicas trained on and others did not.

    Under `random` sampling a record may be in all replicas or in none, which leaves nothing to compare.
    """

    def __init__(self, ensemble: Ensemble, first: int = 0) -> None:
        self._data = data = ensemble.data
        self.owners = np.arange(data.pool_size) if data.pool_persons is None else data.pool_persons
        """Each pool row's record."""
        _, self._first_rows, self._sizes = np.unique(self.owners, return_index=True, return_counts=True)
        self.rows_in_replicas = ReplicaSets.in_turn(ensemble, len(ensemble)).membership()
        members = self.rows_in_replicas[:, self._first_rows[first:]]
        self.numbers = first + np.flatnonzero(members.any(axis=0) & ~members.all(axis=0))
        self.in_replicas = self.membership(self.rows_in_replicas)

    def __len__(self) -> int:
        return len(self.numbers)

    @property
    def slots_per_row(self) -> int:
        """How many of the pool's rows there are for each that a replica has."""
        return round(1 / float(self.rows_in_replicas.mean()))

    def membership(self, of_rows: Mask) -> Mask:
        """Whether each training set holds each record [sets, records], from whether it holds each pool row."""
        return of_rows[:, self._first_rows[self.numbers]]

    def by_record(self, of_rows: Iterable[Floats]) -> Floats:
        """The records' means [models, records], from batches of values on the pool's rows [k, pool rows]."""
        of_records = (np.add.reduceat(each, self._first_rows, axis=1) / self._sizes for each in of_rows)
        return np.concatenate([each[:, self.numbers] for each in of_records])

    def rows_in_the_file(self, records: Indices) -> list[int]:
        """The numbers that these records' rows have in the user's data, one record after another."""
        data = self._data
        spans = ((self._first_rows[record], self._sizes[record]) for record in self.numbers[records])
        rows = np.concatenate([data.pool_rows[first : first + size] for first, size in spans])
        return [int(row) for row in (rows if data.dataset.source_rows is None else data.dataset.source_rows[rows])]
