"""Read a table from a file of any format."""

from typing import IO

from steadyfit.base.errors import DataError
from steadyfit.data.files import check_unpacked, format_of
from steadyfit.data.tables.delimited import read_delimited
from steadyfit.data.tables.header import HeaderHints
from steadyfit.data.tables.table import Table
from steadyfit.data.tables.typed import read_parquet
from steadyfit.data.tables.workbook import read_workbook


def read_table(file: IO[bytes], hints: HeaderHints, max_bytes: float) -> Table:
    """Read the table in a text, xlsx or Parquet file. Raises `DataError`."""
    match format_of(file):
        case "text":
            check_unpacked(file.seek(0, 2), max_bytes, "The table's cells")
            file.seek(0)
            return read_delimited(file.read(), hints, max_bytes)
        case "xlsx":
            return read_workbook(file, hints, max_bytes)
        case "parquet":
            return read_parquet(file, max_bytes)
        case _:
            raise DataError("This is not a table. Give a CSV, TSV, Parquet or xlsx file.")
