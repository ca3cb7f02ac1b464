"""The files that make up a data set, and their formats. A format is told by the content, never by the name."""

import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import IO, Literal

from steadyfit.base.errors import DataError
from steadyfit.base.messages import printable

Part = Literal["file", "test_file", "public_file"]
Files = Mapping[Part, IO[bytes]]
Format = Literal["npz", "text", "parquet", "xlsx", "zip", "tar"]

# What zipfile, tarfile and their decompressors raise on bytes that make no sense.
ARCHIVE_ERRORS = (
    zipfile.BadZipFile,
    tarfile.TarError,
    zlib.error,
    lzma.LZMAError,
    EOFError,
    OSError,
    OverflowError,
    RuntimeError,
    ValueError,
)
_COMPRESSED = (b"\x1f\x8b", b"\xfd7zXZ\0", *(b"BZh%d1AY&SY" % level for level in range(1, 10)))
_UNSUPPORTED = {
    b"\xd0\xcf\x11\xe0": "an old .xls workbook, or one with a password. Save it as xlsx or CSV, with no password",
    b"\x93NUMPY": "a lone .npy array. Save inputs and labels together, as in numpy.savez(path, x=x, y=y)",
    b"Rar!\x1a": "a RAR archive. Pack the images as zip or tar",
    b"7z\xbc\xaf": "a 7z archive. Pack the images as zip or tar",
    b"\x89PNG": "one image. Pack the images as zip or tar, with a folder for each class",
    b"\xff\xd8\xff": "one image. Pack the images as zip or tar, with a folder for each class",
}


class TooLargeError(DataError):
    """The files unpack to more than the reader was allowed to hold. One with a higher limit may take them."""


def format_of(file: IO[bytes]) -> Format:
    """Return the file's format, and leave the file at its start. Raises `DataError` for a known, unsupported one."""
    file.seek(0)
    try:
        start = file.read(512)
        if start.startswith((b"PK\x03\x04", b"PK\x05\x06")):
            return _format_of_zip(file)
        if start.startswith(_COMPRESSED) or start[257:263] in (b"ustar\0", b"ustar "):
            return "tar"
        for magic, words in _UNSUPPORTED.items():
            if start.startswith(magic):
                raise DataError(f"This is {words}.")
        return "parquet" if start.startswith(b"PAR1\x15") else "text"
    finally:
        file.seek(0)


def _format_of_zip(file: IO[bytes]) -> Format:
    """Tell a workbook, an `.npz` file and a plain zip apart by the names of their members."""
    try:
        with zipfile.ZipFile(file) as archive:
            names = [name.lower() for name in archive.namelist()]
    except ARCHIVE_ERRORS as error:
        raise damaged_file_error("zip, xlsx or .npz file", error) from None
    if "xl/workbook.xml" in names:
        return "xlsx"
    if "xl/workbook.bin" in names or {"mimetype", "content.xml"} <= set(names):
        raise DataError("This is an xlsb or OpenDocument workbook. Save it as xlsx or CSV.")
    return "npz" if all(name.endswith(".npy") and "/" not in name for name in names) else "zip"


def damaged_file_error(what: str, cause: Exception) -> DataError:
    """Return the error for a file of the kind `what` that its library could not read."""
    return DataError(
        f"This is not a whole {what} ({printable(str(cause))[:200]}). It may be cut off or damaged. Save it again."
    )


def check_unpacked(size: int, max_bytes: float, what: str) -> None:
    """Raise `TooLargeError` if `size` exceeds `max_bytes`. `what` is the plural subject of the message."""
    if size > max_bytes:
        raise TooLargeError(
            f"{what} unpack to at least {size:,} bytes, past the limit of {max_bytes:,}. Send fewer or smaller rows."
        )


@contextmanager
def naming_file(part: Part) -> Iterator[None]:
    """Put the file's role before the message of a `DataError`, unless it is the main file."""
    try:
        yield
    except DataError as error:
        if part == "file":
            raise
        raise type(error)(f"{part}: {error}") from None
