"""How far the replicas lie apart. Everything here is computed in float64."""

from dataclasses import dataclass

import numpy as np
import torch

from steadyfit.arrays import Floats


@dataclass(frozen=True)
class Stability:
    deviation: float
    mean_norm: float
    percent_deviation: float
    eigenvalues: list[float]
    sqrt_eigenvalue_sum: float


def deviations(parameters: Floats) -> Floats:
    """D = Θ - μ, both [R, m]. Exactly zero when all replicas are the same."""
    # The mean of equal numbers can round away from them; the mean of their differences cannot.
    offsets = parameters.astype(np.float64)
    offsets -= offsets[0].copy()
    offsets -= offsets.mean(axis=0)
    return offsets


def measure_stability(parameters: Floats) -> Stability:
    """For Θ [R, m]: the mean of ‖D_r‖, the mean of ‖Θ_r‖, and the R-1 largest eigenvalues of D Dᵀ / R."""
    # In torch, because NumPy's own BLAS threads would fight with the engine's between epochs.
    offsets = torch.from_numpy(deviations(parameters))
    count = len(offsets)
    deviation = offsets.norm(dim=1).mean().item()
    mean_norm = torch.from_numpy(parameters).double().norm(dim=1).mean().item()
    eigenvalues = torch.linalg.eigvalsh(offsets @ offsets.T / count).flip(0)[: count - 1].clamp(min=0)
    return Stability(
        deviation=deviation,
        mean_norm=mean_norm,
        percent_deviation=100 * deviation / mean_norm if mean_norm else 0.0,
        eigenvalues=eigenvalues.tolist(),
        sqrt_eigenvalue_sum=eigenvalues.sqrt().sum().item(),
    )
