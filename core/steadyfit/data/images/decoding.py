"""Decode one image file to pixels of a given size."""

import io
import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from steadyfit.base.arrays import Array
from steadyfit.data.images.bit_depth import bits_used, upright_in_8_bits

# Pillow reads others too, some by running another program.
_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM")
_DECODE_ERRORS = (OSError, ValueError, SyntaxError, EOFError, TypeError, IndexError, struct.error)
_TOO_LARGE = (Image.DecompressionBombError, Image.DecompressionBombWarning)
_SIDEWAYS = (5, 6, 7, 8)

Source = bytes | Image.Image


class BrokenImage(Exception):
    """An image cannot be decoded. The message says why, in a few words."""


@dataclass(frozen=True)
class ImageShape:
    """An image's size in pixels, and whether it has one channel or three."""

    width: int
    height: int
    is_grey: bool


def shape_of(content: bytes) -> ImageShape:
    """Return the shape that the image has when it is upright. Raises `BrokenImage`."""
    with _opened(content) as image:
        is_sideways = image.format != "TIFF" and image.getexif().get(ExifTags.Base.Orientation) in _SIDEWAYS
        width, height = reversed(image.size) if is_sideways else image.size
        palette = np.reshape(image.getpalette() or (), (-1, 3)) if image.mode == "P" else None
        is_grey = Image.getmodebase(image.mode) == "L" if palette is None else not np.ptp(palette, axis=1).any()
        return ImageShape(width, height, is_grey)


def depth_of(source: Source) -> int | None:
    """Return how many bits a 16-bit image uses, or None for any other. Raises `BrokenImage`."""
    with _opened(source) as image:
        return bits_used(image)


def decode(source: Source, target: ImageShape, depth: int) -> Array:
    """Return the image as uint8 [channels, height, width], a 16-bit one read at `depth` bits. Raises `BrokenImage`.

    It is turned upright, laid on white if it is transparent, scaled to cover `target`, and cropped in the middle.
    """
    with _opened(source) as opened:
        image = upright_in_8_bits(opened, depth)
        if image.mode in ("I", "F"):
            raise BrokenImage("its 32-bit pixels have no known white")
        if image.has_transparency_data:
            image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
        image = image.convert("L" if target.is_grey else "RGB")
        if image.size != (target.width, target.height):
            image = ImageOps.fit(image, (target.width, target.height), Image.Resampling.BICUBIC)
        return np.atleast_3d(np.asarray(image)).transpose(2, 0, 1)


@contextmanager
def _opened(source: Source) -> Iterator[Image.Image]:
    """Open an image, and turn Pillow's errors, there or in the block, into `BrokenImage`."""
    try:
        with warnings.catch_warnings(action="ignore"):  # about metadata, mostly
            warnings.simplefilter("error", Image.DecompressionBombWarning)
            if isinstance(source, Image.Image):
                yield source
                return
            with Image.open(io.BytesIO(source), formats=_FORMATS) as image:
                yield image
    except UnidentifiedImageError:
        raise BrokenImage("not PNG, JPEG, BMP, GIF, TIFF, WebP or PNM") from None
    except _TOO_LARGE:
        raise BrokenImage(f"over {Image.MAX_IMAGE_PIXELS:,} pixels") from None
    except _DECODE_ERRORS:
        raise BrokenImage("cut off or damaged") from None
