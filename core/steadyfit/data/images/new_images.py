"""Read the images that a released model is to predict, as its upload read the training images."""

import os
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from steadyfit.base.arrays import Array
from steadyfit.base.errors import DataError
from steadyfit.base.messages import listed, printable
from steadyfit.data.images.bit_depth import FULL_DEPTH, common_depth
from steadyfit.data.images.classes import is_other_file
from steadyfit.data.images.decoding import BrokenImage, ImageShape, Source, decode, depth_of
from steadyfit.spec.dataset_info import Pixels

GivenImage = str | os.PathLike[str] | Image.Image


def given_images(x: object) -> list[GivenImage] | None:
    """Return `x` as a list if it is a path or a PIL image, or a list, an array or an iterator of those; else None."""
    if isinstance(x, str | os.PathLike | Image.Image):
        return [x]
    is_of_objects = isinstance(x, list | tuple | Iterator) or getattr(getattr(x, "dtype", None), "kind", "f") in "OU"
    items = list(x) if is_of_objects and isinstance(x, Iterable) else []
    return items if items and all(isinstance(each, str | os.PathLike | Image.Image) for each in items) else None


def images_in(folder: Path) -> list[Path]:
    """Return the images in a folder and below it, sorted, without the files that an upload skips."""
    paths = sorted(
        path
        for path in folder.rglob("*")
        if path.is_file()
        and not is_other_file(path.name)
        and not any(name.startswith(".") or name == "__MACOSX" for name in path.relative_to(folder).parts)
    )
    if not paths:
        raise DataError(f"{printable(str(folder))} holds no images. Check the path.")
    return paths


def read_new_images(images: list[GivenImage], shape: tuple[int, ...], pixels: Pixels) -> Array:
    """Return the images as [n, *shape], from 0 to `pixels.max_value`. Raises `DataError`."""
    (channels, height, width), depth = shape, pixels.bit_depth or FULL_DEPTH
    x, used, broken = np.empty((len(images), *shape), np.uint8), [], []
    for row, image in enumerate(images):
        try:
            source = _source(image)
            if bits := depth_of(source):
                used.append(bits)
            x[row] = decode(source, ImageShape(width, height, channels == 1), depth)
        except BrokenImage as cause:
            broken.append(f"{f'image {row + 1}' if isinstance(image, Image.Image) else repr(str(image))} ({cause})")
    if broken:
        raise DataError(f"{len(broken):,} image(s) cannot be read: {listed(broken, 10)}. Replace or remove them.")
    _warn_of_another_depth(used, depth)
    return x if pixels.max_value == 255 else x * np.float32(pixels.max_value / 255)


def _source(image: GivenImage) -> Source:
    if isinstance(image, Image.Image):
        return image
    try:
        return Path(image).expanduser().read_bytes()
    except OSError as error:
        raise BrokenImage(error.strerror) from None


def _warn_of_another_depth(used: list[int], depth: int) -> None:
    remedy = "Save them as the training images were saved."
    if brighter := sum(bits > depth for bits in used):
        warnings.warn(
            f"{brighter:,} image(s) have values past the model's {depth} bits, which count as white. {remedy}",
            stacklevel=2,
        )
    elif used and common_depth(used) <= depth - 4:
        warnings.warn(
            f"These images use {common_depth(used)} bits and the model reads {depth}, so they look almost black to "
            f"it. {remedy}",
            stacklevel=2,
        )
