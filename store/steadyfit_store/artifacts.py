"""Files too large for the database. A key is written once, and published by the row that names it."""

from dataclasses import dataclass
from pathlib import Path

from steadyfit.atomic import write_atomically
from steadyfit.errors import SteadyfitError


class MissingArtifactError(SteadyfitError):
    """A row names a file that is not there."""

    code = "artifact_missing"


@dataclass(frozen=True)
class Artifacts:
    root: Path

    def put(self, key: str, content: bytes) -> None:
        write_atomically(self.root / key, content)

    def path(self, key: str) -> Path:
        path = self.root / key
        if not path.is_file():
            raise MissingArtifactError(
                f"The stored file {key} is missing. Check that the API and all workers share one "
                "STEADYFIT_HOME, or restore its artifacts folder from a backup."
            )
        return path

    def discard(self, key: str) -> None:
        """Remove a file that no row names."""
        (self.root / key).unlink(missing_ok=True)
