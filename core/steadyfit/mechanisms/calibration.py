"""Calibrate Gaussian noise to the replicas.

Noise of covariance B, added to an output of covariance Σ, leaks at most ½ tr(Σ B⁻¹) nats about the secret
that produced the output (Xiao and Devadas, "PAC Privacy", 2023). Each function here sets that to a target.
"""

import dataclasses
import math
from dataclasses import dataclass
from typing import assert_never

import numpy as np
from scipy.linalg import svd
from scipy.special import stdtrit

from steadyfit.base.arrays import Floats, Mask
from steadyfit.mechanisms.noise import FeatureNoise, Noise
from steadyfit.spec.privacy import MIN_HELD_OUT, Shape
from steadyfit.stability.deviation import deviations

CONFIDENCE = 0.95
# A direction that hardly moved while the shape was fitted is taken to have this share of the mean variance.
_LEAST_VARIANCE = 1e-6


@dataclass(frozen=True)
class CalibrationData:
    """The replicas that noise is calibrated on, and what else its size and shape depend on."""

    parameters: Floats
    """Θ [R, m]."""
    pool_size: int
    """The records in the pool. A record is what joins a subset as one: a row, or a person with all their rows."""
    mask: Mask | None = None
    """[m]: False where a weight was pruned before training."""
    public: Floats | None = None
    """For the `feature` shape, the public rows [n, features] as the linear layer gets them."""

    @property
    def noised(self) -> Mask:
        """[m]: which parameters get noise."""
        return np.ones(self.parameters.shape[1], dtype=bool) if self.mask is None else self.mask


def exact_noise(replicas: CalibrationData, shape: Shape, target: float) -> Noise:
    """The noise that leaks exactly `target` nats about which of the replicas was noised.

    Their covariance Σ = DᵀD/R is known. A direction of variance v_j gets noise of variance
    √v_j · Σ_k √v_k / (2 target), which is the least in all.
    """
    parameters, mask = replicas.parameters, replicas.noised
    offsets = deviations(parameters.compress(mask, axis=1))
    count, size = offsets.shape
    directions = None
    match shape:
        case "isotropic":
            return Noise(np.full(size, np.square(offsets, out=offsets).sum() / count / (2 * target)), mask)
        case "diagonal":
            spreads = np.sqrt(np.square(offsets, out=offsets).mean(axis=0))
        case "eigen":
            axes, singular_values, _ = svd(offsets.T, full_matrices=False, overwrite_a=True)  # which copies nothing
            spreads, directions = singular_values[: count - 1] / math.sqrt(count), axes.T[: count - 1]
        case "feature":
            raise ValueError("the feature shape is for estimated noise")
        case _:
            assert_never(shape)
    return Noise(spreads * spreads.sum() / (2 * target), mask, directions)


def estimated_noise(replicas: CalibrationData, shape: Shape, target: float) -> Noise:
    """The noise that leaks at most `target` nats about a fresh model's subset, at a nominal 95% confidence.

    Its covariance is B = s·S, for a profile S of this shape and a scale s. The leak at s = 1 is bounded from above on
    replicas that took no part in fitting S.
    """
    parameters, mask, public = replicas.parameters, replicas.noised, replicas.public
    fitting, held_out = np.split(parameters, [0 if shape == "isotropic" else len(parameters) // 2])
    match shape:
        case "isotropic":
            profile = Noise(np.ones(int(mask.sum())), mask)
        case "diagonal":
            profile = _diagonal_profile(fitting, mask)
        case "feature":
            assert public is not None
            profile = _feature_profile(fitting, mask, public)
        case "eigen":
            raise ValueError("eigen noise leaves most directions of a fresh model uncovered")
        case _:
            assert_never(shape)
    k = len(held_out)
    if k < MIN_HELD_OUT:
        raise ValueError(f"an estimate needs {MIN_HELD_OUT} held-out replicas, not {k}")
    offsets = profile.coordinates(deviations(held_out))
    leaks = 0.5 * (np.square(offsets, out=offsets) @ (1 / profile.variances)) * k / (k - 1)
    upper_bound = leaks.mean() + stdtrit(k - 1, CONFIDENCE) * leaks.std(ddof=1) / math.sqrt(k)
    return dataclasses.replace(profile, variances=profile.variances * upper_bound / target)


def _diagonal_profile(parameters: Floats, mask: Mask) -> Noise:
    """Noise of variance √v_j for a parameter of variance v_j, with each v_j
    first averaged with the mean of all, so that none is zero.
    """
    variances = np.square(deviations(parameters[:, mask])).mean(axis=0)
    profile: Floats = np.sqrt((variances + variances.mean()) / 2)
    return Noise(profile if profile.all() else np.ones_like(profile), mask)


def _feature_profile(parameters: Floats, mask: Mask, public: Floats) -> Noise:
    """Noise of variance √(v_j / h_j) along the eigenvectors of the public rows' second moment h.

    v_j is the replicas' variance along one, pooled over the classes. Of all noise along these axes that leaks the
    same, this moves the logits least.
    """
    x = np.pad(public.astype(np.float64), ((0, 0), (0, 1)), constant_values=1)
    moments, axes = np.linalg.eigh(x.T @ x / len(x))
    # n rows cannot show that other rows never go in a direction, so none counts for less than one row in n would.
    moments = np.maximum(moments, moments.mean() / len(x))
    frame = FeatureNoise(np.ones(len(mask)), mask, axes.T)
    variances = np.square(frame.coordinates(deviations(parameters))).reshape(-1, len(moments)).mean(axis=0)
    variances = np.maximum(variances, _LEAST_VARIANCE * variances.mean()) if variances.any() else np.ones_like(moments)
    return dataclasses.replace(frame, variances=np.tile(np.sqrt(variances / moments), len(mask) // len(moments)))
