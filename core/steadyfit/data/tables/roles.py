"""Find which column of the private table a user's options mean, and where that column is in the other files."""

from steadyfit.base.arrays import Indices
from steadyfit.base.errors import DataError
from steadyfit.data.tables.cells import quoted
from steadyfit.data.tables.encoding import locate
from steadyfit.data.tables.inference import infer_column
from steadyfit.data.tables.labels import infer_label
from steadyfit.data.tables.table import Table
from steadyfit.spec.columns import Column, Feature
from steadyfit.spec.tables import Declaration, TableOptions


class Roles:
    """The private table's `label` and `person` columns, counted from 0, and what is declared of each column."""

    def __init__(self, table: Table, options: TableOptions) -> None:
        if table.width < 2:
            raise DataError(
                "This file has only one column. Separate the columns by commas, semicolons, tabs or bars; or send a "
                "Parquet, xlsx or .npz file, or a zip or tar of images."
            )
        if options.label is None:
            raise DataError(f"A table needs a `label`: the column to predict.{table.choices()}")
        self._table, self.label = table, table.find(options.label, "`label`")
        self.person = None if options.person is None else table.find(options.person, "`person`")
        if self.person == self.label:
            raise DataError("`person` and `label` are the same column. Name the one that tells whose row it is.")
        self._nothing = Declaration()
        self._declared: dict[int, Declaration] = {}
        for reference, declaration in options.columns.items():
            if (column := table.find(reference, "`columns`")) in self._declared:
                raise DataError(f"`columns` declares {quoted(table.name(column))} twice. Keep one.")
            if column == self.person and declaration.known_kind not in (None, "ignored"):
                raise DataError("The `person` column is never a feature. Remove it from `columns`.")
            self._declared[column] = declaration

    @property
    def columns(self) -> list[int]:
        """All columns but the blank ones around the table."""
        return [column for column in range(self._table.width) if not self._table.is_blank(column)]

    @property
    def declared_columns(self) -> list[int]:
        """The columns whose kind the user declared."""
        return [column for column, declaration in self._declared.items() if declaration.known_kind]

    def declared(self, column: int) -> Declaration:
        """Return what the user declared of a column, which may be nothing."""
        return self._declared.get(column) or self._nothing

    def place(self, other: Table, column: int) -> int:
        """Return where a column of the private table is in `other`."""
        table = self._table
        wanted = Feature(name=table.name(column), position=column + 1, kind="ignored")
        return locate(other, [wanted], table.width, by_name=bool(table.header))[0]

    def infer_column(self, column: int, public: Table | None, rows: Indices) -> Column:
        """Return a column's encoding, fitted on these rows of the public table, or if there is none of the private."""
        table, declared = self._table, self.declared(column)
        own = {"name": table.name(column), "position": column + 1}
        if column == self.person or (declared.known_kind == "ignored" and column != self.label):
            return Column.model_validate(own | {"kind": "person" if column == self.person else "ignored"})
        is_unnamed = table.header and not table.header[column]
        if public is None or (is_unnamed and not declared.known_kind and column != self.label):
            source, place = table, column
        else:
            source, place = public, self.place(public, column)
        found = (
            infer_label(source, place, declared)
            if column == self.label
            else infer_column(source, place, rows, declared)
        )
        return found.model_copy(update=own | ({"from_private_rows": ()} if public else {}))
