"""Read a small upload for the API itself, with no wait for a worker.

A table is read in a process of its own, since its libraries would otherwise stay in the API's memory.
"""

import io
import os
from collections.abc import Callable
from functools import partial
from typing import TypeVar

from steadyfit.base.errors import DataError
from steadyfit.data.files import Files, Part, check_unpacked
from steadyfit.data.preview import is_table
from steadyfit_app.subprocesses import SubprocessError, call_in_subprocess
from steadyfit_store.large_uploads import TOO_LARGE, Findings, Reading, read_upload
from steadyfit_store.store import Store
from steadyfit_store.uploads import add_dataset

T = TypeVar("T")
# An upload is small if its files, its cells and its features each take no more. Reading takes several times that.
SMALL_BYTES = 8 * 2**20


def read_small(store: Store, files: Files, reading: Reading) -> Findings:
    """Do what `reading` asks. Raises `DataError`; and `TooLargeError`, with nothing stored, if it is not small."""
    max_bytes = min(SMALL_BYTES, reading.max_bytes)
    check_unpacked(sum(file.seek(0, os.SEEK_END) for file in files.values()), max_bytes, "The files")
    read = partial(read_upload, reading=reading, max_bytes=max_bytes)
    findings, dataset = read_in_subprocess(read, files) if is_table(files) else read(files)
    if dataset:
        add_dataset(store, reading.name, *dataset, reading.continued, max_bytes=SMALL_BYTES)
    return findings


def read_in_subprocess(read: Callable[[Files], T], files: Files) -> T:
    """Return what `read`, which must be picklable, makes of the files in a new process. Raises `DataError`."""
    for file in files.values():
        file.seek(0)
    outcome = call_reader(partial(_read_or_refuse, read, {part: file.read() for part, file in files.items()}))
    if isinstance(outcome, DataError):
        raise outcome
    return outcome


def call_reader(function: Callable[[], T]) -> T:
    """Return what `function` does in a new process. Raises `DataError` if that process is killed."""
    try:
        return call_in_subprocess(function)
    except MemoryError:
        raise DataError(TOO_LARGE) from None
    except SubprocessError as error:
        if not error.signal:
            raise
        raise DataError(
            f"The process that read the data set was ended by signal {error.signal}, most likely for want of memory. "
            "Send fewer rows or columns."
        ) from None


def _read_or_refuse(read: Callable[[Files], T], contents: dict[Part, bytes]) -> T | DataError:
    """Return what `read` does, or the error with which it refuses the files."""
    try:
        return read({part: io.BytesIO(content) for part, content in contents.items()})
    except DataError as error:
        return error
