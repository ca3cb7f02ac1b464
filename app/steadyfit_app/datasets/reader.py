"""Read an uploaded table in a process of its own.

Its libraries and cells would otherwise stay in the API's memory, and one that is too large would end the API.
"""

import io
from collections.abc import Callable
from functools import partial
from typing import TypeVar

from steadyfit.base.errors import DataError
from steadyfit.data.files import Files, Part
from steadyfit.data.reading import read_files
from steadyfit.data.tables.cell_hashes import CellHashes
from steadyfit.spec.dataset_info import DatasetInfo
from steadyfit.spec.tables import TableOptions
from steadyfit_app.subprocesses import SubprocessError, call_in_subprocess

T = TypeVar("T")
_Read = tuple[DatasetInfo, bytes, dict[Part, CellHashes]]
_TOO_LARGE = "The data set does not fit in memory. Send fewer rows or columns."


def read_in_process(files: Files, options: TableOptions, max_bytes: int) -> _Read:
    """Return the data set's description, its arrays as they are stored, and a table's hashes. Raises `DataError`."""
    dataset = read_files(files, options, max_bytes)
    try:
        return dataset.info, dataset.to_bytes(), dataset.cell_hashes
    except MemoryError:
        raise DataError(_TOO_LARGE) from None


def read_in_subprocess(files: Files, options: TableOptions, max_bytes: int) -> _Read:
    """Do what `read_in_process` does, in a new process. It is a `DataError` too if that process is killed."""
    return apply_in_subprocess(partial(read_in_process, options=options, max_bytes=max_bytes), files)


def apply_in_subprocess(read: Callable[[Files], T], files: Files) -> T:
    """Return what `read`, which must be picklable, makes of the files in a new process. Raises `DataError`."""
    for file in files.values():
        file.seek(0)
    contents = {part: file.read() for part, file in files.items()}
    try:
        outcome = call_in_subprocess(partial(_read_or_refuse, read, contents))
    except MemoryError:
        raise DataError(_TOO_LARGE) from None
    except SubprocessError as error:
        if not error.signal:
            raise
        raise DataError(
            f"The process that read the table was ended by signal {error.signal}, most likely for want of memory. "
            "Send fewer rows or columns."
        ) from None
    if isinstance(outcome, DataError):
        raise outcome
    return outcome


def _read_or_refuse(read: Callable[[Files], T], contents: dict[Part, bytes]) -> T | DataError:
    """Return what `read` does, or the error with which it refuses the files."""
    try:
        return read({part: io.BytesIO(content) for part, content in contents.items()})
    except DataError as error:
        return DataError(str(error))
