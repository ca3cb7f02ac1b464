"""One deployment's database and artifacts."""

from steadyfit_store.artifacts import Artifacts
from steadyfit_store.database import Database
from steadyfit_store.settings import Settings


class Store:
    def __init__(self, settings: Settings, *, is_worker: bool = False) -> None:
        self.settings = settings
        # A worker that freezes inside a transaction must lose its locks no later than its lease.
        self.database = Database(settings.database(), idle_seconds=settings.lease_seconds if is_worker else 60)
        self.artifacts = Artifacts(settings.under_home("artifacts"))
