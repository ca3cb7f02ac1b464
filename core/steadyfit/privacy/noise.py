"""Calibrate Gaussian noise to the replicas.

Noise of covariance B, added to an output of covariance Σ, leaks at most ½ tr(Σ B⁻¹) nats about the secret
that produced the output (Xiao and Devadas, "PAC Privacy", 2023). Each function here sets that to a target.
"""

import math
from dataclasses import dataclass
from typing import assert_never

import numpy as np
from scipy.special import stdtrit

from steadyfit.arrays import Floats, Mask
from steadyfit.spec.privacy import MIN_HELD_OUT, Privacy, Shape
from steadyfit.stability import deviations

CONFIDENCE = 0.95


@dataclass(frozen=True)
class Noise:
    """Independent Gaussians with these `variances`, along orthonormal `directions` [k, m] or else the axes."""

    variances: Floats
    directions: Floats | None = None

    @property
    def norm(self) -> float:
        """√tr B."""
        return math.sqrt(self.variances.sum())

    def color(self, white: Floats) -> Floats:
        """Standard normal draws [n, m] to draws of this noise: z ↦ B^½ z.

        The symmetric root makes a draw independent of the signs that a decomposition gave the directions.
        """
        scales = np.sqrt(self.variances)
        if self.directions is None:
            return white * scales
        return (white @ self.directions.T * scales) @ self.directions


def noised(models: Floats, noise: Noise, mask: Mask | None, source: np.random.Generator) -> Floats:
    """Models [n, m], each with its own draw, in float64. With a `mask`, the noise covers only where that is True."""
    result = models.astype(np.float64)
    covered = slice(None) if mask is None else mask
    result[:, covered] += noise.color(source.standard_normal(result[:, covered].shape))
    return result


def calibrate(parameters: Floats, entry: Privacy, pool_size: int) -> Noise:
    """The noise for `entry`, from replicas Θ [R, m] that were trained on a pool of `pool_size` records."""
    match entry.protects:
        case "replica":
            return _exact(parameters, entry.shape, entry.budget)
        case "subset":
            return _estimated(parameters, entry.shape, entry.budget)
        case "record":
            # Membership bits are independent, so their leaks sum to at most the subset's.
            return _estimated(parameters, entry.shape, pool_size * entry.budget)
        case _:
            assert_never(entry.protects)


def _exact(parameters: Floats, shape: Shape, target: float) -> Noise:
    """Σ = DᵀD/R is known. A direction of variance v_j gets √v_j · Σ_k √v_k / (2 target): the least in all."""
    offsets = deviations(parameters)
    count, size = offsets.shape
    directions = None
    match shape:
        case "isotropic":
            return Noise(np.full(size, np.square(offsets).sum() / count / (2 * target)))
        case "diagonal":
            spreads = np.sqrt(np.square(offsets).mean(axis=0))
        case "eigen":
            _, singular_values, axes = np.linalg.svd(offsets, full_matrices=False)
            spreads, directions = singular_values[: count - 1] / math.sqrt(count), axes[: count - 1]
        case _:
            assert_never(shape)
    return Noise(spreads * spreads.sum() / (2 * target), directions)


def _estimated(parameters: Floats, shape: Shape, target: float) -> Noise:
    """B = s·S. The leak at s = 1 is bounded from above on replicas that took no part in fitting S."""
    profile: Floats
    match shape:
        case "isotropic":
            profile, held_out = np.ones(parameters.shape[1]), parameters
        case "diagonal":
            half = len(parameters) // 2
            profile, held_out = _diagonal_profile(parameters[:half]), parameters[half:]
        case "eigen":
            raise ValueError("eigen noise leaves most directions of a fresh model uncovered")
        case _:
            assert_never(shape)
    k = len(held_out)
    if k < MIN_HELD_OUT:
        raise ValueError(f"an estimate needs {MIN_HELD_OUT} held-out replicas, not {k}")
    leaks = 0.5 * (np.square(deviations(held_out)) / profile).sum(axis=1) * k / (k - 1)
    upper_bound = leaks.mean() + stdtrit(k - 1, CONFIDENCE) * leaks.std(ddof=1) / math.sqrt(k)
    return Noise(profile * upper_bound / target)


def _diagonal_profile(parameters: Floats) -> Floats:
    """√v_j, with each variance first averaged with the mean of all, so that none is zero."""
    variances = np.square(deviations(parameters)).mean(axis=0)
    profile: Floats = np.sqrt((variances + variances.mean()) / 2)
    return profile if profile.all() else np.ones_like(profile)
