"""What the transforms learn from the public rows. All of it is float64."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch

from steadyfit.base.arrays import Array, Floats
from steadyfit.base.cache import Arrays, cached
from steadyfit.base.errors import FieldError, SpecError
from steadyfit.spec.dataset_info import Pixels
from steadyfit.spec.transforms import Pca, Quantize, Standardize, Transform
from steadyfit.transforms.modules import as_features

_Path = tuple[str | int, ...]
# A spread this far below the values' size is float32 rounding, which scaling up would turn into a feature.
_NEGLIGIBLE = 1e-6


def fit(transform: Transform, pixels: Pixels | None, public: Callable[[], Array], at: _Path, cache: Path) -> Arrays:
    """Return the arrays that a transform learns from the public rows, or {} if it learns nothing.

    `public` is called only if those rows are needed. `at` is the transform's path in the spec, for errors.
    """
    match transform:
        case Standardize():
            return _standardize(as_features(public(), pixels))
        case Pca():
            return _pca(as_features(public(), pixels), transform, at, cache)
        case Quantize():
            ends = np.array([[0], [pixels.max_value]]) if pixels else public()
            return {"low": ends.min(axis=0).astype(np.float64), "high": ends.max(axis=0).astype(np.float64)}
        case _:
            return {}


def _standardize(public: Floats) -> Arrays:
    """Return each feature's mean and 1 / std. A feature that is constant on the public rows is only centred."""
    mean, std = public.mean(axis=0, dtype=np.float64), public.std(axis=0, dtype=np.float64)
    return {"mean": mean, "factors": 1 / np.where(std > _NEGLIGIBLE * np.abs(mean), std, 1)}


def _pca(public: Floats, pca: Pca, at: _Path, cache: Path) -> Arrays:
    """Return the mean and the projection [features, components].

    As in scikit-learn, variances divide by n - 1, and each component's largest entry is positive.
    """
    found = cached(
        cache, {"public": public, "components": np.array(pca.components)}, lambda: _principal_axes(public, pca)
    )
    spreads = found["spreads"]
    rank = int((spreads > _NEGLIGIBLE * max(spreads[0], np.abs(found["mean"]).max())).sum())
    if pca.components > (most := rank if pca.whiten else len(spreads)):
        reason = f"The public rows vary in only {most} directions here. Use at most {most}."
        raise SpecError([FieldError((*at, "components"), reason)])
    return {"mean": found["mean"], "factors": np.ascontiguousarray(found["axes"].T / (spreads if pca.whiten else 1))}


def _principal_axes(public: Floats, pca: Pca) -> Arrays:
    """Return the mean, the leading axes [components, features], and the standard deviation along each axis."""
    x = torch.from_numpy(public).double()
    mean = x.mean(dim=0)
    _, singular_values, axes = torch.linalg.svd(x - mean, full_matrices=False)
    axes = axes[: pca.components]
    axes *= axes.gather(1, axes.abs().argmax(dim=1, keepdim=True)).sign()
    spreads = singular_values[: pca.components] / (len(x) - 1) ** 0.5
    return {"mean": mean.numpy(), "axes": axes.numpy(), "spreads": spreads.numpy()}
