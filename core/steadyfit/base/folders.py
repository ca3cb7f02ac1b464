"""Where steadyfit keeps and looks for files."""

from pathlib import Path

from pydantic import Field, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict


class Folders(BaseSettings):
    """The home folder and the data folder, as STEADYFIT_HOME and STEADYFIT_DATA_DIR give them."""

    model_config = SettingsConfigDict(env_prefix="STEADYFIT_", env_ignore_empty=True, frozen=True)

    home: Path = Field(default=Path("~/.steadyfit"))
    data_dir: Path | None = None

    @field_validator("home", "data_dir")
    @classmethod
    def _absolute(cls, path: Path | None) -> Path | None:
        return path and path.expanduser().absolute()

    def under_home(self, name: str) -> Path:
        """Return a folder in the home, creating it if needed.

        The home holds private data, so only its owner reads it.
        """
        self.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder = self.home / name
        folder.mkdir(exist_ok=True)
        return folder

    def cache_of(self, sha256: str) -> Path:
        """Return the cache folder of the data set with this hash. The folder may not exist yet."""
        return self.under_home("cache") / sha256
