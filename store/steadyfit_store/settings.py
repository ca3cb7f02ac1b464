"""The service's settings, each read from an environment variable that starts with STEADYFIT_."""

import re

from pydantic import ByteSize, Field, field_validator
from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

from steadyfit.folders import Folders


class Settings(Folders):
    # Neither URL is shown in a repr, since both may hold a password.
    database_url: str | None = Field(default=None, repr=False)
    broker_url: str | None = Field(default=None, repr=False)
    lease_seconds: float = Field(default=15.0, ge=2, allow_inf_nan=False)
    job_memory: ByteSize | None = Field(default=None, ge=10**8, lt=2**63)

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

    def database(self) -> URL:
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
