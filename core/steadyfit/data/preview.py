"""How a table would be read, found without storing it."""

from typing import NamedTuple

from steadyfit.base.errors import DataError
from steadyfit.base.frozen import FrozenModel
from steadyfit.data.files import Files, TooLargeError, format_of
from steadyfit.data.reading import read_files
from steadyfit.spec.dataset_info import DatasetInfo
from steadyfit.spec.tables import TableOptions

_ROWS_SAMPLED, _VALUES_SHOWN = 50, 3


class FileColumn(NamedTuple):
    """A column as the file has it."""

    position: int
    """From 1."""
    name: str
    reference: str
    """What an upload's options call it: its name, or else its position from the end, which no name can shadow."""
    values: list[str]
    """Its first few distinct cells."""


class TablePreview(FrozenModel):
    """A table's columns, and the data set or the error that the options would give. Without a label it has neither."""

    columns: tuple[FileColumn, ...] = ()
    info: DatasetInfo | None = None
    error: str | None = None
    is_too_large: bool = False
    """Whether the error is that the table passes `max_bytes`."""


def is_table(files: Files) -> bool:
    """Tell whether the main file is a table, and neither arrays nor images. Raises `DataError`."""
    return format_of(files["file"]) not in ("npz", "zip", "tar")


def preview_table(files: Files, options: TableOptions, max_bytes: float) -> TablePreview:
    """Read a table as an upload would.

    Raises `DataError` only if not even the columns can be told. A later fault may be mended by declaring one.
    """
    from steadyfit.data.tables.header import HeaderHints
    from steadyfit.data.tables.reading import read_table

    names = [name for name in (options.label, options.person, *options.columns) if name]
    table = read_table(files["file"], HeaderHints(names, options.header), max_bytes)

    def column(at: int) -> FileColumn:
        cells = filter(None, map(table.columns[at].text, range(min(len(table), _ROWS_SAMPLED))))
        reference = (table.header[at] if table.header else "") or str(at - table.width)
        return FileColumn(at + 1, table.name(at), reference, [*dict.fromkeys(cells)][:_VALUES_SHOWN])

    columns = tuple(column(at) for at in range(table.width) if not table.is_blank(at))
    if options.label is None and len(columns) > 1:
        return TablePreview(columns=columns)
    try:
        return TablePreview(columns=columns, info=read_files(files, options, max_bytes).info)
    except DataError as error:
        return TablePreview(columns=columns, error=str(error), is_too_large=isinstance(error, TooLargeError))
