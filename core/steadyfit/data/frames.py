"""Write pandas data frames as CSV, so that they are read exactly as files are. This module never loads pandas."""

import csv
import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING, TypeGuard

from steadyfit.base.errors import DataError
from steadyfit.data.files import Part, naming_file

if TYPE_CHECKING:
    import pandas as pd


def is_frame(value: object) -> "TypeGuard[pd.DataFrame]":
    """Tell whether the value is a pandas data frame. There can be none unless pandas has been loaded."""
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(value, pandas.DataFrame)


def neither_path_nor_frame(value: object) -> str:
    """Return the message for a value that was given in place of a file."""
    return (
        f"Give a file's path or a pandas data frame, not a value of type {type(value).__name__}. Make a data frame of "
        "it, or save it to a file: arrays with numpy.savez(path, x=x, y=y)."
    )


def frames_as_csv(frames: "Mapping[Part, pd.DataFrame]", header: bool | None) -> tuple[dict[Part, bytes], bool | None]:
    """Return each frame as a CSV file without its index, and the `header` option to read the data set with.

    A frame's column names are a header, unless `header` is false. Beside a main file that may have no header,
    names that are only numbers are left out too, since they could be taken for a row. Raises `DataError`.
    """
    header = True if header is None and "file" in frames else header
    contents = {}
    for part, frame in frames.items():
        with naming_file(part):
            contents[part] = _as_csv(frame, frame.columns.dtype.kind not in "iu" if header is None else header)
    return contents, header


def _as_csv(frame: "pd.DataFrame", with_header: bool) -> bytes:
    """Write one frame. The quotes and the byte order mark leave the reader no separator or encoding to guess."""
    if frame.empty:
        raise DataError(f"The data frame has {len(frame)} rows and {frame.shape[1]} columns. Give one that has both.")
    try:
        # Quoted as they are, float32 numbers would get the extra digits of a float64.
        cells = frame.set_axis([*map(str, frame.columns)], axis="columns").astype("string")
        return cells.to_csv(index=False, header=with_header, quoting=csv.QUOTE_ALL).encode("utf-8-sig")
    except UnicodeError as error:
        raise DataError(f"The data frame holds text that is not valid Unicode ({error}). Correct it.") from None
