"""Gaussian noise, as independent draws along orthonormal axes of the parameters' space."""

import math
from dataclasses import dataclass

import numpy as np

from steadyfit.base.arrays import Floats, Mask
from steadyfit.base.randomness import Randomness


@dataclass(frozen=True)
class Noise:
    """Gaussian noise whose `variances` [k] lie along `directions` [k, m'], or else along the coordinates.

    `mask` [m] marks the m' parameters that are noised. The others were pruned, and stay exactly as they are.
    """

    variances: Floats
    mask: Mask
    directions: Floats | None = None

    @property
    def norm(self) -> float:
        """The root mean square length of a draw: √tr B, for the covariance B."""
        return math.sqrt(self.variances.sum())

    def draw(self, count: int, randomness: Randomness) -> Floats:
        """Independent noise vectors [count, m]."""
        return self.vectors(self.draw_coordinates(count, randomness))

    def draw_coordinates(self, count: int, randomness: Randomness) -> Floats:
        """Independent draws [count, k] along the axes, of B^½ z for a standard normal z.

        That root makes a draw independent of the signs that a decomposition gave the axes.
        """
        standard_normal = self._with_pruned(randomness.normal(count, int(self.mask.sum())))
        return self.coordinates(standard_normal) * np.sqrt(self.variances)

    def coordinates(self, vectors: Floats) -> Floats:
        """The coordinates [n, k] of vectors [n, m] along the axes. What lies outside the axes is lost."""
        kept = vectors.compress(self.mask, axis=1)
        return kept if self.directions is None else kept @ self.directions.T

    def vectors(self, coordinates: Floats) -> Floats:
        """The vectors [n, m] that have these coordinates [n, k]."""
        return self._with_pruned(coordinates if self.directions is None else coordinates @ self.directions)

    def uncovered(self, vectors: Floats) -> Floats:
        """The part of each vector [n, m] that lies where there is no noise."""
        return vectors - self.vectors(self.coordinates(vectors) * (self.variances > 0))

    def _with_pruned(self, kept: Floats) -> Floats:
        """Widen vectors [n, m'] to [n, m], with zeros for the pruned weights."""
        if kept.shape[1] == len(self.mask):
            return kept
        whole = np.zeros((len(kept), len(self.mask)))
        whole[:, self.mask] = kept
        return whole


@dataclass(frozen=True)
class FeatureNoise(Noise):
    """Noise for a linear model of F features, the same for each class, along `directions` [F + 1, F + 1].

    Pruned weights are set back to zero afterwards, which can only leak less.
    """

    directions: Floats

    @property
    def norm(self) -> float:
        each_weight = np.square(self.directions).T @ self.variances[: len(self.directions)]
        return math.sqrt((self._by_class(self.mask[None] * 1.0) * each_weight).sum())

    def draw_coordinates(self, count: int, randomness: Randomness) -> Floats:
        return self.coordinates(randomness.normal(count, len(self.mask))) * np.sqrt(self.variances)

    def coordinates(self, vectors: Floats) -> Floats:
        """The coordinates [n, classes × (F + 1)] of vectors [n, m]."""
        return (self._by_class(vectors) @ self.directions.T).reshape(len(vectors), -1)

    def vectors(self, coordinates: Floats) -> Floats:
        weights = coordinates.reshape(len(coordinates), -1, len(self.directions)) @ self.directions
        whole = np.concatenate([weights[:, :, :-1].reshape(len(weights), -1), weights[:, :, -1]], axis=1)
        return np.where(self.mask, whole, 0.0)

    def _by_class(self, vectors: Floats) -> Floats:
        """The vectors [n, m] as matrices [n, classes, F + 1], with the bias last."""
        classes = len(self.mask) // len(self.directions)
        matrix = vectors[:, :-classes].reshape(len(vectors), classes, -1)
        return np.concatenate([matrix, vectors[:, -classes:, None]], axis=2)
