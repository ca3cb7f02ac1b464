"""Calibrate Gaussian noise to the replicas.

Noise of covariance B, added to an output of covariance Σ, leaks at most ½ tr(Σ B⁻¹) nats about the secret
that produced the output (Xiao and Devadas, "PAC Privacy", 2023). Each function here sets that to a target.
"""

import dataclasses
import math
from typing import assert_never

import numpy as np
from scipy.linalg import svd
from scipy.special import stdtrit

from steadyfit.base.arrays import Floats, Mask
from steadyfit.mechanisms.noise import FeatureNoise, Noise
from steadyfit.spec.privacy import MIN_HELD_OUT, Privacy, Shape
from steadyfit.stability.deviation import deviations

CONFIDENCE = 0.95
# A direction that hardly moved while the shape was fitted is taken to have this share of the mean variance.
_LEAST_VARIANCE = 1e-6


def calibrate(
    parameters: Floats, entry: Privacy, pool_size: int, mask: Mask | None = None, public: Floats | None = None
) -> Noise:
    """The noise for `entry`, from replicas Θ [R, m] that were trained on a pool of `pool_size` records.

    A record is what joins a subset as one: a row, or a person with all their rows.

    `mask` [m] is False where a weight was pruned before training. The `feature` shape takes the `public` rows
    [n, features], as the linear layer gets them.
    """
    mask = np.ones(parameters.shape[1], dtype=bool) if mask is None else mask
    match entry.protects:
        case "replica":
            return _exact(parameters, mask, entry.shape, entry.budget)
        case "subset":
            return _estimated(parameters, mask, public, entry.shape, entry.budget)
        case "record":
            # Membership bits are independent, so their leaks sum to at most the subset's.
            return _estimated(parameters, mask, public, entry.shape, pool_size * entry.budget)
        case _:
            assert_never(entry.protects)


def _exact(parameters: Floats, mask: Mask, shape: Shape, target: float) -> Noise:
    """Σ = DᵀD/R is known. A direction of variance v_j gets √v_j · Σ_k √v_k / (2 target): the least in all."""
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


def _estimated(parameters: Floats, mask: Mask, public: Floats | None, shape: Shape, target: float) -> Noise:
    """B = s·S. The leak at s = 1 is bounded from above on replicas that took no part in fitting S."""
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
    """√v_j, with each variance first averaged with the mean of all, so that none is zero."""
    variances = np.square(deviations(parameters[:, mask])).mean(axis=0)
    profile: Floats = np.sqrt((variances + variances.mean()) / 2)
    return Noise(profile if profile.all() else np.ones_like(profile), mask)


def _feature_profile(parameters: Floats, mask: Mask, public: Floats) -> Noise:
    """√(v_j / h_j) in the eigenbasis of the public rows' second moment h, with v_j pooled over the classes.

    Of all noise along these axes that leaks the same, it moves the logits least.
    """
    x = np.pad(public.astype(np.float64), ((0, 0), (0, 1)), constant_values=1)
    moments, axes = np.linalg.eigh(x.T @ x / len(x))
    # n rows cannot show that other rows never go in a direction, so none counts for less than one row in n would.
    moments = np.maximum(moments, moments.mean() / len(x))
    frame = FeatureNoise(np.ones(len(mask)), mask, axes.T)
    variances = np.square(frame.coordinates(deviations(parameters))).reshape(-1, len(moments)).mean(axis=0)
    variances = np.maximum(variances, _LEAST_VARIANCE * variances.mean()) if variances.any() else np.ones_like(moments)
    return dataclasses.replace(frame, variances=np.tile(np.sqrt(variances / moments), len(mask) // len(moments)))
