"""Any model's outputs on the pool, summed up as the weights of the last layer that comes closest to them."""

from collections.abc import Iterator
from typing import Self

import numpy as np

from steadyfit.base.arrays import Floats
from steadyfit.stability.ensemble import Ensemble
from steadyfit.tasks.classification import Classification, LeastSquaresClassification

MAX_FEATURES = 4096
_ROWS_AT_ONCE = 4096
# Along an axis whose second moment is this far below the largest, outputs show only their rounding.
_NEGLIGIBLE = 1e-8


class LastLayer:
    """Weights [outputs, axes] along the principal axes of the pool's features [rows, F], to which a 1 is added.

    So models with different encodings, and networks with different bodies, can be compared.
    """

    def __init__(self, features: Floats, is_softmax: bool) -> None:
        self._features, self.is_softmax = features, is_softmax
        moments, axes = np.linalg.eigh(sum((x.T @ x for _, x in self._parts(np.float64)), start=np.zeros(())))
        kept = moments > _NEGLIGIBLE * moments[-1]
        self.moments, self._axes = moments[kept], axes[:, kept]

    @classmethod
    def of(cls, ensemble: Ensemble) -> Self | None:
        """Return the ensemble's last layer, or None unless it is one linear layer of up to `MAX_FEATURES`."""
        features, task = ensemble.scorer.head_inputs(ensemble.replicas.parameters[0]), ensemble.learner.task
        if features is None or features.shape[1] > MAX_FEATURES:
            return None
        return cls(features, isinstance(task, Classification) and not isinstance(task, LeastSquaresClassification))

    @property
    def lengths(self) -> Floats:
        """The length of each row's features."""
        return np.concatenate([np.linalg.norm(x, axis=1) for _, x in self._parts(np.float32)])

    def weights(self, outputs: Floats) -> Floats:
        """Return the least-squares weights [models, outputs, axes] for outputs [models, rows, outputs]."""
        weights: Floats = self.sums(outputs) / self.moments
        return weights - weights.mean(axis=1, keepdims=True) if self.is_softmax else weights

    def sums(self, factors: Floats) -> Floats:
        """Return the sums over the rows of factors [k, rows, outputs] times the features, as [k, outputs, axes]."""
        parts = (np.tensordot(factors[:, rows], x, (1, 0)) for rows, x in self._parts(np.float64))
        sums: Floats = sum(parts, start=np.zeros(())) @ self._axes
        return sums

    def square_sums(self, factors: Floats) -> Floats:
        """Return the same with the squares of the features' coordinates."""
        axes = self._axes.astype(np.float32)
        parts = (np.tensordot(factors[:, rows], np.square(x @ axes), (1, 0)) for rows, x in self._parts(np.float32))
        sums: Floats = sum(parts, start=np.zeros(()))
        return sums

    def products(self, weights: Floats, factors: Floats) -> Floats:
        """Return [k, rows]: each row's outputs under weights [k, outputs, axes], times its factors [rows, outputs]."""
        unrotated = weights @ self._axes.T
        parts = (
            np.einsum("kon,no->kn", np.tensordot(unrotated, x, (2, 1)), factors[rows])
            for rows, x in self._parts(np.float64)
        )
        return np.concatenate([*parts], axis=1)

    def rotated(self, weights: Floats) -> Floats:
        """Return a linear model's own weights [k, outputs, F + 1] along the axes."""
        rotated: Floats = weights @ self._axes
        return rotated - rotated.mean(axis=1, keepdims=True) if self.is_softmax else rotated

    def _parts(self, dtype: type[np.floating]) -> Iterator[tuple[slice, Floats]]:
        for start in range(0, len(self._features), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            yield rows, np.pad(self._features[rows].astype(dtype), ((0, 0), (0, 1)), constant_values=1)
