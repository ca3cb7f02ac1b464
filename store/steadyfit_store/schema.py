"""Bring a database to this version's tables, or check that it is there."""

from contextlib import closing
from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import URL, Connection, func, select

from steadyfit.errors import SteadyfitError
from steadyfit_store.database import Database
from steadyfit_store.overviews import index_the_rest

_MIGRATION_LOCK = 0x5EAD_F17


class SchemaError(SteadyfitError):
    """The database's tables are not this version's."""

    code = "schema_mismatch"


def alembic_config() -> Config:
    # A wheel carries the migrations inside this package; a checkout has them at its root.
    package = Path(__file__).parent
    folder = package / "migrations" if (package / "migrations").is_dir() else package.parents[1] / "migrations"
    config = Config()
    config.set_main_option("script_location", str(folder).replace("%", "%%"))
    return config


def migrate(url: URL) -> None:
    """Upgrade in one transaction. Several processes may call this at once."""
    # To alter a table, SQLite copies it and drops the old one. With foreign keys on, that drop
    # would silently delete every row that cascades from it.
    with closing(Database(url, foreign_keys=False)) as database, database.writing() as session:
        connection = session.connection()
        if connection.dialect.name == "postgresql":
            connection.execute(select(func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
        if not _is_current(connection):
            config = alembic_config()
            config.attributes["connection"] = connection
            command.upgrade(config, "head")
            index_the_rest(session)


def require_current(database: Database) -> None:
    with database.reading() as session:
        if not _is_current(session.connection()):
            raise SchemaError("The database's tables are missing or out of date. Run `steadyfit migrate`.")


def _is_current(connection: Connection) -> bool:
    scripts = ScriptDirectory.from_config(alembic_config())
    revision = MigrationContext.configure(connection).get_current_revision()
    if revision is not None and revision not in {script.revision for script in scripts.walk_revisions()}:
        raise SchemaError(
            f"The database is at revision {revision}, which this version does not know. Upgrade steadyfit."
        )
    return revision == scripts.get_current_head()
