"""Find the data set of an in-process run, which has no uploads to look in."""

import os
from pathlib import Path

from steadyfit.data.catalog import unknown_dataset
from steadyfit.data.dataset import Dataset
from steadyfit.data.npz import read_npz
from steadyfit.folders import Folders


def load_local(name: str, folders: Folders) -> Dataset:
    """`name` is the path of an `.npz` file, or the name of one in STEADYFIT_DATA_DIR."""
    named = {path.stem: path for path in folders.data_dir.glob("*.npz")} if folders.data_dir else {}
    if name in named:
        return read_npz(named[name])
    # Unlike pathlib, os.path does not raise on text that no path could be.
    if name.lower().endswith(".npz") and os.path.isfile(path := os.path.expanduser(name)):  # noqa: PTH111, PTH113
        return read_npz(Path(path))
    remedy = f"the path of an .npz file (from {Path.cwd()}), or the name of one in STEADYFIT_DATA_DIR"
    raise unknown_dataset(name, named, remedy)
