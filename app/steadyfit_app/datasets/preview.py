"""How a table would be read, found without storing it."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from steadyfit.base.errors import DataError
from steadyfit.data.files import Files, format_of
from steadyfit.data.reading import read_files
from steadyfit.spec.dataset_info import DatasetInfo
from steadyfit.spec.tables import TableOptions
from steadyfit_app.datasets.reader import apply_in_subprocess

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


@dataclass(frozen=True)
class TablePreview:
    """A table's columns, and the data set or the error that the options would give. Without a label it has neither."""

    columns: tuple[FileColumn, ...] = ()
    info: DatasetInfo | None = None
    error: str | None = None


def preview_table(files: Files, options: TableOptions, max_bytes: int) -> TablePreview | None:
    """Read the files as an upload would. Returns None if they are arrays or images."""
    try:
        if format_of(files["file"]) in ("npz", "zip", "tar"):
            return None
        return apply_in_subprocess(partial(_preview, options=options, max_bytes=max_bytes), files)
    except DataError as error:
        return TablePreview(error=str(error))


def _preview(files: Files, options: TableOptions, max_bytes: int) -> TablePreview:
    """Raises `DataError` only if not even the columns can be told. A later fault may be mended by declaring one."""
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
        return TablePreview(columns)
    try:
        return TablePreview(columns, read_files(files, options, max_bytes).info)
    except DataError as error:
        return TablePreview(columns, error=str(error))
