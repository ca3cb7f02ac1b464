"""The service's settings, each read from an environment variable that starts with STEADYFIT_."""

import os
import re
from pathlib import Path
from urllib.parse import unquote

from pydantic import ByteSize, Field, field_validator
from pydantic_settings import SettingsConfigDict
from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

from steadyfit.base.folders import Folders


class Settings(Folders):
    """Where the database, the broker and the artifacts are, and what a worker grants a job."""

    model_config = SettingsConfigDict(hide_input_in_errors=True)

    # No URL is shown in a repr, since it may hold a password.
    database_url: str | None = Field(default=None, repr=False)
    broker_url: str | None = Field(default=None, repr=False)
    artifacts_url: str | None = Field(default=None, repr=False)
    lease_seconds: float = Field(default=15.0, ge=2, allow_inf_nan=False)
    job_memory: ByteSize | None = Field(default=None, ge=10**8, lt=2**63)
    require_gpu: bool = False

    @field_validator("database_url")
    @classmethod
    def _is_a_known_database(cls, text: str | None) -> str | None:
        if text is not None:
            _parse(text)
        return text

    @field_validator("broker_url")
    @classmethod
    def _is_redis(cls, text: str | None) -> str | None:
        if text is not None and not re.fullmatch(r"rediss?://([^/]*@)?([\w.-]+|\[.+\])(:\d+)?(/\d*)?(\?.*)?", text):
            raise ValueError("use the form redis://HOST:PORT/0")
        return text

    @field_validator("artifacts_url")
    @classmethod
    def _is_a_bucket_or_a_folder(cls, text: str | None) -> str | None:
        """Check the artifacts' URL, and turn one that names a folder into its absolute path."""
        if text is None or re.fullmatch(r"s3://[\w.-]+(/[\w.=+-]+)*/?", text):
            return text
        if url := re.fullmatch(r"file://(localhost)?(?P<path>/.*)", text):
            return os.path.normpath(unquote(url["path"]))
        if re.match(r"[\w+.-]{2,}:", text):
            raise ValueError(
                "use the form s3://BUCKET/PREFIX, file:///PATH or a folder's path; the AWS_* variables give a "
                "bucket's server and credentials"
            )
        return os.path.normpath(Path(text).expanduser().absolute())

    def artifacts(self) -> Path | str:
        """Return where the artifacts are: a folder, which may not exist yet, or an s3:// URL."""
        if self.artifacts_url is None:
            return self.home / "artifacts"
        return self.artifacts_url if self.artifacts_url.startswith("s3://") else Path(self.artifacts_url)

    def database(self) -> URL:
        """Return the database's URL. By default it is an SQLite file in the home, which this makes if need be."""
        if self.database_url is None:
            return URL.create("sqlite", database=str(self.under_home("") / "steadyfit.db"))
        return _parse(self.database_url)


def _parse(text: str) -> URL:
    remedy = ValueError("use the form postgresql://USER:PASSWORD@HOST:PORT/NAME or sqlite:///PATH")
    try:
        url = make_url(text)
    except (ArgumentError, ValueError):
        raise remedy from None
    if url.get_backend_name() in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() == "sqlite" and url.database not in (None, "", ":memory:"):
        return url.set(drivername="sqlite")
    raise remedy
