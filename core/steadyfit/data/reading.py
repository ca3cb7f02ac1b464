"""A user's files as a data set. The libraries for tables and images are loaded only for those."""

import math

from steadyfit.base.errors import DataError
from steadyfit.base.progress import OnProgress
from steadyfit.data.dataset import Dataset
from steadyfit.data.files import Files, format_of
from steadyfit.data.npz import read_npz
from steadyfit.spec.tables import TableOptions


def is_archive(files: Files) -> bool:
    return format_of(files["file"]) in ("zip", "tar")


def check_archives(files: Files, options: TableOptions, most_bytes: float) -> None:
    """All that can be known of images without decoding one. Raises `DataError`."""
    from steadyfit.data.images.classes import sort_images

    sort_images(files, most_bytes)
    _refuse_options(options, "Images take their labels from their folders")


def read_files(
    files: Files, options: TableOptions, most_bytes: float = math.inf, on_progress: OnProgress = lambda _: None
) -> Dataset:
    """Raises `DataError`. No more than `most_bytes` of a file are ever unpacked."""
    if is_archive(files):
        from steadyfit.data.images.assembly import read_archives

        if options.model_dump(exclude_defaults=True, include=set(TableOptions.model_fields)):
            check_archives(files, options, most_bytes)
        return read_archives(files, most_bytes, on_progress)
    if format_of(files["file"]) == "npz":
        _refuse_options(options, "An .npz file has its labels in `y`")
        if len(files) > 1:
            raise DataError("An .npz file holds its own test and public rows, as x_test and x_public. Send it alone.")
        return read_npz(files["file"], most_bytes)
    from steadyfit.data.tables.assembly import read_tables

    try:
        return read_tables(files, options, most_bytes)
    except MemoryError:
        raise DataError("The table does not fit in memory. Send fewer rows or columns.") from None


def _refuse_options(options: TableOptions, reason: str) -> None:
    if given := options.model_dump(exclude_defaults=True, include=set(TableOptions.model_fields)):
        raise DataError(f"{reason}, and `{next(iter(given))}` is only for tables. Leave it out.")
