"""Check a label's classes, whichever kind of file they came from. A release lists them all, with no noise."""

from collections.abc import Sequence

import numpy as np

from steadyfit.base.arrays import Indices
from steadyfit.base.errors import DataError
from steadyfit.base.messages import listed
from steadyfit.data.dataset import Dataset

# Pairs (n, most): at most `most` classes may have fewer than n records. Rare classes are counted, and not taken as a
# share, because one large class, such as a cost of 0, does nothing to hide the values beside it.
_MOST_RARE_CLASSES = ((3, 10), (10, 20))
_FEW_RECORDS = 10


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
    if dataset.info.are_classes_checked or _are_public(dataset):
        return
    if fault := rare_classes_fault(np.bincount(np.concatenate([dataset.train.y, dataset.test.y]))):
        raise DataError(
            f"The data set's label {fault} Upload the file again: with `task=regression` to predict a number, or with "
            "its classes declared in `columns` if anyone may know them."
        )


def rare_class_warnings(dataset: Dataset) -> list[str]:
    """Return a warning, in a list, if very few of the file's records have a class that a release would name."""
    if dataset.info.target or _are_public(dataset):
        return []
    whole = dataset.whole_file()
    classes = whole.train.y if whole.persons is None else np.unique(np.stack([whole.train.y, whole.persons]), axis=1)[0]
    return warnings_of_rare(
        np.bincount(classes, minlength=whole.info.classes), whole.info.class_names, whole.info.units
    )


def warnings_of_rare(counts: Indices, names: Sequence[str], units: str) -> list[str]:
    """Return that warning for classes with these counts of records [classes]."""
    rare = [repr(name) for name, count in zip(names, counts, strict=True) if 0 < count < _FEW_RECORDS]
    warning = (
        f"Fewer than {_FEW_RECORDS} {units} have the class {listed(rare, 5)}. A release names every class with no "
        f"noise, which shows that such {units} are in the file. Merge it into another, unless anyone may know of it."
    )
    return [warning] if rare else []


def _are_public(dataset: Dataset) -> bool:
    """Tell whether a table's classes were declared, or are those of its public rows."""
    return any(c.kind == "label" and "categories" not in c.from_private_rows for c in dataset.info.columns or ())


def check_declared_classes(classes: Sequence[str]) -> None:
    """Raise `DataError` unless the classes declared for an `.npz` file or an archive are distinct, and two or more."""
    if len(set(classes)) < max(len(classes), 2):
        raise DataError("In `columns`, the `categories` of `y` must be at least two classes, each listed once.")
