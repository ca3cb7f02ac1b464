"""The input of a mechanism: n training sets, each a subset of the pool, and what the learner makes of them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from steadyfit.base.arrays import Floats, Indices, Mask
from steadyfit.base.chunks import chunked
from steadyfit.stability.ensemble import Ensemble
from steadyfit.stability.sampling import fresh_subsets
from steadyfit.training.learner import Learner
from steadyfit.training.subsets import Subsets


@dataclass(frozen=True)
class ReplicaSets:
    """The training sets of the ensemble's replicas at `indices` [n]. Their models need no training."""

    ensemble: Ensemble
    indices: Indices

    @classmethod
    def in_turn(cls, ensemble: Ensemble, count: int) -> Self:
        """`count` sets, going round the replicas from the first."""
        return cls(ensemble, np.arange(count) % len(ensemble))

    @property
    def learner(self) -> Learner:
        """The learner whose pool they are subsets of."""
        return self.ensemble.learner

    def membership(self) -> Mask:
        """Whether each set holds each pool row, as [n, pool rows]."""
        return self.ensemble.replicas.membership[np.ix_(self.indices, self.ensemble.data.pool_rows)]

    def models(self, at_once: int) -> Iterator[Floats]:
        """The parameters [n, m] that the learner gives for the sets, `at_once` rows at a time."""
        return (self.ensemble.replicas.parameters[some] for some in chunked(self.indices, at_once))


@dataclass(frozen=True)
class FreshSets:
    """Training sets that no replica has. The learner is run on them once, when their models are first asked for."""

    learner: Learner
    subsets: Subsets

    @classmethod
    def draw(cls, learner: Learner, uniform: Floats) -> Self:
        """Independent sets that are each distributed like a replica's, from `uniform` numbers [n, pool size]."""
        return cls(learner, fresh_subsets(learner.spec.replicas, uniform, learner.data.pool_persons))

    @classmethod
    def whole_pool(cls, learner: Learner, count: int) -> Self:
        """`count` sets that each hold every row of the pool."""
        rows = len(learner.data.pool_rows)
        return cls(learner, Subsets(np.arange(rows)[None], np.ones((count, rows), dtype=bool)))

    @cached_property
    def parameters(self) -> Floats:
        """The parameters [n, m] that the learner gives for the sets."""
        return self.learner.fit(self.subsets).cpu().numpy()

    def membership(self) -> Mask:
        """Whether each set holds each pool row, as [n, pool rows]."""
        return self.subsets.membership(len(self.learner.data.pool_rows))

    def models(self, at_once: int) -> Iterator[Floats]:
        """`parameters`, `at_once` rows at a time."""
        return chunked(self.parameters, at_once)


TrainingSets = ReplicaSets | FreshSets
