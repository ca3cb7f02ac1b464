"""One deployment's database and artifacts."""

from pathlib import Path

from steadyfit_store.artifacts import Artifacts, Folder
from steadyfit_store.database import Database
from steadyfit_store.settings import Settings


class Store:
    """The database and the artifacts that the settings name, opened for the API or for a worker."""

    def __init__(self, settings: Settings, *, is_worker: bool = False) -> None:
        self.settings = settings
        # A worker that freezes inside a transaction must lose its locks no later than its lease.
        idle_seconds = settings.lease_seconds if is_worker else 60
        self.database = Database(settings.database(), idle_seconds=idle_seconds, waits_when_frozen=is_worker)
        settings.under_home("" if settings.artifacts_url else "artifacts")
        self.artifacts = open_artifacts(settings)


def open_artifacts(settings: Settings) -> Artifacts:
    """Return the artifacts that the settings name, without making a folder or a connection."""
    place = settings.artifacts()
    if isinstance(place, Path):
        return Folder(place)
    from steadyfit_store.bucket import Bucket  # s3fs takes a while to import

    return Bucket(place, settings.home)
