"""Check that the database, the broker and the artifacts' storage can be used."""

import os
import ssl
from contextlib import closing
from pathlib import Path

from sqlalchemy import URL, text
from sqlalchemy.exc import DBAPIError

from steadyfit_cli.doctor.machine import check_folder
from steadyfit_cli.doctor.report import CheckFailure
from steadyfit_cli.errors import quoted
from steadyfit_store.artifacts import is_disk_full
from steadyfit_store.database import Database
from steadyfit_store.schema import require_current
from steadyfit_store.settings import Settings
from steadyfit_store.store import open_artifacts
from steadyfit_worker.broker import Broker

_OTHER_HOST = (62, 64)  # OpenSSL's codes for a certificate that names another host, or another IP address


def existing_database(settings: Settings) -> URL | None:
    """Return the database's URL, or None if opening it would create it."""
    if settings.database_url is None and not settings.home.is_dir():
        return None
    url = settings.database()
    if url.get_backend_name() != "sqlite":
        return url
    file = Path(url.database or "")
    return url if file.exists() and file.stat().st_size else None


def check_database(settings: Settings) -> str:
    """Check that the database answers, has this version's tables and, if it is SQLite, is not damaged."""
    url = existing_database(settings)
    if url is None:
        if settings.database_url and not os.access(Path(settings.database().database or "").parent, os.W_OK):
            raise CheckFailure(
                "Its folder is missing or read-only. Make that folder, or correct STEADYFIT_DATABASE_URL."
            )
        if settings.broker_url:
            raise CheckFailure("There is none. Set STEADYFIT_DATABASE_URL to the lab's, or run `steadyfit migrate`.")
        return "There is none yet. `steadyfit serve` creates it."
    is_sqlite = url.get_backend_name() == "sqlite"
    try:
        with closing(Database(url)) as database:
            require_current(database)
            with database.reading() as session:
                if is_sqlite and session.scalar(text("PRAGMA quick_check(1)")) != "ok":
                    raise CheckFailure(f"{url.database} is damaged. Restore a backup.")
    except DBAPIError as error:
        remedy = "Check its permissions, or restore a backup" if is_sqlite else _remedy_for_postgres(error)
        where = url.database if is_sqlite else "STEADYFIT_DATABASE_URL"
        raise CheckFailure(f"The database at {where} cannot be used. {remedy}. It said: {quoted(error.orig)}") from None
    return f"{url.database if is_sqlite else 'Postgres'} has this version's tables."


def check_broker(settings: Settings) -> str:
    """Check that Redis answers, if there is a broker."""
    if not settings.broker_url:
        return "None is needed: `steadyfit serve` runs the jobs."
    try:
        with Broker(settings.broker_url).celery.connection_for_write() as connection:
            connection.ensure_connection(max_retries=0)
    except Exception as error:  # kombu and redis-py each have their own
        raise CheckFailure(
            f"Redis cannot be used, so no queued job starts. {_remedy_for_redis(error)}. It said: {quoted(error)}"
        ) from None
    return "Redis answers."


def check_artifacts(settings: Settings) -> str:
    """Check that a file can be written to the artifacts' storage, read back and removed."""
    place = settings.artifacts()
    if isinstance(place, Path):
        if settings.artifacts_url:  # otherwise it has been judged with the home
            check_folder(place, "STEADYFIT_ARTIFACTS_URL")
        if not place.exists():
            return f"{place} will be made on first use."
    try:
        open_artifacts(settings).probe()
    except OSError as error:
        if is_disk_full(error):
            raise CheckFailure(f"{place} is full. Delete experiments or data sets, or give it more room.") from None
        raise
    return f"A file was written to {place}, read and removed."


def _remedy_for_postgres(error: DBAPIError) -> str:
    if "unsupported startup parameter" in str(error.orig):
        return (
            "PgBouncer does not pass `options` on. Remove them from the URL and from PGOPTIONS, and set them with "
            "ALTER ROLE ... SET"
        )
    return "Start its server, or check the URL"


def _remedy_for_redis(error: BaseException | None) -> str:
    """Return the remedy for the error of the socket or of TLS, which kombu and redis-py have each wrapped."""
    while error is not None and not isinstance(error, OSError):
        error = error.__cause__ or error.__context__
    match error:
        case ssl.SSLCertVerificationError() if error.verify_code in _OTHER_HOST:
            return "Its certificate is for another host. Use a name from the certificate in STEADYFIT_BROKER_URL"
        case ssl.SSLCertVerificationError():
            return (
                "Its certificate is not trusted. Renew it if it has expired, or name its authority's certificate by "
                "adding ?ssl_ca_certs=/PATH/ca.pem to STEADYFIT_BROKER_URL"
            )
        case FileNotFoundError() | PermissionError() | IsADirectoryError():
            return "A certificate or key that STEADYFIT_BROKER_URL names cannot be read. Check its path and permissions"
        case ssl.SSLError():
            return "TLS failed. Check the certificates that STEADYFIT_BROKER_URL names, and that Redis speaks TLS"
        case ConnectionResetError() | TimeoutError():
            return "See whether it is running, and that STEADYFIT_BROKER_URL has rediss:// for TLS and else redis://"
        case _:
            return "Start it, or check STEADYFIT_BROKER_URL"
