"""Read Parquet files and data frames, whose columns have names and types."""

from collections.abc import Sequence
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from steadyfit.base.errors import DataError
from steadyfit.data.files import check_unpacked, damaged_file_error
from steadyfit.data.tables.cells import Cells, tidy
from steadyfit.data.tables.header import as_names
from steadyfit.data.tables.table import Table, check_header, check_width

_BATCH_ROWS = 4096


def read_parquet(file: IO[bytes], max_bytes: float) -> Table:
    """Read the table in a Parquet file, without a data frame's unnamed index. Raises `DataError`."""
    try:
        parquet = pq.ParquetFile(file)
        facts, stored = parquet.metadata, parquet.schema_arrow.names
        names = [name for name in stored if not name.startswith("__index_level_")]  # a data frame's unnamed index
        check_header(names)
        check_width(len(names))
        chunks = [facts.row_group(n).column(c) for n in range(facts.num_row_groups) for c in range(facts.num_columns)]
        size = sum(max(chunk.total_uncompressed_size, 8 * chunk.num_values) for chunk in chunks)
        check_unpacked(size, max_bytes, "The table's cells")
        parts: list[list[pa.Array]] = [[] for _ in names]
        size = 0
        for batch in parquet.iter_batches(_BATCH_ROWS, use_threads=False):
            batch.validate(full=True)
            for column, values in zip(parts, batch.select(names).columns, strict=True):
                column.append(_as_text(values))
            check_unpacked(size := size + sum(column[-1].nbytes for column in parts), max_bytes, "The table's cells")
    except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
        raise damaged_file_error("Parquet file", error) from None
    if not size:
        raise DataError("The table has no rows. Save it with its rows.")
    return _table([Cells.of(parts.pop(0)) for _ in names], names)


def read_in_memory(rows: Any) -> Table:
    """Read a data frame, or what pandas can make one of. Columns that are only numbered have no header."""
    import pandas as pd

    if isinstance(rows, pd.Series) or (isinstance(rows, dict) and all(map(pd.api.types.is_scalar, rows.values()))):
        rows = [rows]
    try:
        is_foreign = hasattr(rows, "__arrow_c_stream__") and not isinstance(rows, pd.DataFrame)
        frame = pa.table(rows).to_pandas() if is_foreign else pd.DataFrame(rows)
    except (ValueError, TypeError) as error:
        raise DataError(f"These are no rows of a table ({error}). Give a data frame, or the path of a file.") from None
    columns = []
    for _, series in frame.items():
        try:
            values = pa.array(series, from_pandas=True)
        except (pa.ArrowException, OverflowError):  # mixed types
            values = pa.array(series.map(str).where(series.notna()), pa.large_string(), from_pandas=True)
        columns.append(Cells.of(map(_as_text, getattr(values, "chunks", [values]))))
    is_numbered = pd.api.types.is_integer_dtype(frame.columns)
    return _table(columns, None if is_numbered else [*map(str, frame.columns)])


def _table(columns: list[Cells], names: Sequence[str] | None) -> Table:
    header = as_names([*map(tidy, names)]) if names else None
    check_header(header or ())
    return Table(columns, header, np.arange(len(columns[0].codes) if columns else 0) + 1)


def _as_text(values: pa.Array) -> pa.Array:
    """Return typed values as text, with each number written so that it can be read in only one way."""
    kind, text = values.type, pa.large_string()
    if pa.types.is_dictionary(kind):
        return _as_text(values.dictionary_decode())
    if pa.types.is_boolean(kind):
        return pc.if_else(values, "True", "False").cast(text)
    if pa.types.is_floating(kind) or pa.types.is_decimal(kind):
        return pc.replace_substring_regex(values.cast(text), r"^(-?[1-9]\d{0,2}\.\d{3})$", r"\10")
    try:
        return values.cast(text)
    except (pa.ArrowNotImplementedError, pa.ArrowInvalid):  # lists, bytes and the like
        return pa.array((None if value is None else str(value) for value in values.to_pylist()), text)
