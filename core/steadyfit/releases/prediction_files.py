"""A released model's predictions for a file of rows, as CSV.

Users hold `ReleasedModel` itself, so what only this module needs of it is private.
"""

import re
from collections import UserString
from pathlib import Path

import numpy as np

from steadyfit.base.arrays import Array
from steadyfit.base.csv_text import csv_lines
from steadyfit.base.errors import DataError
from steadyfit.base.messages import listed, printable
from steadyfit.data.files import ARCHIVE_ERRORS
from steadyfit.data.images.new_images import images_in
from steadyfit.data.tables.new_rows import read_new_rows
from steadyfit.data.tables.table import Table
from steadyfit.releases.loading import ReleasedModel

_SIGNED_NUMBER = re.compile(r"[-+][0-9]*\.?[0-9]+(e[-+]?[0-9]+)?", re.IGNORECASE)
_ARRAY_SUFFIXES = (".npy", ".npz")


def predictions_csv(model: ReleasedModel, path: Path, threshold: float | None) -> str:
    """Return a header and a line for each row of the file: `prediction`, then `probability_LABEL` for each label.

    Raises `DataError` for the file, and `InputError` for the threshold.
    """
    columns = ["prediction", *(f"probability_{label}" for label in model.labels)]
    if path.suffix.lower() in _ARRAY_SUFFIXES:
        lines = _lines(model, _read_array(path), threshold)
    elif model._encoding:
        lines = _lines_of_table(model, read_new_rows(path, model._encoding), threshold)
    elif model._pixels:
        images = images_in(path) if path.is_dir() else [path]
        columns.append("file")
        lines = [
            [*line, printable(str(image))] for image, line in zip(images, _lines(model, images, threshold), strict=True)
        ]
    else:
        raise DataError("This model was not trained on a table. Give its rows as an .npy or .npz file.")
    return csv_lines([columns, *lines])


def _lines_of_table(model: ReleasedModel, table: Table, threshold: float | None) -> list[list[object]]:
    """Return a line for each row of a table, and an empty one for each empty line between its rows.

    So the two files line up whether a program skips empty lines or not.
    """
    first, last = 0 if table.header else table.row_numbers[0], table.row_numbers[-1]
    lines: dict[int, list[object]] = {number: [] for number, _ in table.blank_rows if first < number < last}
    lines.update(zip(table.row_numbers.tolist(), _lines(model, table, threshold), strict=True))
    return [lines[number] for number in sorted(lines)]


def _lines(model: ReleasedModel, rows: object, threshold: float | None) -> list[list[object]]:
    """Return the cells of each row's line."""
    predicted = model._predictions(rows, threshold)
    figures = predicted.values[:, None] if predicted.probabilities is None else predicted.probabilities
    if len(faulty := np.flatnonzero(~np.isfinite(figures).all(axis=1))):
        raise DataError(
            f"Row {faulty[0] + 1} of the data has no prediction: it holds NaN, infinity or a value that is too large "
            "for the model. Fill in or drop such rows."
        )
    if not model.labels:
        return [[value] for value in predicted.values.tolist()]
    # A label such as -1 is no formula. As a UserString it is written as it is, without the mark that text gets.
    labels = [UserString(label) if _SIGNED_NUMBER.fullmatch(label) else label for label in model.labels]
    return [[labels[number], *shares] for number, shares in zip(predicted.values, figures.tolist(), strict=True)]


def _read_array(path: Path) -> Array:
    """Return the array of an `.npy` file; or of an `.npz` file, the only one or `x`. Nothing is unpickled."""
    try:
        with path.expanduser().open("rb") as file:
            stored = np.load(file, allow_pickle=False)
            if isinstance(stored, np.ndarray):
                return stored
            names = [name for name in stored.files if name.lower() == "x"] or stored.files
            if len(names) != 1:
                held = printable(listed(names, 10)) or "nothing"
                raise DataError(f"{path} holds {held}. Save the rows as `x`, as in numpy.savez(path, x=x).")
            return np.asarray(stored[names[0]])
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror or error}. Check the path.") from None
    except (*ARCHIVE_ERRORS, ValueError):
        raise DataError(
            f"{path} is damaged, or holds no array of numbers. Save the rows with numpy.save, as float32 or uint8."
        ) from None
