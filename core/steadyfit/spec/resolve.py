"""Check a spec against its data set, and fill in the defaults that depend on it."""

import math
from collections.abc import Iterator

from steadyfit.data.dataset import DatasetInfo
from steadyfit.errors import FieldError, SpecError
from steadyfit.spec.data import Data
from steadyfit.spec.experiment import Spec
from steadyfit.spec.privacy import Privacy, obstacles
from steadyfit.spec.replicas import Halves, Removal, Replicas

# Above this many raw pixel values, a linear model overshoots at the usual learning rate.
_LARGE_IMAGE = 1024


def resolve(spec: Spec, dataset: DatasetInfo) -> Spec:
    """The spec as it is stored and run. Raises `SpecError` with everything that stands in its way."""
    errors = [*_data_errors(spec.data, dataset)]
    pool = spec.data.pool_size or _rows_left(spec.data, dataset)
    if pool > 0:
        errors += _replica_errors(spec.replicas, pool)
    for position, entry in enumerate(spec.privacy):
        errors += privacy_errors(entry, spec.replicas, within=("privacy", position))
    if errors:
        raise SpecError(errors)

    raw_pixels = dataset.pixels is not None and not spec.data.transforms
    usual_rate = 0.01 if raw_pixels and math.prod(dataset.shape) > _LARGE_IMAGE else 0.1
    training = spec.training.model_copy(update={"learning_rate": spec.training.learning_rate or usual_rate})
    data = spec.data.model_copy(update={"sha256": dataset.sha256})
    return spec.model_copy(update={"data": data, "training": training})


def privacy_errors(entry: Privacy, replicas: Replicas, within: tuple[str | int, ...] = ()) -> list[FieldError]:
    """Why `entry`, found at the path `within`, cannot be computed from such replicas."""
    return [FieldError((*within, field), reason) for field, reason in obstacles(entry, replicas)]


def _rows_left(data: Data, dataset: DatasetInfo) -> int:
    return dataset.train_rows - data.public_size - data.validation_size


def _data_errors(data: Data, dataset: DatasetInfo) -> Iterator[FieldError]:
    if data.sha256 not in (None, dataset.sha256):
        yield FieldError(
            ("data", "sha256"),
            f"This data set has the hash {dataset.sha256}, so it is not the one that the spec was written "
            "for. Name that one, or remove `sha256`.",
        )
    if data.public_size and dataset.public_rows:
        yield FieldError(
            ("data", "public_size"),
            f"This data set brings its own {dataset.public_rows} public rows. Remove `public_size`.",
        )
    left = _rows_left(data, dataset)
    if left < 1:
        yield FieldError(
            ("data", "public_size" if data.public_size >= data.validation_size else "validation_size"),
            "No rows are left for the private pool. Keep `public_size` plus `validation_size` below the "
            f"{dataset.train_rows} training rows.",
        )
    elif data.pool_size and data.pool_size > left:
        yield FieldError(("data", "pool_size"), f"The pool has only {left} rows. Use at most {left}.")
    if data.test_size and data.test_size > dataset.test_rows:
        yield FieldError(
            ("data", "test_size"),
            f"There are only {dataset.test_rows} test rows. Use at most {dataset.test_rows}.",
        )
    if data.transforms and dataset.pixels is None:
        yield FieldError(
            ("data", "transforms", 0),
            "A backbone takes images, and this data set holds features. Remove the transform, or upload "
            "the images as uint8 arrays.",
        )
    if len(data.transforms) > 1:
        yield FieldError(
            ("data", "transforms", 1),
            "A backbone takes images, and the one before it gives features. Keep one backbone.",
        )


def _replica_errors(replicas: Replicas, pool: int) -> Iterator[FieldError]:
    sampling = replicas.sampling
    if isinstance(sampling, Halves):
        if replicas.count % 2:
            yield FieldError(
                ("replicas", "count"),
                "Under `halves` each record joins half of the replicas, so their count must be even. "
                f"Use {replicas.count + 1}.",
            )
        return
    size = sampling.size or pool
    if size > pool:
        yield FieldError(
            ("replicas", "sampling", "size"),
            f"A subset of {size} rows is larger than the pool, which has {pool}. Use at most {pool}.",
        )
    if isinstance(sampling, Removal) and sampling.removed >= size:
        yield FieldError(
            ("replicas", "sampling", "removed"),
            f"Removing {sampling.removed} of {size} rows leaves none to train on. Use fewer than {size}.",
        )
