"""Connections and transactions that behave alike on SQLite and Postgres."""

import re
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sqlalchemy import URL, Connection, Engine, create_engine, event
from sqlalchemy.engine import ExceptionContext
from sqlalchemy.exc import InterfaceError, OperationalError
from sqlalchemy.exc import TimeoutError as PoolTimeoutError
from sqlalchemy.orm import Session

# The database cannot be reached or used just now, through no fault of the statement.
OUTAGE = (OperationalError, InterfaceError)
_PLANNER_SETTINGS = {
    "random_page_cost": "1.1",  # the default suits spinning disks, and reads all jobs to find a page's
    "jit": "off",  # compiling a search takes longer than running it
    "work_mem": "64MB",  # a filter's matches are hashed only if they fit into it
}
# Without these, a network that drops packets would hang a query for hours.
_TIMEOUTS = {"connect_timeout": "5", "keepalives_idle": "5", "keepalives_interval": "2", "tcp_user_timeout": "15000"}


def is_database_full(error: BaseException) -> bool:
    """Return whether the error says that the database's disk has no room."""
    cause = error.orig if isinstance(error, OUTAGE) else None
    return getattr(cause, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL or getattr(cause, "sqlstate", "") == "53100"


class Database:
    """A pool of connections to SQLite or Postgres, which hands out sessions for reading and for writing.

    Postgres ends a transaction that has been idle for `idle_seconds`. If the server stops responding, a statement waits
    for it with `waits_when_frozen`, and otherwise raises an outage (see `liveness.py`).
    """

    def __init__(
        self, url: URL, *, foreign_keys: bool = True, idle_seconds: float = 60, waits_when_frozen: bool = True
    ) -> None:
        if url.get_backend_name() == "sqlite":
            self.engine = _sqlite(url, foreign_keys)
            self._reader = self.engine
        else:
            self.engine = _postgres(url, idle_seconds)
            if not waits_when_frozen:
                from steadyfit_store.liveness import give_up_when_frozen  # SQLite needs no psycopg

                give_up_when_frozen(self.engine)
            self._reader = self.engine.execution_options(isolation_level="REPEATABLE READ")
        self._writer = self.engine.execution_options(writes=True)

    @contextmanager
    def reading(self) -> Iterator[Session]:
        """Open a session that sees one snapshot of the database throughout."""
        with _full_pool_as_outage(), Session(self._reader) as session:
            yield session

    @contextmanager
    def writing(self) -> Iterator[Session]:
        """Open a transaction that commits when the block ends without an exception."""
        with _full_pool_as_outage(), Session(self._writer, expire_on_commit=False) as session, session.begin():
            yield session

    def close(self) -> None:
        """Close the pool's connections."""
        self.engine.dispose()


@contextmanager
def _full_pool_as_outage() -> Iterator[None]:
    try:
        yield
    except PoolTimeoutError as error:
        raise OperationalError(None, None, error) from error


def _postgres(url: URL, idle_seconds: float) -> Engine:
    """Return an engine that keeps no state on a connection, since PgBouncer may lend each transaction another one.

    So settings last for one transaction, and no statement is prepared. What the URL sets wins over our defaults.
    """
    url = url.set(query={**_TIMEOUTS, **url.query})
    engine = create_engine(url, pool_pre_ping=True, connect_args={"prepare_threshold": None})
    options = " ".join(url.normalized_query.get("options", ()))
    chosen = {name.replace("-", "_") for name in re.findall(r"(?:-c\s*|--)([\w-]+)=", options.lower())}
    settings = {name: value for name, value in _PLANNER_SETTINGS.items() if name not in chosen}
    settings["idle_in_transaction_session_timeout"] = str(min(round(idle_seconds * 1000), 2**31 - 1))
    set_all = "; ".join(f"SET LOCAL {name} = '{value}'" for name, value in settings.items())

    @event.listens_for(engine, "begin")
    def begin(connection: Connection) -> None:
        connection.exec_driver_sql(set_all)

    @event.listens_for(engine, "handle_error")
    def as_outage(context: ExceptionContext) -> OperationalError | None:
        # psycopg calls it an internal error when the server ends a transaction that was idle for too long.
        is_cut_off = context.is_disconnect and not context.is_pre_ping
        return OperationalError(context.statement, None, context.original_exception) if is_cut_off else None

    return engine


def _sqlite(url: URL, foreign_keys: bool) -> Engine:
    engine = create_engine(url, connect_args={"timeout": 30})

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: Any) -> None:
        connection.isolation_level = None  # the driver would begin transactions late; `begin` does it
        connection.execute("PRAGMA journal_mode = WAL")
        connection.execute(f"PRAGMA foreign_keys = {'ON' if foreign_keys else 'OFF'}")

    @event.listens_for(engine, "begin")
    def begin(connection: Connection) -> None:
        # A transaction that reads first cannot wait for the write lock later, so writers take it at once.
        writes = connection.get_execution_options().get("writes")
        connection.exec_driver_sql("BEGIN IMMEDIATE" if writes else "BEGIN")

    return engine
