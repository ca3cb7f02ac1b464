"""Files too large for the database. A key is written once, and published by the row that names it."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from steadyfit.atomic import write_atomically
from steadyfit.errors import SteadyfitError


class MissingArtifactError(SteadyfitError):
    """A row names a file that is not there."""

    code = "artifact_missing"


class StorageUnavailableError(SteadyfitError):
    """The artifacts' server cannot be reached just now."""

    code = "storage_unavailable"


@dataclass(frozen=True)
class Artifacts:
    root: Path

    def put(self, key: str, content: bytes) -> None:
        write_atomically(self.root / key, content)

    def read(self, key: str) -> bytes:
        return self.path(key).read_bytes()

    @contextmanager
    def local(self, key: str) -> Iterator[Path]:
        """The content as a file on this machine, for as long as the block lasts."""
        yield self.path(key)

    def path(self, key: str) -> Path:
        path = self.root / key
        if not path.is_file():
            raise MissingArtifactError(
                f"The stored file {key} is missing. Check that the API and all workers share one "
                "STEADYFIT_HOME, or restore its artifacts folder from a backup."
            )
        return path

    def keys(self, folder: str) -> list[str]:
        """Of all files under `folder`, at any depth."""
        return [path.relative_to(self.root).as_posix() for path in (self.root / folder).rglob("*") if path.is_file()]

    def discard(self, key: str) -> None:
        """Remove a file that no row names, or a folder of such. One that is not there is no error."""
        if (path := self.root / key).is_dir():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)
