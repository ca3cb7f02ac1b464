"""A table from a file of any format."""

from typing import IO

from steadyfit.base.errors import DataError
from steadyfit.data.files import check_unpacked, format_of
from steadyfit.data.tables.delimited import read_delimited
from steadyfit.data.tables.header import Expectation
from steadyfit.data.tables.table import Table
from steadyfit.data.tables.typed import read_parquet
from steadyfit.data.tables.workbook import read_workbook


def read_table(file: IO[bytes], expected: Expectation, most_bytes: float) -> Table:
    """Raises `DataError`."""
    match format_of(file):
        case "text":
            check_unpacked(file.seek(0, 2), most_bytes, "The table's cells")
            file.seek(0)
            return read_delimited(file.read(), expected, most_bytes)
        case "xlsx":
            return read_workbook(file, expected, most_bytes)
        case "parquet":
            return read_parquet(file, most_bytes)
        case _:
            raise DataError("This is not a table. Give a CSV, TSV, Parquet or xlsx file.")
