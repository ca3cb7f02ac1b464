"""List and read the files in a zip or a tar. Nothing is ever unpacked to a disk."""

import re
import stat
import tarfile
import unicodedata
import zipfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import IO

from steadyfit.base.errors import DataError
from steadyfit.base.messages import printable
from steadyfit.data.files import ARCHIVE_ERRORS, check_unpacked, damaged_file_error, format_of

MAX_FILES = 2_000_000
# About what listing one file takes, however small it is.
_ENTRY_BYTES = 256
_UTF8_NAME = 0x800
_ENCRYPTED = 0x1


@dataclass(frozen=True)
class Member:
    """One file of an archive: the parts of its path, and a function that reads it."""

    path: tuple[str, ...]
    read: Callable[[], bytes]
    """It returns the file's bytes. Call it before taking the next member."""


@dataclass(frozen=True)
class _Entry:
    """An entry of either format, before it is checked. A plain one is no link and no special file."""

    name: str
    size: int
    is_folder: bool
    is_plain: bool
    read: Callable[[], bytes]


def members(file: IO[bytes], max_bytes: float) -> Iterator[Member]:
    """Yield the archive's files in its own order, without hidden ones. Raises `DataError`."""
    kind, size, listing = format_of(file), 0, 0
    if kind not in ("zip", "tar"):
        raise DataError("This is not an archive. Send a zip or tar of images, with a folder for each class.")
    try:
        for count, entry in enumerate(_zipped(file) if kind == "zip" else _tarred(file), start=1):
            check_unpacked(size := size + entry.size, max_bytes, "The archive's files")
            check_unpacked(listing := listing + _ENTRY_BYTES + len(entry.name), max_bytes, "The archive's entries")
            if count > MAX_FILES:
                raise DataError(f"The archive has more files than the limit of {MAX_FILES:,}. Send fewer.")
            path = _path(entry.name)
            if entry.is_folder or not path or any(name.startswith(".") or name == "__MACOSX" for name in path):
                continue
            if not entry.is_plain:
                raise DataError(
                    f"{entry.name!r} is a link or a special file. Pack the files themselves, as with `tar "
                    "--dereference --hard-dereference`."
                )
            yield Member(path, partial(_read, entry))
    except ARCHIVE_ERRORS as error:
        raise damaged_file_error(f"{kind} archive", error) from None


def _read(entry: _Entry) -> bytes:
    try:
        return entry.read()
    except ARCHIVE_ERRORS as error:
        raise damaged_file_error(f"archive, at {entry.name!r}", error) from None


def _path(name: str) -> tuple[str, ...]:
    """Split a member's name into its parts, and refuse one that leads out of the archive."""
    parts = re.split(r"[/\\]", unicodedata.normalize("NFC", printable(name)))
    if ".." in parts or re.match(r"[/\\]|[A-Za-z]:[/\\]", name):
        raise DataError(
            f"The path {name!r} leads out of the archive. Pack it again, from the folder above the classes."
        )
    return tuple(part for part in parts if part not in ("", "."))


def _zipped(file: IO[bytes]) -> Iterator[_Entry]:
    with zipfile.ZipFile(file) as archive:
        for info in archive.infolist():
            if info.flag_bits & _ENCRYPTED:
                raise DataError("The archive has a password. Pack it again without one.")
            name = info.filename
            if not info.flag_bits & _UTF8_NAME:  # macOS and `zip` write UTF-8 without saying so
                with suppress(UnicodeError):
                    name = name.encode("cp437").decode()
            is_link = stat.S_ISLNK(info.external_attr >> 16)
            yield _Entry(name, info.file_size, name.endswith(("/", "\\")), not is_link, partial(archive.read, info))


def _tarred(file: IO[bytes]) -> Iterator[_Entry]:
    def read(info: tarfile.TarInfo) -> bytes:
        content = archive.extractfile(info)
        assert content is not None
        return content.read()

    try:
        archive = tarfile.open(fileobj=file, encoding="utf-8")  # noqa: SIM115
    except tarfile.ReadError:
        raise DataError("This is a compressed file, but no whole tar archive. If it is a table, unpack it.") from None
    with archive:
        while info := archive.next():
            yield _Entry(info.name, info.size, info.isdir(), info.isfile(), partial(read, info))
        # tarfile takes a header that is cut off or damaged for the end, where there would be a block of zeros.
        archive.fileobj.seek(archive.offset)
        if archive.fileobj.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
            raise EOFError("it stops before its end mark")
        archive.fileobj.read(2**20)  # on to the checksum of a compressed one
