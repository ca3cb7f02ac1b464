"""The data sets of an in-process run, which has no uploads to look in."""

import os
import re
from contextlib import ExitStack
from pathlib import Path

from steadyfit.base.errors import DataError, FieldError, SpecError
from steadyfit.base.folders import Folders
from steadyfit.base.progress import OnProgress
from steadyfit.data.builtin import load_builtin
from steadyfit.data.catalog import BUILTIN, unknown_dataset
from steadyfit.data.dataset import Dataset
from steadyfit.data.files import Part
from steadyfit.data.reading import read_files
from steadyfit.spec.data import Data
from steadyfit.spec.dataset_info import DatasetInfo
from steadyfit.spec.tables import LocalReading

# Of two files in STEADYFIT_DATA_DIR that differ only in these, a bare name means the earlier.
_SUFFIXES = (".npz", ".parquet", ".csv", ".tsv", ".xlsx", ".zip", ".tar", ".tar.gz", ".tgz", ".tar.xz", ".tar.bz2")


class LocalDatasets:
    """Finds and caches data sets by name: a built-in one, a file's path, or a file's name in STEADYFIT_DATA_DIR.

    `data` holds the options for reading the spec's own data set.
    """

    def __init__(self, folders: Folders, on_progress: OnProgress, data: Data | None = None) -> None:
        if data and data.read and data.dataset in BUILTIN:
            raise SpecError([FieldError(("data", "read"), "A built-in data set is read in one way. Remove `read`.")])
        self._folders, self._on_progress = folders, on_progress
        self._readings = {data.dataset: data.read} if data and data.read else {}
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
        paths = {part: self._path(each, part) for part, each in names.items() if each}
        with ExitStack() as stack:
            try:
                files = {part: stack.enter_context(path.open("rb")) for part, path in paths.items()}
            except OSError as error:
                raise DataError(f"Cannot read {error.filename}: {error.strerror}. Check the path.") from None
            try:
                return read_files(files, reading, on_progress=self._on_progress)
            except DataError as error:
                is_about_options = any(re.search(f"`{field}[`=]", str(error)) for field in LocalReading.model_fields)
                raise DataError(f"{error}{' In a spec, such options go under data.read.' * is_about_options}") from None

    def _path(self, name: str, part: Part) -> Path:
        """Return the file that `name` means: a bare name in the data folder, a path, or a full name in that folder."""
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
        raise SpecError([FieldError(("data", "read", part), f"There is no file {name!r}. Give {remedy}.")])
