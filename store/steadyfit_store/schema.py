"""Bring a database to this version's tables, or check that it is there."""

from contextlib import closing
from pathlib import Path

from sqlalchemy import URL, Connection, func, inspect, select, text

from steadyfit.base.errors import SteadyfitError
from steadyfit_store.database import Database
from steadyfit_store.indexing import index_the_rest

_MIGRATION_LOCK = 0x5EAD_F17


class SchemaError(SteadyfitError):
    """The database's tables are not this version's."""

    code = "schema_mismatch"


def migrate(url: URL) -> None:
    """Upgrade in one transaction. Several processes may call this at once."""
    # To alter a table, SQLite copies it and drops the old one. With foreign keys on, that drop
    # would silently delete every row that cascades from it.
    with closing(Database(url, foreign_keys=False)) as database, database.writing() as session:
        connection = session.connection()
        if connection.dialect.name == "postgresql":
            connection.execute(select(func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
        if not _is_current(connection):
            _upgrade(connection)
        index_the_rest(session)


def require_current(database: Database) -> None:
    with database.reading() as session:
        if not _is_current(session.connection()):
            raise SchemaError("The database's tables are missing or out of date. Run `steadyfit migrate`.")


def _upgrade(connection: Connection) -> None:
    from alembic import command, config  # it takes 12 MB, which a service with nothing to upgrade can spare

    settings = config.Config(attributes={"connection": connection})
    settings.set_main_option("script_location", str(_migrations()).replace("%", "%%"))
    command.upgrade(settings, "head")


def _migrations() -> Path:
    """A wheel carries them inside this package; a checkout has them at its root."""
    package = Path(__file__).parent
    return package / "migrations" if (package / "migrations").is_dir() else package.parents[1] / "migrations"


def _is_current(connection: Connection) -> bool:
    """A migration's file name starts with its revision, and they count up."""
    known = [script.name.partition("_")[0] for script in _migrations().glob("versions/[0-9]*.py")]
    is_empty = not inspect(connection).has_table("alembic_version")
    revision = None if is_empty else connection.scalar(text("SELECT version_num FROM alembic_version"))
    if revision is not None and revision not in known:
        raise SchemaError(
            f"The database is at revision {revision}, which this version does not know. Upgrade steadyfit."
        )
    return revision == max(known)
