"""Read an uploaded table in a process of its own.

Its libraries and cells would otherwise stay in the API's memory, and one that is too large would end the API.
"""

import io
from functools import partial

from steadyfit.base.errors import DataError
from steadyfit.data.files import Files, Part
from steadyfit.data.reading import read_files
from steadyfit.spec.dataset_info import DatasetInfo
from steadyfit.spec.tables import TableOptions
from steadyfit_app.subprocesses import SubprocessError, call_in_subprocess


def read_in_process(files: Files, options: TableOptions, max_bytes: int) -> tuple[DatasetInfo, bytes]:
    """Return the data set's description, and its arrays as they are stored. Raises `DataError`."""
    dataset = read_files(files, options, max_bytes)
    return dataset.info, dataset.to_bytes()


def read_in_subprocess(files: Files, options: TableOptions, max_bytes: int) -> tuple[DatasetInfo, bytes]:
    """Do what `read_in_process` does, in a new process. It is a `DataError` too if that process is killed."""
    for file in files.values():
        file.seek(0)
    contents = {part: file.read() for part, file in files.items()}
    try:
        outcome = call_in_subprocess(partial(_read_or_refuse, contents, options, max_bytes))
    except SubprocessError as error:
        if not error.signal:
            raise
        raise DataError(
            f"The process that read the table was ended by signal {error.signal}, most likely for want of memory. "
            "Send fewer rows or columns."
        ) from None
    if isinstance(outcome, str):
        raise DataError(outcome)
    return outcome


def _read_or_refuse(
    contents: dict[Part, bytes], options: TableOptions, max_bytes: int
) -> tuple[DatasetInfo, bytes] | str:
    """Return what `read_in_process` does, or the message with which it refuses the files."""
    try:
        return read_in_process({part: io.BytesIO(content) for part, content in contents.items()}, options, max_bytes)
    except DataError as error:
        return str(error)
