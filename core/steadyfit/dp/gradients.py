"""The losses of a linear model, and the sum of its records' clipped gradients."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from scipy.sparse import csr_array
from scipy.special import expit, logsumexp, softmax

from steadyfit.base.arrays import Array, Floats, Indices

Loss = Literal["logistic", "softmax", "squared"]
# A person's gradient counts as at least this share of the mean length of their rows' own. Otherwise huge ones that
# cancel would enter the sum unclipped, and its rounding would wipe out all other records.
_LEAST_NORM_SHARE = 1e-6


def row_lengths(x: Floats) -> Floats:
    """Return the Euclidean length of each row of x [n, d]."""
    lengths: Floats = np.sqrt(np.einsum("ij,ij->i", x, x))
    return lengths


def clip_factors(norms: Floats, max_norm: float) -> Floats:
    """Return min(1, max_norm / norm), and 0 for a norm that is not finite."""
    return np.where(np.isfinite(norms), max_norm / np.maximum(norms, max_norm), 0)


@dataclass(frozen=True)
class LinearRows:
    """Inputs x [n, d] and targets y [n] for weights [outputs, d]: class numbers, or standardized numbers.

    `persons` [n] numbers each row's person from 0, if a record is a person and not a row.
    """

    x: Floats
    y: Array
    loss: Loss
    persons: Indices | None = None

    def __len__(self) -> int:
        """The number of records."""
        return len(self.y) if self.persons is None else len(self._sizes)

    def take(self, records: Indices) -> "LinearRows":
        """Return the rows of these records, which must be ascending."""
        if self.persons is None:
            return LinearRows(self.x[records], self.y[records], self.loss)
        rows = np.flatnonzero(np.isin(self.persons, records))
        return LinearRows(self.x[rows], self.y[rows], self.loss, np.searchsorted(records, self.persons[rows]))

    def loss_sum(self, weights: Floats) -> float:
        """Return the sum of the rows' cross-entropies, or of half their squared errors."""
        outputs = self.x @ weights.T
        if self.loss == "softmax":
            return float((logsumexp(outputs, axis=1) - outputs[np.arange(len(self.y)), self.y]).sum())
        first = outputs[:, 0]
        each = np.logaddexp(0, first) - self.y * first if self.loss == "logistic" else np.square(first - self.y) / 2
        return float(each.sum())

    def gradient_sum(self, weights: Floats, max_norm: float) -> Floats:
        """Return the sum [outputs, d] over the records of their rows' mean gradient, each clipped to `max_norm`.

        A row's gradient is the outer product of its error and its input, so it is never formed.
        """
        with np.errstate(over="ignore", invalid="ignore"):
            errors = self._errors(weights)
            norms = row_lengths(errors) * self._lengths
            if self.persons is None:
                factors = clip_factors(norms, max_norm)
            else:
                least = _LEAST_NORM_SHARE * np.bincount(self.persons, norms) / self._sizes
                norms = np.maximum(self._person_norms(errors), least)
                factors = (clip_factors(norms, max_norm) / self._sizes)[self.persons]
            total: Floats = np.where(factors[:, None] > 0, errors * factors[:, None], 0).T @ self.x
        return total

    def _errors(self, weights: Floats) -> Floats:
        """The derivative of each row's loss in its outputs, as [n, outputs]."""
        errors: Floats = self.x @ weights.T
        if self.loss != "softmax":
            return (expit(errors) if self.loss == "logistic" else errors) - self.y[:, None]
        errors = softmax(errors, axis=1) if len(errors) else errors
        errors[np.arange(len(self.y)), self.y] -= 1
        return errors

    def _person_norms(self, errors: Floats) -> Floats:
        """The norm of each person's mean gradient."""
        assert self.persons is not None
        squares, shape = np.zeros(len(self)), (len(self), len(errors))
        for output in errors.T:
            sums = csr_array((output, (self.persons, np.arange(len(errors)))), shape=shape) @ self.x
            squares += np.einsum("ij,ij->i", sums, sums)
        norms: Floats = np.sqrt(squares) / self._sizes
        return norms

    @cached_property
    def _lengths(self) -> Floats:
        return row_lengths(self.x)

    @cached_property
    def _sizes(self) -> Indices:
        assert self.persons is not None
        return np.bincount(self.persons)
