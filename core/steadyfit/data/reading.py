"""Read a user's files as a data set. The libraries for tables and images are loaded only when they are needed."""

import math

from steadyfit.base.errors import DataError
from steadyfit.base.progress import OnProgress
from steadyfit.data.dataset import Dataset
from steadyfit.data.files import Files, format_of
from steadyfit.data.npz import read_npz
from steadyfit.spec.tables import Declaration, TableOptions


def is_archive(files: Files) -> bool:
    """Tell whether the main file is a zip or tar of images."""
    return format_of(files["file"]) in ("zip", "tar")


def check_archives(files: Files, options: TableOptions, max_bytes: float) -> tuple[str, ...] | None:
    """Check all that can be known of archives of images without decoding one. Raises `DataError`.

    Returns the classes that the options declare, if any.
    """
    from steadyfit.data.images.classes import index_images

    classes = _declared_folders(files, options, max_bytes)
    index_images(files, max_bytes, classes)
    return classes


def read_files(
    files: Files, options: TableOptions, max_bytes: float = math.inf, on_progress: OnProgress = lambda _: None
) -> Dataset:
    """Read tables, archives of images or an `.npz` file as a data set. Raises `DataError`.

    No more than `max_bytes` of a file are ever unpacked.
    """
    if is_archive(files):
        from steadyfit.data.images.assembly import read_archives

        return read_archives(files, max_bytes, on_progress, _declared_folders(files, options, max_bytes))
    if format_of(files["file"]) == "npz":
        declared = _declaration_of_y(options, "An .npz file has its labels in `y`")
        if len(files) > 1:
            raise DataError("An .npz file holds its own test and public rows, as x_test and x_public. Send it alone.")
        return read_npz(files["file"], max_bytes, options.task, declared)
    from steadyfit.data.tables.assembly import read_tables

    try:
        return read_tables(files, options, max_bytes)
    except MemoryError:
        raise DataError("The table does not fit in memory. Send fewer rows or columns.") from None


def _declared_folders(files: Files, options: TableOptions, max_bytes: float) -> tuple[str, ...] | None:
    """Return the classes that are declared for archives of images, if any. Raises `DataError` for any other option."""
    from steadyfit.data.images.classes import list_images

    try:
        if options.task == "regression":
            raise DataError(
                "Images in an archive take their classes from their folders, so `task` cannot be regression. Leave it "
                "out; or save the images as a uint8 array `x` in an .npz file, with their targets as `y`."
            )
        return _declaration_of_y(options, "Images take their labels from their folders").categories
    except DataError:
        list_images(files, max_bytes)  # if this is a packed table, that is the better thing to be told
        raise


def _declaration_of_y(options: TableOptions, reason: str) -> Declaration:
    """Return what `columns` declares of the labels of a file that is no table, which go by the name `y`.

    Raises `DataError`, which starts with `reason`, if an option for tables is set.
    """
    if given := options.model_dump(exclude_defaults=True, include={"label", "person", "header"}):
        raise DataError(f"{reason}, and `{next(iter(given))}` is only for tables. Leave it out.")
    declared = options.columns.get("y", Declaration())
    if options.columns.keys() - {"y"} or declared.missing or declared.decimal:
        raise DataError(
            f"{reason}, and `columns` is only for tables, except for an entry `y` with the labels' `categories`, or "
            "with a target's `mean` and `std`. Leave out the rest."
        )
    if options.task == "classification" and declared.known_kind not in (None, "category"):
        raise DataError(
            "The labels are classes. In `columns`, give `y` only `categories`; or to predict a number from an .npz "
            "file, set `task=regression`."
        )
    return declared
