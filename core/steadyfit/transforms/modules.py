"""The transforms that need no network, as modules that a release can carry.

They take float32 rows. Images are [n, channels, height, width], from 0 to `Pixels.max_value`.
"""

from typing import assert_never

import torch
from torch import Tensor, nn

from steadyfit.base.arrays import Array, Floats
from steadyfit.spec import transforms as kinds
from steadyfit.spec.dataset_info import Pixels
from steadyfit.spec.transforms import MAKES_FEATURES, Transform
from steadyfit.transforms.augmentation import luma


def row_map(transform: Transform, pixels: Pixels | None, fitted: dict[str, Array]) -> nn.Module:
    """Return the module that applies a transform to rows that `pixels` describes. `fitted` is what `fit` returned."""
    match transform:
        case kinds.Standardize() | kinds.Pca():
            return nn.Sequential(AsFeatures(pixels), _Affine(fitted["mean"], fitted["factors"]))
        case kinds.UnitNorm():
            return nn.Sequential(AsFeatures(pixels), _UnitNorm(transform.scale))
        case kinds.Downsample():
            return nn.AvgPool2d(transform.factor)
        case kinds.Grayscale():
            return _Luma()
        case kinds.Quantize():
            return _Quantize(transform.levels, fitted["low"], fitted["high"])
        case kinds.Backbone() | kinds.GaussianNoise():
            raise ValueError(f"{transform.kind} is not a plain map of rows")
        case _:
            assert_never(transform)


def pixels_after(transform: Transform, pixels: Pixels | None) -> Pixels | None:
    """Return how to normalize the images that a transform puts out, or None if it puts out features."""
    if pixels is None or isinstance(transform, MAKES_FEATURES):
        return None
    if not isinstance(transform, kinds.Grayscale):
        return pixels
    mean, std = luma(torch.tensor([pixels.mean, pixels.std], dtype=torch.float64)[:, :, None, None]).flatten().tolist()
    return Pixels(max_value=pixels.max_value, mean=(mean,), std=(std,))


def as_features(x: Array, pixels: Pixels | None) -> Floats:
    """Apply `AsFeatures` to an array, and return [n, features]."""
    return AsFeatures(pixels).forward(torch.from_numpy(x)).numpy()


class AsFeatures(nn.Module):
    """Flattens each row to a vector. Images are first normalized for each channel."""

    def __init__(self, pixels: Pixels | None) -> None:
        super().__init__()
        self._pixels = pixels

    def forward(self, x: Tensor) -> Tensor:
        if pixels := self._pixels:
            x = x.to(torch.float32, copy=True, memory_format=torch.contiguous_format)
            mean, std = pixels.max_value * x.new_tensor([pixels.mean, pixels.std])[:, :, None, None]
            x.sub_(mean).div_(std)
        return x.flatten(1)


class _Affine(nn.Module):
    """Centres, then applies `factors`: one for each feature, or a matrix [features, components]."""

    mean: Tensor
    factors: Tensor

    def __init__(self, mean: Array, factors: Array) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor(mean))
        self.register_buffer("factors", torch.tensor(factors))

    def forward(self, x: Tensor) -> Tensor:
        centred = x - self.mean
        return (centred @ self.factors if self.factors.ndim == 2 else centred * self.factors).to(x.dtype)


class _UnitNorm(nn.Module):
    """Scales each row to the Euclidean length `scale`. A row of zeros is left as it is."""

    def __init__(self, scale: float) -> None:
        super().__init__()
        self._scale = scale

    def forward(self, x: Tensor) -> Tensor:
        lengths = torch.linalg.vector_norm(x, dim=1, keepdim=True, dtype=torch.float64)
        return (x / torch.where(lengths > 0, lengths / self._scale, 1.0)).to(x.dtype)


class _Luma(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return luma(x)


class _Quantize(nn.Module):
    """Rounds to the nearest of `levels` evenly spaced values from `low` to `high`."""

    low: Tensor
    high: Tensor

    def __init__(self, levels: int, low: Array, high: Array) -> None:
        super().__init__()
        self._levels = levels
        self.register_buffer("low", torch.tensor(low))
        self.register_buffer("high", torch.tensor(high))

    def forward(self, x: Tensor) -> Tensor:
        step = (self.high - self.low) / (self._levels - 1)
        steps = (x.to(step.dtype).clamp(self.low, self.high) - self.low) / torch.where(step > 0, step, 1.0)
        return (self.low + steps.round() * step).to(x.dtype)
