"""Read the label column and the person column."""

import numpy as np

from steadyfit.base.arrays import Indices, Mask
from steadyfit.base.messages import listed
from steadyfit.data.classes import rare_classes_fault
from steadyfit.data.tables.categories import ABSENT, UNKNOWN, find_categories, match_categories, missing_categories
from steadyfit.data.tables.cells import Cells, match_key, quoted
from steadyfit.data.tables.inference import declared_categories
from steadyfit.data.tables.table import Table
from steadyfit.spec.columns import Column, Feature
from steadyfit.spec.tables import Declaration

_ANSWERS = {"true", "false", "yes", "no", "y", "n", "t", "f"}
_MANY_ROWS = 10
_LIST_THEM = "list the label's `categories` in `columns`"
_REMEDIES = (
    "To predict a number, set `task=regression`. Otherwise name another column, or group the values into fewer "
    f"classes; or if they are classes that anyone may know, {_LIST_THEM}."
)


def check_for_rare_classes(table: Table, column: int, declared: Declaration, persons: Indices | None) -> None:
    """Raise `DataError` if a label whose classes are not declared has many that few records share.

    With each row's person [rows], persons are counted: a value that one person has in many rows is still their own.
    """
    if declared.categories:
        return
    cells, numbers = table.columns[column], dict[str, int]()
    present = ~missing_categories(cells, declared.missing)
    classes = np.array([numbers.setdefault(match_key(text), len(numbers)) for text in cells.texts])[cells.codes]
    rows = np.flatnonzero(present[cells.codes])
    records = classes[rows] if persons is None else np.unique(np.stack([classes, persons])[:, rows], axis=1)[0]
    if fault := rare_classes_fault(np.bincount(records), "rows" if persons is None else "persons"):
        raise table.error(f"The label {quoted(table.name(column))} {fault} {_REMEDIES}")


def infer_label(table: Table, column: int, declared: Declaration) -> Column:
    """Return the label column with its classes, as declared or as found. Raises `DataError`."""
    name = table.name(column)
    if declared.known_kind not in (None, "category"):
        raise table.error(
            f"The label {quoted(name)} holds classes. In `columns`, give it only `categories`; or to predict a number, "
            "set `task=regression`."
        )
    classes, note = (
        (declared_categories(name, declared), None) if declared.categories else _classes(table, column, declared)
    )
    if len(classes) < 2:
        cells = table.columns[column]
        marks = missing_categories(cells, ()) & ~cells.among(["", *classes, *declared.missing])
        table.refuse(column, marks, f"means a missing value, which leaves too few classes. If it is one, {_LIST_THEM}.")
        raise table.error(f"The label {quoted(name)} has {len(classes)} class(es). A classifier needs at least two.")
    return Column(
        name=name,
        position=column + 1,
        kind="label",
        categories=classes,
        missing=declared.missing,
        from_private_rows=() if declared.categories else ("categories",),
        note=note,
    )


def read_labels(table: Table, column: int, label: Feature) -> Indices:
    """Return each row's class number [rows]. Raises `DataError` if a label is missing or unknown."""
    cells, classes = table.columns[column], label.categories or ()
    places = match_categories(cells, classes, label.missing)
    table.refuse(column, places == ABSENT, f"is no label. Delete such rows; or if it is a class, {_LIST_THEM}.")
    known = listed([*map(quoted, classes)], 10)
    table.refuse(column, places == UNKNOWN, f"is none of the classes {known}. Correct it, or {_LIST_THEM}.")
    labels: Indices = places[cells.codes]
    return labels


def read_persons(table: Table, column: int, missing: tuple[str, ...]) -> list[str]:
    """Return a person's key for each distinct value. In doubt two ids are one person, which can only protect more."""
    cells = table.columns[column]
    table.refuse(
        column, missing_categories(cells, missing), "names no person. Give every row one, or delete such rows."
    )
    return [match_key(text.lstrip("0") or "0") for text in cells.texts]


def _classes(table: Table, column: int, declared: Declaration) -> tuple[tuple[str, ...], str | None]:
    """Return the classes found and a note on merged spellings, unless the column looks like a measurement."""
    cells = table.columns[column]
    present = ~missing_categories(cells, declared.missing)
    if is_none_a_class := _is_none_a_class(cells, present, declared):
        present |= cells.among(["None"])
    counts = cells.counts() * present
    are_fractions = cells.is_mostly(cells.numeric & cells.matching(r"[.,]\d*[1-9]"), present)
    if present.sum() > 20 and are_fractions:
        raise table.error(
            f"The label {quoted(table.name(column))} has {present.sum():,} different values, mostly fractions, "
            f"like a measurement. {_REMEDIES}"
        )
    words = present & ~cells.numeric
    if counts[words].sum() <= 2 < counts[cells.numeric].sum():
        table.refuse(column, words, f"is not a number like the other labels. Correct or delete it, or {_LIST_THEM}.")
    classes, note = find_categories(table, column, counts)
    if is_none_a_class:
        note = f"'None' was read as a class. If it means a missing label, delete those rows. {note or ''}".strip()
    return classes, note


def _is_none_a_class(cells: Cells, present: Mask, declared: Declaration) -> bool:
    """Tell whether many rows say None among other words, such as Mild. Beside numbers or yes and no, it is a gap."""
    if "None" in declared.missing or cells.counts()[cells.among(["None"])].sum() < _MANY_ROWS:
        return False
    others = {match_key(text) for text in cells.values.filter(present & ~cells.numeric).to_pylist()}
    return bool(others - _ANSWERS)
