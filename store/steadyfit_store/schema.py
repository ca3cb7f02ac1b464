"""Bring a database's tables, and the copies that lists read, up to this version."""

from contextlib import closing
from pathlib import Path

from pydantic import ValidationError
from sqlalchemy import URL, Connection, Select, func, inspect, select, text
from sqlalchemy.orm import Session

from steadyfit.base.errors import SteadyfitError
from steadyfit_store.database import Database
from steadyfit_store.indexing import BATCH_SIZE, has_other_formats, reindex, stale_experiment_ids
from steadyfit_store.tables import ExperimentRow

_MIGRATION_LOCK = 0x5EAD_F17


class SchemaError(SteadyfitError):
    """The database belongs to an older or a newer version."""

    code = "schema_mismatch"


def migrate(url: URL) -> None:
    """Upgrade the tables and rebuild stale copies, in one transaction. Several processes may call this at once."""
    # To alter a table, SQLite copies it and drops the old one. With foreign keys on, that drop
    # would silently delete every row that cascades from it.
    with closing(Database(url, foreign_keys=False)) as database, database.writing() as session:
        _exclude_other_upgrades(session)
        if not _is_current(session.connection()):
            _upgrade(session.connection())
        _rebuild(session, stale_experiment_ids())


def rebuild_stale_copies(database: Database) -> None:
    """Rebuild the copies for lists that another version wrote, while the deployment may be running.

    Each batch is a transaction of its own, so no job waits for long. Processes that call this at once share the work.
    """
    with database.reading() as session:
        ids = session.scalars(stale_experiment_ids()).all() if has_other_formats(session) else []
    for start in range(0, len(ids), BATCH_SIZE):
        with database.writing() as session:
            _exclude_other_upgrades(session)
            _rebuild(session, stale_experiment_ids().where(ExperimentRow.id.in_(ids[start : start + BATCH_SIZE])))


def require_current(database: Database) -> None:
    """Raise `SchemaError` unless the tables are at this version's last revision."""
    with database.reading() as session:
        if not _is_current(session.connection()):
            raise SchemaError("The database's tables are missing or out of date. Run `steadyfit migrate`.")


def _exclude_other_upgrades(session: Session) -> None:
    """Wait until no other transaction is upgrading. On SQLite, a writer is alone already."""
    if session.connection().dialect.name == "postgresql":
        session.execute(select(func.pg_advisory_xact_lock(_MIGRATION_LOCK)))


def _rebuild(session: Session, experiment_ids: Select[str]) -> None:
    try:
        reindex(session, session.scalars(experiment_ids).all())
    except ValidationError as error:  # a new spec field comes with no new revision, so `_is_current` cannot tell
        field = ".".join(map(str, error.errors()[0]["loc"]))
        raise SchemaError(
            f"The database holds an experiment whose `{field}` this version cannot read. Upgrade steadyfit."
        ) from None


def _upgrade(connection: Connection) -> None:
    from alembic import command, config  # it takes 12 MB, which a service with nothing to upgrade can spare

    settings = config.Config(attributes={"connection": connection})
    settings.set_main_option("script_location", str(_migrations()).replace("%", "%%"))
    command.upgrade(settings, "head")


def _migrations() -> Path:
    """Return the migrations' folder, which is inside this package in a wheel, and at the root of a checkout."""
    package = Path(__file__).parent
    return package / "migrations" if (package / "migrations").is_dir() else package.parents[1] / "migrations"


def _is_current(connection: Connection) -> bool:
    """Return whether the database is at the last revision. File names start with the revision, which counts up."""
    known = [script.name.partition("_")[0] for script in _migrations().glob("versions/[0-9]*.py")]
    is_empty = not inspect(connection).has_table("alembic_version")
    revision = None if is_empty else connection.scalar(text("SELECT version_num FROM alembic_version"))
    if revision is not None and revision not in known:
        raise SchemaError(
            f"The database is at revision {revision}, which this version does not know. Upgrade steadyfit."
        )
    return revision == max(known)
