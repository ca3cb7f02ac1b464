"""Checks of a spec's `data` section against its data set."""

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
    """Return the shape of a row after all transforms, which is what the model receives."""
    return _row_shapes(data, dataset)[-1]


def public_rows(data: Data, dataset: DatasetInfo) -> int:
    """Return the number of the data set's own public rows, or if it has none the spec's `public_size`."""
    return dataset.public_rows or data.public_size


def fitted_transforms(data: Data, dataset: DatasetInfo) -> list[Transform]:
    """Return the transforms that learn something from the public rows."""
    with_inputs = zip(data.transforms, _row_shapes(data, dataset), strict=False)
    return [transform for transform, row in with_inputs if _is_fitted(transform, row)]


def data_errors(data: Data, dataset: DatasetInfo, lookup: Lookup) -> Iterator[FieldError]:
    """Yield an error for each field of `data` that does not fit the data set."""
    for field, reason in [*_hash_faults(data.sha256, dataset), *_split_faults(data, dataset)]:
        yield FieldError(("data", *field), reason)
    for position, (transform, row) in enumerate(zip(data.transforms, _row_shapes(data, dataset), strict=False)):
        faults = [*_transform_faults(transform, row, public_rows(data, dataset))]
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


def _row_shapes(data: Data, dataset: DatasetInfo) -> list[RowShape]:
    """Return the shape of a row before each transform, and after the last."""
    shapes = [RowShape(dataset.pixels is not None, dataset.shape)]
    for transform in data.transforms:
        shapes.append(_shape_after(transform, shapes[-1]))
    return shapes


def _shape_after(transform: Transform, row: RowShape) -> RowShape:
    match transform:
        case Backbone():
            return RowShape(False, None)
        case Pca(components=components):
            return RowShape(False, (components,))
        case Standardize() | UnitNorm():
            return RowShape(False, row.shape and (math.prod(row.shape),))
        case Downsample(factor=factor) if row.is_image and row.shape:
            return RowShape(True, (row.shape[0], *(max(side // factor, 1) for side in row.shape[1:])))
        case Grayscale() if row.is_image and row.shape:
            return RowShape(True, (1, *row.shape[1:]))
        case Downsample() | Grayscale() | Quantize() | GaussianNoise():
            return row
        case _:
            assert_never(transform)


def _is_fitted(transform: Transform, row: RowShape) -> bool:
    return isinstance(transform, Standardize | Pca) or (isinstance(transform, Quantize) and not row.is_image)


def _transform_faults(transform: Transform, row: RowShape, public: int) -> Iterator[_Fault]:
    """Yield a (field, reason) for each way in which the transform does not fit its input or `public` public rows."""
    if isinstance(transform, Backbone | Downsample | Grayscale) and not row.is_image:
        yield (
            (),
            f"`{transform.kind}` takes images, and here each row holds features. Put it before whatever makes "
            "features, keep one backbone at most, and upload images as uint8 arrays.",
        )
    elif isinstance(transform, Downsample) and row.shape and transform.factor > (side := min(row.shape[1:])):
        yield ("factor",), f"The images have only {side} pixels on a side. Use at most {side}."
    if _is_fitted(transform, row) and public < 2:
        yield (), f"`{transform.kind}` is fitted on public rows, and needs at least 2. {SET_PUBLIC_ROWS}"
    elif isinstance(transform, Pca):
        if row.shape and transform.components > (width := math.prod(row.shape)):
            yield ("components",), f"A row has only {width} features. Use at most {width}."
        elif transform.components >= public:
            yield (
                ("components",),
                f"{public} public rows span only {public - 1} directions. Use at most that many, or raise "
                "data.public_size.",
            )


def _backbone_faults(backbone: Backbone, private: DatasetInfo, lookup: Lookup) -> Iterator[_Fault]:
    """Yield a (field, reason) for each fault in where a backbone's weights come from."""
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
