"""How far the replicas lie apart. Everything here is computed in float64."""

from collections.abc import Iterable

import numpy as np
import torch

from steadyfit.base.arrays import Floats
from steadyfit.stability.results import Stability

_ENTRIES_AT_ONCE = 2**22


def mean_model(parameters: Floats) -> Floats:
    """The mean μ [m] of the replicas Θ [R, m]. A parameter that all replicas share keeps its exact value."""
    first = parameters[0].astype(np.float64)
    mean: Floats = first + sum(row - first for row in parameters) / len(parameters)
    return mean


def deviations(parameters: Floats) -> Floats:
    """Each replica's offset from the mean, D = Θ - μ, as [R, m]. It is exactly zero when all replicas are the same."""
    # The mean of equal numbers can round away from them; the mean of their differences cannot.
    offsets = parameters.astype(np.float64)
    offsets -= offsets[0].copy()
    offsets -= offsets.mean(axis=0)
    return offsets


def measure_stability(parameters: Floats) -> Stability:
    """The stability of replicas Θ [R, m]: the means of ‖D_r‖ and ‖Θ_r‖, and the R-1 top eigenvalues of D Dᵀ / R."""
    width = max(_ENTRIES_AT_ONCE // len(parameters), 1)
    return measure_in_parts(parameters[:, start : start + width] for start in range(0, parameters.shape[1], width))


def measure_in_parts(parts: Iterable[Floats]) -> Stability:
    """The stability of replicas whose Θ is given a few columns at a time."""
    # In torch, because NumPy's own BLAS threads would fight with the engine's between epochs.
    gram = squared_norms = torch.zeros((), dtype=torch.float64)
    for part in parts:
        offsets = torch.from_numpy(deviations(part))
        gram = gram + offsets @ offsets.T
        squared_norms = squared_norms + torch.from_numpy(part).double().square().sum(dim=1)
    count = len(gram)
    deviation, mean_norm = gram.diagonal().sqrt().mean().item(), squared_norms.sqrt().mean().item()
    eigenvalues = torch.linalg.eigvalsh(gram / count).flip(0)[: count - 1].clamp(min=0)
    return Stability(
        deviation=deviation,
        mean_norm=mean_norm,
        percent_deviation=100 * deviation / mean_norm if mean_norm else 0.0,
        eigenvalues=eigenvalues.tolist(),
        sqrt_eigenvalue_sum=eigenvalues.sqrt().sum().item(),
    )
