"""The data sets of an in-process run, which has no uploads to look in."""

import os
from pathlib import Path

from steadyfit.data.builtin import load_builtin
from steadyfit.data.catalog import BUILTIN, unknown_dataset
from steadyfit.data.dataset import Dataset, DatasetInfo
from steadyfit.data.npz import read_npz
from steadyfit.folders import Folders
from steadyfit.results import OnProgress


class LocalDatasets:
    """A name is a built-in one, the path of an `.npz` file, or the name of one in STEADYFIT_DATA_DIR."""

    def __init__(self, folders: Folders, on_progress: OnProgress) -> None:
        self._folders, self._on_progress = folders, on_progress
        self._loaded: dict[str, Dataset] = {}

    def info(self, name: str) -> DatasetInfo:
        """Downloads nothing, so a bad spec is refused at once. Raises `SpecError` if there is no such data set."""
        return BUILTIN[name] if name in BUILTIN else self.load(name).info

    def load(self, name: str) -> Dataset:
        if name not in self._loaded:
            is_builtin = name in BUILTIN
            self._loaded[name] = (
                load_builtin(name, self._folders, self._on_progress) if is_builtin else read_npz(self._path(name))
            )
        return self._loaded[name]

    def _path(self, name: str) -> Path:
        data_dir = self._folders.data_dir
        named = {path.stem: path for path in data_dir.glob("*.npz")} if data_dir else {}
        if name in named:
            return named[name]
        # Unlike pathlib, os.path does not raise on text that no path could be.
        if name.lower().endswith(".npz") and os.path.isfile(path := os.path.expanduser(name)):  # noqa: PTH111, PTH113
            return Path(path)
        remedy = f"the path of an .npz file (from {Path.cwd()}), or the name of one in STEADYFIT_DATA_DIR"
        raise unknown_dataset(name, named, remedy)
