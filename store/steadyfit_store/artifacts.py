"""Artifacts: files too large for the database. A key is written once, and published by the row that names it."""

import errno
import logging
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import IO
from uuid import uuid4

from fsspec import AbstractFileSystem
from fsspec.implementations.local import LocalFileSystem

from steadyfit.base.atomic import remove_partial, write_atomically
from steadyfit.base.errors import SteadyfitError

log = logging.getLogger(__name__)

_CHUNK_BYTES = 2**23


class MissingArtifactError(SteadyfitError):
    """A row names a file that is not there."""

    code = "artifact_missing"


class StorageUnavailableError(SteadyfitError):
    """The artifacts' server cannot be reached just now."""

    code = "storage_unavailable"


class StorageRefusedError(SteadyfitError, OSError):
    """The artifacts' storage is not set up as it must be, so waiting will not help."""

    code = "storage_refused"


def is_disk_full(error: BaseException | None) -> bool:
    """Return whether the error says that a disk or a quota has no room."""
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)


class Artifacts(ABC):
    """A store of files by key, under the path `base` of an fsspec file system. Messages call it `place`."""

    def __init__(self, files: AbstractFileSystem, base: str, place: str) -> None:
        self._files, self._base, self.place = files, base.rstrip("/"), place

    @abstractmethod
    def put(self, key: str, content: bytes | IO[bytes]) -> None:
        """Write a file, so that no reader ever finds only a part of it. An open file is copied whole, in pieces.

        Raises an `OSError` with ENOSPC or EDQUOT if there is no room.
        """

    @abstractmethod
    def local(self, key: str) -> AbstractContextManager[Path]:
        """Provide the content as a file on this machine, for as long as the block lasts."""

    @abstractmethod
    def discard(self, key: str) -> None:
        """Remove a file that no row names, or a folder of such. One that is not there is no error."""

    def read(self, key: str) -> bytes:
        """Return a file's content. Raises `MissingArtifactError`."""
        with self._reading(key):
            content: bytes = self._files.cat_file(self._path(key))
        return content

    def size(self, key: str) -> int:
        """Return a file's size in bytes. Raises `MissingArtifactError`."""
        with self._reading(key):
            info = self._files.info(self._path(key))
            if info["type"] != "file":
                raise FileNotFoundError
        return int(info["size"])

    def exists(self, key: str) -> bool:
        """Return whether there is such a file."""
        with suppress(MissingArtifactError):
            self.size(key)
            return True
        return False

    def chunks(self, key: str, span: range) -> Iterator[bytes]:
        """Yield the bytes in `span`. Nothing is open between chunks, so a reader may be slow, or go away."""
        for start in span[::_CHUNK_BYTES]:
            with self._reading(key):
                chunk = self._files.cat_file(self._path(key), start=start, end=min(start + _CHUNK_BYTES, span.stop))
            yield chunk

    def keys(self, folder: str) -> list[str]:
        """Return the keys of all files under `folder`, at any depth."""
        with self._translating_errors():
            paths: list[str] = self._files.find(self._path(folder))
        return [path.removeprefix(self._path("")) for path in paths if path != self._path(folder)]

    def probe(self) -> None:
        """List, write, read and remove a file, or raise what stands in the way."""
        key, content = f"probe-{uuid4().hex}", uuid4().bytes
        self.keys(key)  # first, since some servers answer a write by making the bucket that is missing
        self.put(key, content)
        try:
            if self.read(key) != content:
                raise StorageRefusedError(f"A file in {self.place} was not read back as written. Use other storage.")
        finally:
            self.discard(key)

    def require_access(self) -> None:
        """Probe the storage for a service that is starting, and raise if it is set up wrongly.

        An outage and a full disk are only logged: the first passes, and deleting things takes a running service.
        """
        try:
            self.probe()
        except (StorageUnavailableError, OSError) as error:
            if isinstance(error, OSError) and not is_disk_full(error):
                raise
            log.warning("%s", error)

    @abstractmethod
    def _translating_errors(self) -> AbstractContextManager[None]:
        """Turn the file system's errors into this module's, but for `FileNotFoundError`."""

    @contextmanager
    def _reading(self, key: str) -> Iterator[None]:
        try:
            with self._translating_errors():
                yield
        except FileNotFoundError:
            raise MissingArtifactError(
                f"The stored file {key} is missing. Check that the API and all workers share one STEADYFIT_HOME or "
                "one STEADYFIT_ARTIFACTS_URL, or restore the artifacts from a backup."
            ) from None

    def _path(self, key: str) -> str:
        return f"{self._base}/{key}"


class Folder(Artifacts):
    """Artifacts in a folder of this machine."""

    def __init__(self, root: Path) -> None:
        super().__init__(LocalFileSystem(), root.as_posix(), str(root))
        self.root = root

    def put(self, key: str, content: bytes | IO[bytes]) -> None:
        with self._translating_errors():
            self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
            write_atomically(self.root / key, content)

    @contextmanager
    def local(self, key: str) -> Iterator[Path]:
        self.size(key)
        yield self.root / key

    def discard(self, key: str) -> None:
        with self._translating_errors(), suppress(FileNotFoundError):
            remove_partial(self.root / key)
            self._files.rm(self._path(key), recursive=True)

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if error.errno not in (errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOTDIR, errno.EEXIST):
                raise
            raise StorageRefusedError(
                f"The artifacts in {self.place} cannot be used: {error.strerror}. Make that a folder which this user "
                "may write to, or change STEADYFIT_ARTIFACTS_URL."
            ) from None
