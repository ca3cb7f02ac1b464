"""Insert very many rows in a few statements.

SQLAlchemy converts each row's values inside the transaction, and SQLite's driver then steps through the rows one by
one, giving up the GIL each time, while all other writers wait. Here the values are converted beforehand, and a
statement carries hundreds of rows.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import Any

from pydantic_core import to_json
from sqlalchemy import Column, Dialect, Table
from sqlalchemy.orm import Session
from sqlalchemy.sql.schema import CallableColumnDefault, ScalarElementColumnDefault

from steadyfit_store.tables import Base

# SQLite takes at most 32,766 values in a statement.
_ROWS_IN_A_STATEMENT = 1000


class PreparedRows:
    """Rows for one table, with their defaults filled in and their values as the database will take them."""

    def __init__(self, dialect: Dialect, model: type[Base]) -> None:
        assert isinstance(model.__table__, Table)
        self._dialect, self._table, self._is_sqlite = dialect, model.__table__, dialect.name == "sqlite"
        self._columns: dict[str, list[Any]] = {}

    def extend(self, rows: Iterable[Mapping[str, Any]]) -> None:
        """Add rows. All rows must have the same keys."""
        if not (rows := list(rows)):
            return
        for column in self._table.columns:
            if column.name in rows[0]:
                values = [row[column.name] for row in rows]
            elif column.default is not None:
                values = [_default_of(column)] * len(rows)
            else:
                continue
            convert = self._is_sqlite and column.type.dialect_impl(self._dialect).bind_processor(self._dialect)
            self._columns.setdefault(column.name, []).extend(map(convert, values) if convert else values)

    def insert(self, session: Session, **keys: Iterable[int]) -> None:
        """Insert the rows in their order. `keys` are further columns, of numbers that the database has just given."""
        columns: dict[str, Iterable[Any]] = {**self._columns, **keys}
        table, names = self._table.name, ", ".join(f'"{name}"' for name in columns)
        for rows in _batches(zip(*columns.values(), strict=True)):
            if self._is_sqlite:  # its JSON parser can change a float's last bit
                source = "VALUES " + ",".join([f"({','.join('?' * len(columns))})"] * len(rows))
                values = tuple(chain.from_iterable(rows))
            else:  # psycopg is slow to parse thousands of placeholders
                source = f"SELECT {names} FROM json_populate_recordset(NULL::{table}, %s::json)"
                values = (to_json([dict(zip(columns, row, strict=True)) for row in rows]).decode(),)
            session.connection().exec_driver_sql(f"INSERT INTO {table} ({names}) {source}", values)


def _batches(rows: Iterator[Sequence[Any]]) -> Iterator[list[Sequence[Any]]]:
    while batch := list(islice(rows, _ROWS_IN_A_STATEMENT)):
        yield batch


def _default_of(column: Column[Any]) -> object:
    if isinstance(column.default, CallableColumnDefault):
        return column.default.arg(None)  # type: ignore[arg-type]
    assert isinstance(column.default, ScalarElementColumnDefault)
    return column.default.arg
