"""Images that are stored in 16 bits, of which cameras and scanners often use only 10, 12 or 14."""

import io
import re
import sys
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageFile, ImageOps

from steadyfit.base.arrays import Array

FULL_DEPTH = 16
_DEPTHS = (8, 10, 12, 14, FULL_DEPTH)
# So many images must need a depth, so that one hot pixel or one private image does not darken all the others.
_ENOUGH_IMAGES = 10
_COLOUR = re.compile(r"(RGB[AX]?);16([BLN])")


def bits_used(image: Image.Image) -> int | None:
    """Return the least usual depth that holds the image's brightest value, or None if it is not stored in 16 bits."""
    if (values := _values(image)) is None:
        return None
    return next(depth for depth in _DEPTHS if int(values.max()) < 2**depth)


def common_depth(used: Sequence[int]) -> int:
    """Return the greatest depth that ten of the images need, or of fewer than twenty that half of them need."""
    return sorted(used, reverse=True)[min(_ENOUGH_IMAGES - 1, (len(used) - 1) // 2)] if used else FULL_DEPTH


def upright_in_8_bits(image: Image.Image, depth: int) -> Image.Image:
    """Return the image upright. If it is stored in 16 bits, the largest value of `depth` bits becomes 255."""
    # Pillow itself keeps a colour's high byte, which at the full depth is all that is needed.
    values = _values(image) if depth < FULL_DEPTH or _is_16_bit_grey(image) else None
    upright = ImageOps.exif_transpose(image)
    if values is None:
        return upright
    scaled = Image.fromarray(np.minimum(values / (2**depth - 1) * 255, 255).round().astype(np.uint8))
    if upright.mode == "RGBA":
        scaled.putalpha(upright.getchannel("A"))
    return scaled


def _is_16_bit_grey(image: Image.Image) -> bool:
    return image.mode.startswith("I;16") or (image.mode == "I" and image.format == "PPM")


def _values(image: Image.Image) -> Array | None:
    """Return the upright image's 16-bit values, [height, width] or [height, width, 3]; or None if it has none."""
    if _is_16_bit_grey(image):
        return np.asarray(ImageOps.exif_transpose(image))
    if not isinstance(image, ImageFile.ImageFile) or not image.tile or image.fp is None:
        return None
    args = image.tile[0].args
    if not (stored := _COLOUR.fullmatch(str(args[0] if isinstance(args, tuple) and args else args))):
        return None
    image.fp.seek(0)
    content, orders = image.fp.read(), "BL" if stored[2].replace("N", sys.byteorder[0].upper()) == "B" else "LB"
    high, low = (_one_byte(content, image.tell(), f"{stored[1]};16{order}") for order in orders)
    values: Array = high.astype(np.uint16) * 256 + low
    return values


def _one_byte(content: bytes, frame: int, raw_mode: str) -> Array:
    """Return one byte of each value of a 16-bit colour image, as [height, width, 3].

    Pillow has no mode for such an image, and keeps the byte that it is told is the high one.
    """
    with Image.open(io.BytesIO(content), formats=("PNG", "TIFF")) as image:
        image.seek(frame)
        image.tile = [
            tile._replace(args=(raw_mode, *tile.args[1:]) if isinstance(tile.args, tuple) else raw_mode)
            for tile in image.tile
        ]
        return np.asarray(ImageOps.exif_transpose(image))[:, :, :3]
