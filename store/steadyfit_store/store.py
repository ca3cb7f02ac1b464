"""One deployment's database and artifacts."""

from steadyfit_store.artifacts import Artifacts
from steadyfit_store.database import Database
from steadyfit_store.settings import Settings


class Store:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.database = Database(settings.database())
        self.artifacts = Artifacts(settings.under_home("artifacts"))
