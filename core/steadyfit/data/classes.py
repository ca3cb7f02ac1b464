"""Check a label's classes, whichever kind of file they came from. A release lists them all, with no noise."""

from collections.abc import Sequence

import numpy as np

from steadyfit.base.arrays import Indices
from steadyfit.base.errors import DataError
from steadyfit.data.dataset import Dataset

# Pairs (n, most): at most `most` classes may have fewer than n records. Rare classes are counted, and not taken as a
# share, because one large class, such as a cost of 0, does nothing to hide the values beside it.
_MOST_RARE_CLASSES = ((3, 10), (10, 20))


def rare_classes_fault(counts: Indices, units: str = "rows") -> str | None:
    """Say why a label with these counts of records [classes] would give single records away, or return None.

    The text goes on from the label's name, and the caller adds the remedies.
    """
    counts = counts[counts > 0]
    for records, most in _MOST_RARE_CLASSES:
        if (rare := np.count_nonzero(counts < records)) > most:
            return (
                f"has {len(counts):,} different values, {rare:,} of them with fewer than {records} {units}, like a "
                "measurement or an id. A release lists every class with no noise, and would give those values away."
            )
    return None


def check_stored_classes(dataset: Dataset) -> None:
    """Raise `DataError` if the data set was stored with no check of its classes, and they would give records away."""
    info = dataset.info
    are_public = any(c.kind == "label" and "categories" not in c.from_private_rows for c in info.columns or ())
    if info.are_classes_checked or are_public:
        return
    if fault := rare_classes_fault(np.bincount(np.concatenate([dataset.train.y, dataset.test.y]))):
        raise DataError(
            f"The data set's label {fault} Upload the file again: with `task=regression` to predict a number, or with "
            "its classes declared in `columns` if anyone may know them."
        )


def check_declared_classes(classes: Sequence[str]) -> None:
    """Raise `DataError` unless the classes declared for an `.npz` file or an archive are distinct, and two or more."""
    if len(set(classes)) < max(len(classes), 2):
        raise DataError("In `columns`, the `categories` of `y` must be at least two classes, each listed once.")
