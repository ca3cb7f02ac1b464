"""How far the replicas lie apart. Everything here is computed in float64."""

from collections.abc import Iterable

import numpy as np
import torch

from steadyfit.base.arrays import Floats
from steadyfit.base.threads import map_in_order, single_threaded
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


@single_threaded
def measure_stability(parameters: Floats) -> Stability:
    """The stability of replicas Θ [R, m]: the means of ‖D_r‖ and ‖Θ_r‖, and the R-1 top eigenvalues of D Dᵀ / R."""
    width = max(_ENTRIES_AT_ONCE // len(parameters), 1)
    parts, sums = (parameters[:, start : start + width] for start in range(0, parameters.shape[1], width)), _Sums()
    map_in_order(_products, parts, sums.add)
    return sums.stability()


def measure_in_parts(parts: Iterable[Floats]) -> Stability:
    """The stability of replicas whose Θ is given a few columns at a time."""
    sums = _Sums()
    for part in parts:
        sums.add(_products(part))
    return sums.stability()


def _products(part: Floats) -> tuple[torch.Tensor, torch.Tensor]:
    """What some columns of Θ add to D Dᵀ, and to each replica's squared norm."""
    # In torch, because NumPy's own BLAS threads would fight with the engine's between epochs.
    offsets = torch.from_numpy(deviations(part))
    return offsets @ offsets.T, torch.from_numpy(part).double().square().sum(dim=1)


class _Sums:
    """The `_products` of all columns so far."""

    def __init__(self) -> None:
        self._gram = self._squared_norms = torch.zeros((), dtype=torch.float64)

    def add(self, products: tuple[torch.Tensor, torch.Tensor]) -> None:
        self._gram, self._squared_norms = self._gram + products[0], self._squared_norms + products[1]

    def stability(self) -> Stability:
        gram, count = self._gram, len(self._gram)
        deviation, mean_norm = gram.diagonal().sqrt().mean().item(), self._squared_norms.sqrt().mean().item()
        eigenvalues = torch.linalg.eigvalsh(gram / count).flip(0)[: count - 1].clamp(min=0)
        return Stability(
            deviation=deviation,
            mean_norm=mean_norm,
            percent_deviation=100 * deviation / mean_norm if mean_norm else 0.0,
            eigenvalues=eigenvalues.tolist(),
            sqrt_eigenvalue_sum=eigenvalues.sqrt().sum().item(),
        )
