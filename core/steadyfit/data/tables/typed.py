"""Read Parquet files and data frames, whose columns have names and types."""

import datetime
from collections.abc import Sequence
from numbers import Number
from typing import IO, TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from steadyfit.base.arrays import Array, Floats, Mask
from steadyfit.base.errors import DataError
from steadyfit.data.files import check_unpacked, damaged_file_error
from steadyfit.data.tables.cells import Cells, tidy
from steadyfit.data.tables.header import as_names
from steadyfit.data.tables.table import Table, check_header, check_width

if TYPE_CHECKING:
    import pandas as pd

_BATCH_ROWS = 4096
_TICKS = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
# Arrow writes a value of these types as the same text or number, whichever others of its type stand beside it.
_SCALARS = (str, Number, np.generic, datetime.date, datetime.time)


def read_parquet(file: IO[bytes], max_bytes: float) -> Table:
    """Read the table in a Parquet file, without a data frame's unnamed index. Raises `DataError`."""
    try:
        parquet = pq.ParquetFile(file)
        facts, stored = parquet.metadata, parquet.schema_arrow.names
        names = [name for name in stored if not name.startswith("__index_level_")]  # a data frame's unnamed index
        check_header(names)
        check_width(len(names), max_bytes)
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
    except MemoryError:  # Arrow's is one of its own exceptions too, and no sign of damage
        raise
    except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
        raise damaged_file_error("Parquet file", error) from None
    if not size:
        raise DataError("The table has no rows. Save it with its rows.")
    columns = Cells.of_columns(parts.pop(0) for _ in names)
    types = [parquet.schema_arrow.field(name).type for name in names]
    ticks = {at: _TICKS[kind.unit] for at, kind in enumerate(types) if pa.types.is_duration(kind)}
    return _table(columns, names, len(columns[0].codes), ticks)


class FrameColumns(Sequence[Cells]):
    """A data frame's columns. Each is turned into text when it is first asked for, which numbers seldom need."""

    def __init__(self, frame: "pd.DataFrame") -> None:
        self._frame, self._cells = frame, dict[int, Cells]()

    def __len__(self) -> int:
        return self._frame.shape[1]

    def __getitem__(self, column: Any) -> Any:
        if isinstance(column := range(len(self))[column], range):
            return [self[each] for each in column]
        if column not in self._cells:
            try:
                self._cells[column] = Cells.of([_series_as_text(self._frame.iloc[:, column])])
            except UnicodeError as error:
                raise DataError(f"Column {column + 1} holds invalid Unicode ({error}). Correct it.") from None
        return self._cells[column]

    def with_cells(self, cells: dict[int, Cells]) -> "FrameColumns":
        """Return the columns, of which some have these cells as their text."""
        columns = FrameColumns(self._frame)
        columns._cells = self._cells | cells
        return columns

    def holds_numbers(self, column: int) -> bool:
        """Tell whether a column's type is one of numbers."""
        return self._frame.iloc[:, column].dtype.kind in "iuf"

    def mixes_types(self, column: int) -> bool:
        """Tell whether a column has values of several types, such as text and numbers."""
        import pandas as pd

        return pd.api.types.infer_dtype(self._frame.iloc[:, column]).startswith("mixed")

    def missing(self, column: int) -> Mask:
        """Return a mask of the rows [rows] whose value pandas takes for a missing one."""
        return np.asarray(self._frame.iloc[:, column].isna())

    def numbers(self, column: int) -> Floats | None:
        """Return the float64 [rows] that a column's text stands for, or None unless its type is one of numbers."""
        if not self.holds_numbers(column):
            return None
        series = self._frame.iloc[:, column]
        if series.dtype.kind == "f" and getattr(series.dtype, "itemsize", None) != 8:
            # The float32 nearest to 0.1 is written as 0.1, which is not the float64 that it equals.
            return np.array(_series_as_text(series).cast(pa.float64()))
        return series.to_numpy(np.float64, na_value=np.nan)

    def times(self, column: int) -> Floats | None:
        """Return the milliseconds since 1970 began in UTC [rows], or None unless the column's type is one of times."""
        import pandas as pd

        series = self._frame.iloc[:, column]
        if series.dtype.kind != "M" or isinstance(series.dtype, pd.ArrowDtype):
            return None
        times = (series.dt.tz_convert(None) if series.dt.tz else series).to_numpy().astype("datetime64[ms]")
        return np.where(np.isnat(times), np.nan, times.astype(np.int64))


def as_frame(rows: Any) -> "pd.DataFrame":
    """Return a pandas data frame of the rows, which may be another library's table. Raises `DataError`."""
    import pandas as pd

    if isinstance(rows, pd.Series) or (isinstance(rows, dict) and all(map(pd.api.types.is_scalar, rows.values()))):
        rows = [rows]
    try:
        is_foreign = hasattr(rows, "__arrow_c_stream__") and not isinstance(rows, pd.DataFrame)
        frame: pd.DataFrame = pa.table(rows).to_pandas() if is_foreign else pd.DataFrame(rows)
    except (ValueError, TypeError) as error:
        raise DataError(f"These are no rows of a table ({error}). Give a data frame, or the path of a file.") from None
    return frame


def as_numbers(array: Array) -> Array | None:
    """Return the array as numbers with NaN for missing ones, or None if it holds anything else.

    The values decide and not the array's type, which one `None` would change.
    """
    import pandas as pd

    if array.dtype.kind != "O":
        return array if array.dtype.kind in "biuf" else None
    try:
        return np.where(pd.isna(array), np.nan, array).astype(np.float64)
    except (ValueError, TypeError, OverflowError):
        return None


def read_in_memory(rows: Any, *, numbers_are_names: bool = False) -> Table:
    """Read a data frame, or what pandas can make one of. By default, columns that are only numbered have no header."""
    import pandas as pd

    frame = as_frame(rows)
    has_header = numbers_are_names or not pd.api.types.is_integer_dtype(frame.columns)
    names = [*map(str, frame.columns)] if has_header else None
    types = (each.categories.dtype if isinstance(each, pd.CategoricalDtype) else each for each in frame.dtypes)
    ticks = {at: _TICKS[pd.Series(dtype=dtype).dt.unit] for at, dtype in enumerate(types) if dtype.kind == "m"}
    return _table(FrameColumns(frame), names, len(frame) if frame.shape[1] else 0, ticks)


def _table(columns: Sequence[Cells], names: Sequence[str] | None, rows: int, ticks: dict[int, int]) -> Table:
    header = as_names([*map(tidy, names)]) if names else None
    check_header(header or ())
    return Table(columns, header, np.arange(rows) + 1, ticks_per_second=ticks)


def _series_as_text(series: "pd.Series[Any]") -> pa.Array:
    """Return a frame's column as text, in which no value changes how another is written."""
    import pandas as pd

    if isinstance(series.dtype, pd.CategoricalDtype):
        codes = series.cat.codes.to_numpy()
        return _series_as_text(pd.Series(series.cat.categories)).take(pa.array(codes, mask=codes < 0))
    if isinstance(series.dtype, pd.SparseDtype):
        series = pd.Series(series.to_numpy())
    if series.dtype != object or pd.api.types.infer_dtype(series) == "string":
        return _one_type_as_text(series)
    # Arrow would find one type for all the values, so that one number among booleans would turn them into numbers.
    types = pd.factorize(np.fromiter(map(type, series.to_numpy()), object, len(series)))[0]
    groups = [series.iloc[rows] for rows in pd.Series(types).groupby(types).indices.values()]
    parts = [
        _one_type_as_text(group if _is_scalar(group.iloc[0]) else group.map(_written, na_action="ignore"))
        for group in groups
    ]
    places = np.argsort(np.argsort(types, kind="stable"))
    return pa.chunked_array(parts, pa.large_string()).combine_chunks().take(places)


def _one_type_as_text(series: "pd.Series[Any]") -> pa.Array:
    try:
        values = pa.array(series, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError):  # a type that Arrow lacks
        values = pa.array(series.map(str).where(series.notna()), pa.large_string(), from_pandas=True)
    return pa.chunked_array(map(_as_text, getattr(values, "chunks", [values])), pa.large_string()).combine_chunks()


def _is_scalar(value: object) -> bool:
    return isinstance(value, _SCALARS) and not isinstance(value, np.timedelta64)


def _written(value: object) -> str:
    """Return the text of a duration; or of a list, bytes or the like, as it is read from a Parquet file."""
    import pandas as pd

    if isinstance(value, datetime.timedelta | np.timedelta64):
        return str(pd.Timedelta(value))
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return str(value.tolist() if isinstance(value, np.ndarray) else value)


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
