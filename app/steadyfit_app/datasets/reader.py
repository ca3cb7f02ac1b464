"""Read an uploaded table in a process of its own.

Its libraries and cells would otherwise stay in the API's memory, and one that is too large would end the API.
Both ways, a message is one line of JSON followed by bytes.
"""

import io
import subprocess
import sys

from steadyfit.base.errors import DataError
from steadyfit.base.frozen import FrozenModel
from steadyfit.base.messages import printable
from steadyfit.data.files import Files, Part
from steadyfit.data.reading import read_files
from steadyfit.spec.dataset_info import DatasetInfo
from steadyfit.spec.tables import TableOptions

_COMMAND = (sys.executable, "-P", "-m", "steadyfit_app.datasets.reader")


class _Request(FrozenModel):
    sizes: dict[Part, int]
    options: TableOptions
    most_bytes: int


class _Answer(FrozenModel):
    info: DatasetInfo | None = None
    refusal: str = ""


def read_in_process(files: Files, options: TableOptions, most_bytes: int) -> tuple[DatasetInfo, bytes]:
    """The data set's facts, and its arrays as they are stored. Raises `DataError`."""
    dataset = read_files(files, options, most_bytes)
    return dataset.info, dataset.to_bytes()


def read_in_subprocess(files: Files, options: TableOptions, most_bytes: int) -> tuple[DatasetInfo, bytes]:
    """As `read_in_process`."""
    request = _Request(
        sizes={part: file.seek(0, 2) for part, file in files.items()}, options=options, most_bytes=most_bytes
    )
    for file in files.values():
        file.seek(0)
    message = b"".join([request.model_dump_json().encode(), b"\n", *(file.read() for file in files.values())])
    ended = subprocess.run(_COMMAND, input=message, capture_output=True, check=False)
    if ended.returncode < 0:
        raise DataError(
            f"The process that read the table was ended by signal {-ended.returncode}, most likely for want of memory. "
            "Send fewer rows or columns."
        )
    if ended.returncode:
        raise RuntimeError(f"The table's reader failed: {ended.stderr[-4000:].decode(errors='replace')}")
    line, _, content = ended.stdout.partition(b"\n")
    answer = _Answer.model_validate_json(line)
    if answer.info is None:
        raise DataError(answer.refusal)
    return answer.info, content


def _main() -> None:
    request = _Request.model_validate_json(sys.stdin.buffer.readline())
    files = {part: io.BytesIO(sys.stdin.buffer.read(size)) for part, size in request.sizes.items()}
    try:
        info, content = read_in_process(files, request.options, request.most_bytes)
        answer = _Answer(info=info)
    except DataError as error:
        answer, content = _Answer(refusal=printable(str(error))), b""
    sys.stdout.buffer.writelines([answer.model_dump_json().encode(), b"\n", content])


if __name__ == "__main__":
    _main()
