"""Whether a `data` section fits its data set."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import assert_never, get_args

from steadyfit.base.errors import FieldError, SpecError
from steadyfit.spec.data import Data
from steadyfit.spec.dataset_info import DatasetInfo
from steadyfit.spec.models import ConvNetKind
from steadyfit.spec.transforms import (
    Backbone,
    Downsample,
    GaussianNoise,
    Grayscale,
    Pca,
    Quantize,
    Standardize,
    Transform,
    UnitNorm,
)

# Gives the facts about the data set of this name, or raises `SpecError`.
Lookup = Callable[[str], DatasetInfo]
_Fault = tuple[tuple[str, ...], str]

SET_PUBLIC_ROWS = "Set data.public_size, or upload the data set with a public_file, or with x_public and y_public."


@dataclass(frozen=True)
class RowShape:
    """What a row looks like at some point among the transforms."""

    is_image: bool
    shape: tuple[int, ...] | None
    """None after a backbone, whose width only the built network knows."""


def final_row_shape(data: Data, dataset: DatasetInfo) -> RowShape:
    return _forms(data, dataset)[-1]


def public_rows(data: Data, dataset: DatasetInfo) -> int:
    return dataset.public_rows or data.public_size


def data_errors(data: Data, dataset: DatasetInfo, lookup: Lookup) -> Iterator[FieldError]:
    for field, reason in [*_hash_faults(data.sha256, dataset), *_split_faults(data, dataset)]:
        yield FieldError(("data", *field), reason)
    for position, (transform, form) in enumerate(zip(data.transforms, _forms(data, dataset), strict=False)):
        faults = [*_transform_faults(transform, form, public_rows(data, dataset))]
        if isinstance(transform, Backbone):
            faults += _backbone_faults(transform, dataset, lookup)
        yield from (FieldError(("data", "transforms", position, *field), reason) for field, reason in faults)
    if data.augment and dataset.pixels is None:
        yield FieldError(
            ("data", "augment"),
            "Only images can be augmented, and this data set holds features. Remove `augment`, or upload the "
            "images as uint8 arrays.",
        )
    if data.augment_copies > 1 and not data.augment:
        yield FieldError(
            ("data", "augment_copies"),
            "Without augmentation all copies would be the same. Set data.augment, for instance to [crop, flip].",
        )


def _hash_faults(sha256: str | None, dataset: DatasetInfo) -> Iterator[_Fault]:
    if sha256 not in (None, dataset.sha256):
        yield (
            ("sha256",),
            f"This data set has the hash {dataset.sha256}, so it is not the one that the spec was written "
            "for. Name that one, or remove `sha256`.",
        )


def _split_faults(data: Data, dataset: DatasetInfo) -> Iterator[_Fault]:
    if data.public_size and dataset.public_rows:
        yield ("public_size",), f"This data set brings its own {dataset.public_rows} public rows. Remove `public_size`."
    left = dataset.records_left(data)
    if left < 1:
        yield (
            ("public_size" if data.public_size >= data.validation_size else "validation_size",),
            "No rows are left for the private pool. Keep `public_size` plus `validation_size` below the "
            f"{dataset.records} training {dataset.units}.",
        )
    elif data.pool_size and data.pool_size > left:
        yield ("pool_size",), f"The pool has only {left} {dataset.units}. Use at most {left}."
    if data.test_size and data.test_size > dataset.test_rows:
        yield ("test_size",), f"There are only {dataset.test_rows} test rows. Use at most {dataset.test_rows}."


def _forms(data: Data, dataset: DatasetInfo) -> list[RowShape]:
    """The form before each transform, and after the last."""
    forms = [RowShape(dataset.pixels is not None, dataset.shape)]
    for transform in data.transforms:
        forms.append(_after(transform, forms[-1]))
    return forms


def _after(transform: Transform, form: RowShape) -> RowShape:
    match transform:
        case Backbone():
            return RowShape(False, None)
        case Pca(components=components):
            return RowShape(False, (components,))
        case Standardize() | UnitNorm():
            return RowShape(False, form.shape and (math.prod(form.shape),))
        case Downsample(factor=factor) if form.is_image and form.shape:
            return RowShape(True, (form.shape[0], *(max(side // factor, 1) for side in form.shape[1:])))
        case Grayscale() if form.is_image and form.shape:
            return RowShape(True, (1, *form.shape[1:]))
        case Downsample() | Grayscale() | Quantize() | GaussianNoise():
            return form
        case _:
            assert_never(transform)


def _transform_faults(transform: Transform, form: RowShape, public: int) -> Iterator[_Fault]:
    if isinstance(transform, Backbone | Downsample | Grayscale) and not form.is_image:
        yield (
            (),
            f"`{transform.kind}` takes images, and here each row holds features. Put it before whatever makes "
            "features, keep one backbone at most, and upload images as uint8 arrays.",
        )
    elif isinstance(transform, Downsample) and form.shape and transform.factor > (side := min(form.shape[1:])):
        yield ("factor",), f"The images have only {side} pixels on a side. Use at most {side}."
    is_fitted = isinstance(transform, Standardize | Pca) or (isinstance(transform, Quantize) and not form.is_image)
    if is_fitted and public < 2:
        yield (), f"`{transform.kind}` is fitted on public rows, and needs at least 2. {SET_PUBLIC_ROWS}"
    elif isinstance(transform, Pca):
        if form.shape and transform.components > (width := math.prod(form.shape)):
            yield ("components",), f"A row has only {width} features. Use at most {width}."
        elif transform.components >= public:
            yield (
                ("components",),
                f"{public} public rows span only {public - 1} directions. Use at most that many, or raise "
                "data.public_size.",
            )


def _backbone_faults(backbone: Backbone, private: DatasetInfo, lookup: Lookup) -> Iterator[_Fault]:
    training = backbone.pretrain
    if training is None:
        if backbone.weights is None and backbone.model in get_args(ConvNetKind):
            yield (
                ("model",),
                f"The hub has no weights for steadyfit's {backbone.model}. Add `weights` or `pretrain`, or name a "
                "timm model, such as 'timm/resnet18.a1_in1k'.",
            )
        return
    if backbone.weights:
        yield ("weights",), "A backbone is either read from a file or trained here. Remove `weights` or `pretrain`."
    if training.clipping and training.clipping.kind != "batch":
        yield ("pretrain", "clipping"), "A backbone trains with BatchNorm. Use `batch` clipping, or none."
    try:
        public = lookup(training.dataset)
    except SpecError as refusal:
        yield ("pretrain", "dataset"), refusal.errors[0].msg
        return
    yield from ((("pretrain", *field), reason) for field, reason in _hash_faults(training.sha256, public))
    if public.origin.content == private.origin.content:
        yield (
            ("pretrain", "dataset"),
            "This is the private data set, which the backbone would leak. Name another; or to learn from its "
            "public rows, use a network as `model`, with `pretrain` and training.trainable set to `head`.",
        )
    elif public.pixels is None:
        yield ("pretrain", "dataset"), "A backbone trains on images, and this data set holds features. Name another."
    if training.size and training.size > public.train_rows:
        yield ("pretrain", "size"), f"There are only {public.train_rows} training rows. Use at most that many."
