"""Read a user's files as a data set. The libraries for tables and images are loaded only when they are needed."""

import math

from steadyfit.base.errors import DataError
from steadyfit.base.progress import OnProgress
from steadyfit.data.dataset import Dataset
from steadyfit.data.files import Files, format_of
from steadyfit.data.npz import read_npz
from steadyfit.spec.tables import TableOptions


def is_archive(files: Files) -> bool:
    """Tell whether the main file is a zip or tar of images."""
    return format_of(files["file"]) in ("zip", "tar")


def check_archives(files: Files, options: TableOptions, max_bytes: float) -> None:
    """Check all that can be known of archives of images without decoding one. Raises `DataError`."""
    from steadyfit.data.images.classes import index_images

    index_images(files, max_bytes)
    _refuse_options(options, "Images take their labels from their folders")


def read_files(
    files: Files, options: TableOptions, max_bytes: float = math.inf, on_progress: OnProgress = lambda _: None
) -> Dataset:
    """Read tables, archives of images or an `.npz` file as a data set. Raises `DataError`.

    No more than `max_bytes` of a file are ever unpacked.
    """
    if is_archive(files):
        from steadyfit.data.images.assembly import read_archives

        if options.model_dump(exclude_defaults=True, include=set(TableOptions.model_fields)):
            check_archives(files, options, max_bytes)
        return read_archives(files, max_bytes, on_progress)
    if format_of(files["file"]) == "npz":
        _refuse_options(options, "An .npz file has its labels in `y`")
        if len(files) > 1:
            raise DataError("An .npz file holds its own test and public rows, as x_test and x_public. Send it alone.")
        return read_npz(files["file"], max_bytes)
    from steadyfit.data.tables.assembly import read_tables

    try:
        return read_tables(files, options, max_bytes)
    except MemoryError:
        raise DataError("The table does not fit in memory. Send fewer rows or columns.") from None


def _refuse_options(options: TableOptions, reason: str) -> None:
    """Raise `DataError` if any option for tables is set."""
    if given := options.model_dump(exclude_defaults=True, include=set(TableOptions.model_fields)):
        raise DataError(f"{reason}, and `{next(iter(given))}` is only for tables. Leave it out.")
