"""The transforms that need no network. Images are [n, channels, height, width], from 0 to `Pixels.white`."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional

from steadyfit.arrays import Array, Floats
from steadyfit.cache import cached
from steadyfit.data.augment import luma
from steadyfit.data.dataset import Pixels
from steadyfit.errors import FieldError, SpecError
from steadyfit.spec.transforms import Pca

RowMap = Callable[[Array], Floats]
# A spread this far below the values' size is float32 rounding, which scaling up would turn into a feature.
_NEGLIGIBLE = 1e-6


def as_features(x: Array, pixels: Pixels | None) -> Floats:
    """Flat float32 rows. Images are normalized for each channel."""
    if pixels:
        x = x.astype(np.float32, order="C")
        x -= (pixels.white * np.array(pixels.mean, dtype=np.float32))[:, None, None]
        x /= (pixels.white * np.array(pixels.std, dtype=np.float32))[:, None, None]
    return x.reshape(len(x), -1)


def downsample(images: Array, factor: int) -> Floats:
    return functional.avg_pool2d(torch.from_numpy(images).float(), factor).numpy()


def grayscale(images: Array) -> Floats:
    return luma(torch.from_numpy(images).float()).numpy()


def gray_pixels(pixels: Pixels) -> Pixels:
    mean, std = luma(torch.tensor([pixels.mean, pixels.std], dtype=torch.float64)[:, :, None, None]).flatten().tolist()
    return Pixels(white=pixels.white, mean=(mean,), std=(std,))


def quantize(x: Array, levels: int, low: Floats | float, high: Floats | float) -> Floats:
    """To the nearest of `levels` evenly spaced values from `low` to `high`."""
    step = (np.asarray(high, dtype=np.float64) - low) / (levels - 1)
    steps = np.rint((np.clip(x.astype(np.float64), low, high) - low) / np.where(step > 0, step, 1))
    rounded: Floats = (low + steps * step).astype(np.float32)
    return rounded


def unit_norm(x: Floats, scale: float) -> Floats:
    """A row of zeros stays one."""
    lengths = np.linalg.norm(x.astype(np.float64), axis=1, keepdims=True)
    scaled: Floats = (x * (scale / np.where(lengths > 0, lengths, 1))).astype(np.float32)
    return scaled


def fit_standardize(public: Floats) -> RowMap:
    """A feature that is constant on the public rows is only centred."""
    mean, std = public.mean(axis=0, dtype=np.float64), public.std(axis=0, dtype=np.float64)
    scale = np.where(std > _NEGLIGIBLE * np.abs(mean), std, 1)
    return lambda x: ((x - mean) / scale).astype(np.float32)


def fit_pca(public: Floats, pca: Pca, at: tuple[str | int, ...], cache: Path) -> RowMap:
    """As scikit-learn's: variances divide by n - 1, and each component's largest entry is positive."""
    fit = cached(cache, {"public": public, "components": np.array(pca.components)}, lambda: _axes(public, pca))
    spreads = fit["spreads"]
    rank = int((spreads > _NEGLIGIBLE * max(spreads[0], np.abs(fit["mean"]).max())).sum())
    if pca.components > (most := rank if pca.whiten else len(spreads)):
        reason = f"The public rows vary in only {most} directions here. Use at most {most}."
        raise SpecError([FieldError((*at, "components"), reason)])
    mean = torch.from_numpy(fit["mean"])
    projection = torch.from_numpy(fit["axes"].T / (spreads if pca.whiten else 1))
    return lambda x: ((torch.from_numpy(x) - mean) @ projection).float().numpy()


def _axes(public: Floats, pca: Pca) -> dict[str, Array]:
    x = torch.from_numpy(public).double()
    mean = x.mean(dim=0)
    _, singular_values, axes = torch.linalg.svd(x - mean, full_matrices=False)
    axes = axes[: pca.components]
    axes *= axes.gather(1, axes.abs().argmax(dim=1, keepdim=True)).sign()
    spreads = singular_values[: pca.components] / (len(x) - 1) ** 0.5
    return {"mean": mean.numpy(), "axes": axes.numpy(), "spreads": spreads.numpy()}
