"""The data sets of an in-process run, which has no uploads to look in."""

import io
import os
import re
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from steadyfit.base.errors import DataError, FieldError, SpecError
from steadyfit.base.folders import Folders
from steadyfit.base.progress import OnProgress
from steadyfit.data.builtin import load_builtin
from steadyfit.data.catalog import BUILTIN, unknown_dataset
from steadyfit.data.dataset import Dataset
from steadyfit.data.files import Part
from steadyfit.data.frames import frames_as_csv, is_frame, neither_path_nor_frame
from steadyfit.data.reading import read_files
from steadyfit.spec.data import Data
from steadyfit.spec.dataset_info import DatasetInfo
from steadyfit.spec.tables import LocalReading

if TYPE_CHECKING:
    import pandas as pd

Frames = Mapping[Part, "pd.DataFrame"]

# What a spec holds in place of a data frame, so that it stays JSON.
_FRAME = "<data frame>"
# Of two files in STEADYFIT_DATA_DIR that differ only in these, a bare name means the earlier.
_SUFFIXES = (".npz", ".parquet", ".csv", ".tsv", ".xlsx", ".zip", ".tar", ".tar.gz", ".tgz", ".tar.xz", ".tar.bz2")


def take_frames(fields: object) -> tuple[object, Frames]:
    """Return a spec's fields with a placeholder for each data frame, and those frames. The fields are not changed.

    Raises `SpecError` for any other value that is given for a file and is no path.
    """
    if not isinstance(fields, Mapping) or not isinstance(fields.get("data"), Mapping):
        return fields, {}
    data, frames = dict(fields["data"]), dict[Part, "pd.DataFrame"]()

    def take(section: dict[str, Any], part: Part, *at: str) -> None:
        if is_frame(value := section.get(at[-1])):
            frames[part], section[at[-1]] = value, _FRAME
        elif not isinstance(value, str | os.PathLike | int | float | None):  # the spec explains a number, as in YAML
            raise SpecError([FieldError(at, neither_path_nor_frame(value))])

    take(data, "file", "data", "dataset")
    if isinstance(data.get("read"), Mapping):
        data["read"] = dict(data["read"])
        for part in ("test_file", "public_file"):
            take(data["read"], part, "data", "read", part)
    return {**fields, "data": data}, frames


class LocalDatasets:
    """Finds and caches data sets by name: a built-in one, a file's path, or a file's name in STEADYFIT_DATA_DIR.

    `data` holds the options for reading the spec's own data set, and `frames` stand in for some of its files.
    """

    def __init__(
        self, folders: Folders, on_progress: OnProgress, data: Data | None = None, frames: Frames | None = None
    ) -> None:
        if data and data.read and data.dataset in BUILTIN:
            raise SpecError([FieldError(("data", "read"), "A built-in data set is read in one way. Remove `read`.")])
        self._folders, self._on_progress = folders, on_progress
        self._readings = {data.dataset: data.read} if data and data.read else {}
        self._frames = {data.dataset: frames} if data and frames else {}
        self._loaded: dict[str, Dataset] = {}

    def info(self, name: str) -> DatasetInfo:
        """Describe a data set, or raise `SpecError`. Nothing is downloaded, so a bad spec is refused at once."""
        return BUILTIN[name] if name in BUILTIN else self.load(name).info

    def load(self, name: str) -> Dataset:
        """Return the data set, which is read only once."""
        if name not in self._loaded:
            is_builtin = name in BUILTIN
            self._loaded[name] = (
                load_builtin(name, self._folders, self._on_progress) if is_builtin else self._read(name)
            )
        return self._loaded[name]

    def _read(self, name: str) -> Dataset:
        reading = self._readings.get(name) or LocalReading()
        names: dict[Part, str | None] = {
            "file": name,
            "test_file": reading.test_file,
            "public_file": reading.public_file,
        }
        frames = self._frames.get(name, {})
        paths = {part: self._path(each, part) for part, each in names.items() if each and part not in frames}
        contents, header = frames_as_csv(frames, reading.header)
        reading = reading.model_copy(update={"header": header})
        with ExitStack() as stack:
            try:
                files: dict[Part, IO[bytes]] = {
                    part: io.BytesIO(contents[part]) if part in frames else stack.enter_context(paths[part].open("rb"))
                    for part, each in names.items()
                    if each
                }
            except OSError as error:
                raise DataError(f"Cannot read {error.filename}: {error.strerror}. Check the path.") from None
            try:
                return read_files(files, reading, on_progress=self._on_progress)
            except DataError as error:
                is_about_options = any(re.search(f"`{field}[`=]", str(error)) for field in LocalReading.model_fields)
                raise DataError(f"{error}{' In a spec, such options go under data.read.' * is_about_options}") from None

    def _path(self, name: str, part: Part) -> Path:
        """Return the file that `name` means: a bare name in the data folder, a path, or a full name in that folder."""
        at = ("data", "dataset") if part == "file" else ("data", "read", part)
        if name == _FRAME:
            raise SpecError([FieldError(at, "This was a data frame, which a spec does not keep. Put it here again.")])
        data_dir = self._folders.data_dir
        found = (
            [(path, suffix) for suffix in reversed(_SUFFIXES) for path in data_dir.glob(f"*{suffix}")]
            if data_dir
            else []
        )
        named = {path.name.removesuffix(suffix): path for path, suffix in found}
        if name in named:
            return named[name]
        # Unlike pathlib, os.path does not raise on text that no path could be.
        if os.path.isfile(path := os.path.expanduser(name)):  # noqa: PTH111, PTH113
            return Path(path)
        if in_full := [path for path, _ in found if path.name == name]:
            return in_full[0]
        remedy = f"the path of a file (from {Path.cwd()}), or the name of one in STEADYFIT_DATA_DIR"
        if part == "file":
            raise unknown_dataset(name, named, remedy)
        raise SpecError([FieldError(at, f"There is no file {name!r}. Give {remedy}.")])
