"""Augment a batch of images [n, channels, height, width], with values from 0 to 1, on their device.

What happens to an image depends on its own row of draws alone, and never on the rest of its batch.
"""

from collections.abc import Callable, Sequence
from typing import assert_never

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from steadyfit.base.arrays import Floats
from steadyfit.base.devices import send
from steadyfit.base.random_streams import stream, uniform
from steadyfit.spec.transforms import Augmentation

# Each augmentation's columns in a row of draws.
_COLUMNS: dict[Augmentation, slice] = {
    "crop": slice(0, 2),
    "flip": slice(2, 3),
    "color_jitter": slice(3, 6),
    "rand_augment": slice(6, 10),
}
_JITTER = 0.4
# RandAugment's customary magnitude: 9 on a scale from 0 to 30.
_MAGNITUDE = 9 / 30


def augment_draws(seed: int, epoch: int, copy: int, records: int) -> Floats:
    """Return the uniform numbers [records, 10] that decide how each record is augmented in this epoch and copy.

    Every replica that has the record uses the same row.
    """
    return uniform(stream(seed, f"augment copy {copy}", epoch), records, 10)


def augment(x: Tensor, names: Sequence[Augmentation], draws: Floats) -> Tensor:
    """Apply the named augmentations in order. `draws` has a row of `augment_draws` for each image."""
    for name in names:
        own = draws[:, _COLUMNS[name]]
        match name:
            case "crop":
                x = _crop(x, own)
            case "flip":
                x = torch.where(_per_image(own[:, 0] < 0.5, x), x.flip(3), x)
            case "color_jitter":
                x = _color_jitter(x, 1 + _JITTER * (2 * own - 1))
            case "rand_augment":
                x = _random_operation(_random_operation(x, own[:, :2]), own[:, 2:])
            case _:
                assert_never(name)
    return x


def luma(x: Tensor) -> Tensor:
    """Return the images in grayscale [n, 1, height, width], by the weights of ITU-R 601."""
    return x if x.shape[1] == 1 else (0.299 * x[:, 0] + 0.587 * x[:, 1] + 0.114 * x[:, 2])[:, None]


def _per_image(values: np.ndarray, x: Tensor) -> Tensor:
    """Turn one value for each image into a tensor [n, 1, 1, 1] that broadcasts against `x`."""
    return send(values, x.device).to(torch.bool if values.dtype == bool else x.dtype)[:, None, None, None]


def _crop(x: Tensor, draws: Floats) -> Tensor:
    """Pad with black by an eighth of the side (4 pixels for CIFAR), and cut out a window of the old size."""
    height, width = x.shape[2:]
    margin = max(min(height, width) // 8, 1)
    windows = functional.pad(x, (margin,) * 4).unfold(2, height, 1).unfold(3, width, 1)
    top, left = send((draws * (2 * margin + 1)).astype(np.int64), x.device).T
    return windows[torch.arange(len(x), device=x.device), :, top, left]


def _color_jitter(x: Tensor, factors: Floats) -> Tensor:
    """Scale each image's brightness, then its contrast, then its saturation, by `factors` [n, 3]."""
    brightness, contrast, saturation = (_per_image(factor, x) for factor in factors.T)
    x = (x * brightness).clamp(0, 1)
    x = torch.lerp(luma(x).mean(dim=(1, 2, 3), keepdim=True), x, contrast).clamp(0, 1)
    return torch.lerp(luma(x), x, saturation).clamp(0, 1)


def _random_operation(x: Tensor, draws: Floats) -> Tensor:
    """Apply one of RandAugment's operations to each image. `draws` [n, 2] choose the operation and its sign.

    The magnitude is fixed but for its sign, so all images that drew the same operation go through it together.
    """
    operations = _operations(*x.shape[2:])
    choices = 2 * (draws[:, 0] * len(operations)).astype(np.int64) + (draws[:, 1] < 0.5)
    x = x.clamp(0, 1)
    for choice in np.unique(choices):
        rows = send(np.flatnonzero(choices == choice), x.device)
        x[rows] = operations[choice // 2](x[rows], -_MAGNITUDE if choice % 2 else _MAGNITUDE)
    return x


def _operations(height: int, width: int) -> list[Callable[[Tensor, float], Tensor]]:
    """Return RandAugment's fourteen operations (Cubuk et al., 2020), at torchvision's strengths.

    Each takes images and a signed magnitude m.
    """
    from torchvision.transforms.v2 import functional as tv  # takes over a second to import

    def affine(x: Tensor, shift: Sequence[float] = (0, 0), slope: Sequence[float] = (0, 0)) -> Tensor:
        shear = np.degrees(np.arctan(slope)).tolist()
        moved: Tensor = tv.affine(x, 0.0, [int(pixels) for pixels in shift], 1.0, shear, center=[0, 0])
        return moved

    return [
        lambda x, m: x,
        lambda x, m: affine(x, slope=(0.3 * m, 0)),
        lambda x, m: affine(x, slope=(0, 0.3 * m)),
        lambda x, m: affine(x, shift=(150 / 331 * width * m, 0)),
        lambda x, m: affine(x, shift=(0, 150 / 331 * height * m)),
        lambda x, m: tv.rotate(x, 30 * m),
        lambda x, m: tv.adjust_brightness(x, 1 + 0.9 * m),
        lambda x, m: tv.adjust_saturation(x, 1 + 0.9 * m),
        lambda x, m: tv.adjust_contrast(x, 1 + 0.9 * m),
        lambda x, m: tv.adjust_sharpness(x, 1 + 0.9 * m),
        lambda x, m: tv.posterize(x, 8 - round(4 * abs(m))),
        lambda x, m: tv.solarize(x, 1 - abs(m)),
        lambda x, m: tv.autocontrast(x),
        lambda x, m: tv.equalize(x),
    ]
