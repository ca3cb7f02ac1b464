"""The entries of `data.transforms` and `data.augment`."""

import os
import re
from typing import Annotated, Literal, get_args

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    StrictBool,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    field_validator,
)

from steadyfit.spec.base import WHOLE, Number, Positive, PositiveRowCount, Section
from steadyfit.spec.models import ConvNetKind, ImageSize, TimmName
from steadyfit.spec.training import Sgd

Augmentation = Literal["crop", "flip", "color_jitter", "rand_augment"]

# The one repository outside timm's that a spec may name, and the side of its patches in pixels.
DINOV2 = "facebook/dinov2-small"
DINOV2_PATCH = 14


def _each_once(names: tuple[Augmentation, ...]) -> tuple[Augmentation, ...]:
    if len(set(names)) < len(names):
        raise ValueError("List each augmentation once.")
    return names


def _path_as_text(name: object) -> object:
    return os.fspath(name) if isinstance(name, os.PathLike) else name


Augmentations = Annotated[tuple[Augmentation, ...], AfterValidator(_each_once)]
DatasetName = Annotated[str, Field(min_length=1, max_length=1000), BeforeValidator(_path_as_text)]


class BackboneTraining(Sgd):
    """Train a backbone from scratch on another data set, all of which is treated as public."""

    dataset: DatasetName
    """A public data set of images, such as `cifar100`. It must share no row with the private pool."""
    sha256: str | None = Field(default=None, max_length=64)
    """That data set's hash, filled in at submission. If given, the data set must have this hash."""
    size: PositiveRowCount | None = None
    """Use only this many of its training rows; null uses all."""
    augment: Augmentations = ()
    """How its images are augmented."""


class Backbone(Section):
    """Replace each image by the pooled features of a frozen network."""

    kind: Literal["backbone"]
    """Selects this transform."""
    model: TimmName
    """A timm model, such as `timm/resnet18.a1_in1k`, or `facebook/dinov2-small`. With `weights` or `pretrain`, also
    `cnn`, `resnet8`, `resnet20` or `vgg19`."""
    weights: str | None = Field(default=None, max_length=200)
    """The name of a `.safetensors` file in the worker's STEADYFIT_DATA_DIR, to use in place of the hub's weights."""
    pretrain: BackboneTraining | None = None
    """Train the backbone here, once, in place of using the hub's weights."""
    image_size: ImageSize = Field(
        default_factory=lambda it: 32 if it["pretrain"] or it.get("model") in get_args(ConvNetKind) else 224,
        validate_default=True,
    )
    """Images are resized (bicubic) to a square of this many pixels a side. Left out, it is 32 with `pretrain`
    or one of the four networks above, and otherwise 224. `facebook/dinov2-small` needs a multiple of 14."""

    @field_validator("model", mode="wrap")
    @classmethod
    def _admit_dinov2(cls, name: object, as_timm_name: ValidatorFunctionWrapHandler) -> object:
        if name == DINOV2:
            return DINOV2
        if isinstance(name, str) and name.lower().startswith("facebook/"):
            raise ValueError(f"Give {DINOV2!r} or one of timm's own models, such as 'timm/resnet18.a1_in1k'.")
        return as_timm_name(name)

    @field_validator("image_size")
    @classmethod
    def _holds_whole_patches(cls, size: int, info: ValidationInfo) -> int:
        if info.data.get("model") == DINOV2 and size % DINOV2_PATCH:
            nearest = max(round(size / DINOV2_PATCH), 1) * DINOV2_PATCH
            raise ValueError(
                f"{DINOV2} cuts an image into patches of {DINOV2_PATCH} pixels, and would drop the edge of one of "
                f"{size}. Set image_size to a multiple of {DINOV2_PATCH}, such as {nearest}."
            )
        return size

    @field_validator("weights")
    @classmethod
    def _is_a_file_name(cls, name: str | None) -> str | None:
        if name is not None and not re.fullmatch(r"\w[\w .-]*\.safetensors", name):
            raise ValueError(
                "Give a file name that ends in .safetensors, with no folder, and put the file in STEADYFIT_DATA_DIR."
            )
        return name


class Standardize(Section):
    """Give each feature a mean of 0 and a standard deviation of 1 on the public rows."""

    kind: Literal["standardize"]
    """Selects this transform."""


class Pca(Section):
    """Project onto the principal components of the public rows."""

    kind: Literal["pca"]
    """Selects this transform."""
    components: PositiveRowCount
    """How many to keep."""
    whiten: StrictBool = False
    """Scale each component to a variance of 1 on the public rows."""


class UnitNorm(Section):
    """Scale each row to the same Euclidean length."""

    kind: Literal["unit_norm"]
    """Selects this transform."""
    scale: Positive = Field(default=1.0, le=1e6)
    """That length."""


class Downsample(Section):
    """Shrink images by averaging squares of pixels."""

    kind: Literal["downsample"]
    """Selects this transform."""
    factor: PositiveRowCount = 2
    """Pixels on a square's side. Rows and columns that are left over are dropped."""


class Grayscale(Section):
    """Replace the colour channels by their luma."""

    kind: Literal["grayscale"]
    """Selects this transform."""


class Quantize(Section):
    """Round to a few evenly spaced values: from black to white, or over each feature's range on the public rows."""

    kind: Literal["quantize"]
    """Selects this transform."""
    levels: Annotated[int, Field(strict=True, ge=2, le=65_536), WHOLE] = 16
    """How many values."""


class GaussianNoise(Section):
    """Add noise to the pool's rows, once, the same for every replica. No guarantee takes credit for it."""

    kind: Literal["gaussian_noise"]
    """Selects this transform."""
    std: Number = Field(ge=0, le=1e6)
    """The noise's standard deviation; for images, as a fraction of white."""


Transform = Backbone | Standardize | Pca | UnitNorm | Downsample | Grayscale | Quantize | GaussianNoise
# After one of these, a row is a flat vector and no longer an image.
MAKES_FEATURES = (Backbone, Standardize, Pca, UnitNorm)
