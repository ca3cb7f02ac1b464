"""The records that an audit attacks. A person is attacked as one record, by the mean margin of their rows."""

from collections.abc import Iterable

import numpy as np
import torch

from steadyfit.base.arrays import Floats, Indices, Mask
from steadyfit.stability.ensemble import Ensemble
from steadyfit.stability.training_sets import ReplicaSets, TrainingSets


class AttackedRecords:
    """The pool's records that some replicas trained on and others did not.

    Under `random` sampling a record may be in all replicas or in none, which leaves nothing to compare.
    """

    def __init__(self, ensemble: Ensemble) -> None:
        data, self._ensemble = ensemble.data, ensemble
        owners = np.arange(data.pool_size) if data.pool_persons is None else data.pool_persons
        _, self._first_rows, self._sizes = np.unique(owners, return_index=True, return_counts=True)
        in_replicas = ReplicaSets.in_turn(ensemble, len(ensemble)).membership()[:, self._first_rows]
        self._attacked = np.flatnonzero(in_replicas.any(axis=0) & ~in_replicas.all(axis=0))

    def __len__(self) -> int:
        return len(self._attacked)

    def membership(self, sets: TrainingSets) -> Mask:
        """Whether each training set holds each record, as [sets, records]."""
        return sets.membership()[:, self._first_rows[self._attacked]]

    def margins(self, models: Iterable[Floats]) -> Floats:
        """Each model's margin on each record, as [models, records], for models that come in batches [k, m]."""
        of_rows = (self._ensemble.scorer.margins(torch.from_numpy(some)) for some in models)
        of_records = (np.add.reduceat(each, self._first_rows, axis=1) / self._sizes for each in of_rows)
        return np.concatenate([each[:, self._attacked] for each in of_records])

    def rows_in_the_file(self, records: Indices) -> list[int]:
        """The numbers that these records' rows have in the user's data, one record after another."""
        data = self._ensemble.data
        spans = ((self._first_rows[record], self._sizes[record]) for record in self._attacked[records])
        rows = np.concatenate([data.pool_rows[first : first + size] for first, size in spans])
        return [int(row) for row in (rows if data.dataset.source_rows is None else data.dataset.source_rows[rows])]
