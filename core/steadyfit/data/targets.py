"""Standardize a regression target, whichever kind of file it came from."""

import numpy as np

from steadyfit.base.arrays import Array, Floats
from steadyfit.base.errors import DataError
from steadyfit.spec.dataset_info import TargetScale
from steadyfit.spec.tables import Declaration

LARGEST = float(np.finfo(np.float32).max)


def target_scale(name: str, declared: Declaration, train: Floats, public: Floats | None) -> TargetScale:
    """Return the target's scale: as declared, or of the public rows if there are any, or else of the training rows.

    `name` is what messages call the target. Raises `DataError` if it is constant, or overflows when standardized.
    """
    if not _varies(train):
        raise DataError(
            f"The target {name} is {train[0]:.15g} in all {len(train):,} training rows, so there is nothing to "
            "predict. Choose another target, or add rows with other values."
        )
    if declared.mean is not None and declared.std is not None:
        scale = TargetScale(mean=declared.mean, std=declared.std, is_from_private_rows=False)
    elif public is None or _varies(public):
        rows = train if public is None else public
        scale = TargetScale(mean=float(rows.mean()), std=float(rows.std()), is_from_private_rows=public is None)
    else:
        raise DataError(
            f"The target {name} is {public[0]:.15g} in all {len(public):,} public rows, so they give it no scale. "
            "Add public rows with other values, or declare its `mean` and `std` in `columns`."
        )
    farthest = float(train[np.abs(train - scale.mean).argmax()])
    if abs(farthest - scale.mean) > LARGEST * scale.std:
        raise DataError(
            f"The target {name} holds {farthest:.15g}, which is too far from its mean for its `std`. Correct the "
            "value, or the scale in `columns`."
        )
    return scale.model_copy(update={"range": declared.range})


def check_target_declaration(name: str, declared: Declaration) -> None:
    """Raise `DataError` if `columns` declares the target as anything but a number."""
    if declared.known_kind not in (None, "number"):
        what = "`categories`" if declared.categories else f"the kind `{declared.kind}`"
        raise DataError(
            f"The target {name} is a number, since `task` is regression, but `columns` gives it {what}. Remove that; "
            "or if it holds classes, leave out `task`."
        )


def scale_arrays(scale: TargetScale | None) -> dict[str, Array]:
    """Return what a target's scale adds to a data set's hash. The arrays hold the target in its own units."""
    return {} if scale is None else {"target_scale": np.array([scale.mean, scale.std])}


def _varies(values: Floats) -> bool:
    """Tell whether the values differ. Rounding can make `std` positive for equal values, and 0 for tiny ones."""
    return bool(values.min() < values.max() and values.std() > 0)
